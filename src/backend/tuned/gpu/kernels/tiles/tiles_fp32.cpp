#include "backend/tuned/gpu/kernels/tiles/tile.hpp"

namespace pragmanet::gpu {

template void multiply<Precision::fp32>(const Grid&, ProductPass, int, const ProductJob&);

}  // namespace pragmanet::gpu
