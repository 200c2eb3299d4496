#pragma once

#include "backend/tuned/gpu/product.hpp"

namespace pragmanet::gpu {

/// The cut that the run has used already; else an earlier run's; else the fastest, as timed now on the
/// device, if that can be kept; else the rule's.
Cut choose_cut(const Engine& engine, ProductPass pass, const MappingPlan& plan, const Mapping* mapping,
               const ProductSize& size, bool may_chunk);

}  // namespace pragmanet::gpu
