// A convolution's passes through cuDNN's graph API.
#pragma once

#include "backend/cudnn/products/product.hpp"

namespace pragmanet::cudnn {

struct GraphRequest {
  ProductPass pass;
  Index samples;
  Scalar scalar;
  bool fused;
  int rank;  ///< Among the engines that cuDNN's heuristics propose, and whose arithmetic was asked for.
};

/// Empty if there are too few engines. Throws if cuDNN refuses the graph, or that engine's plan.
std::optional<Way> graph_way(const Library& library, const Conv& op, const GraphRequest& request);

}  // namespace pragmanet::cudnn
