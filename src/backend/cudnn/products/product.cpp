#include "backend/cudnn/products/product.hpp"

#include <algorithm>
#include <cmath>

namespace pragmanet::cudnn {
namespace {

constexpr Index kMostWorkspace = Index{1} << 30;

/// To within a few roundings in bfloat16.
bool agree(const std::vector<float>& expected, const std::vector<float>& found) {
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  return std::ranges::equal(expected, found,
                            [&](float a, float b) { return std::abs(a - b) <= largest / 64; });
}

}  // namespace

ProductKernel::ProductKernel(const Library& library, const Conv& op, const Request& request, Scalar dw_scalar)
    : library_(library),
      op_(op),
      request_(request),
      input_(op.input, request.scalar, Axes(op.input, op.window).volume),
      output_(op.output(), request.scalar, Axes(op.input, op.window).volume),
      bias_(describe(1, {op.filters}, request.scalar, Axes(op.input, op.window).volume)),
      narrow_(request.scalar == Scalar::bfloat16),
      narrow_dw_(dw_scalar == Scalar::bfloat16 && request.weight_gradient) {}

Kernel::Needs ProductKernel::needs() const {
  return {.state_bytes = narrow_ ? narrow_bias_offset() + bytes_of(Scalar::bfloat16, op_.filters) : 0,
          .workspace_bytes = narrow_dw_offset() + (narrow_dw_ ? bytes_of(Scalar::bfloat16, weights()) : 0),
          .state_lasts = narrow_,
          .ends_in_relu = op_.activation == Activation::relu,
          .masks_input_gradient = request_.after_relu};
}

void ProductKernel::forward(const Call& call) {
  const Tensors<void> t(call);
  const int device = library_.device().id;
  if (narrow_ && !call.same_weights) {
    library_.wait();
    loops::to_bf16(device, weights(), t.w, call.state, false);
    if (op_.bias) loops::to_bf16(device, op_.filters, t.b, call.state + narrow_bias_offset(), false);
  }
  if (!run(ProductPass::forward, call, t.y, false)) {
    const cudnnTensorDescriptor_t y = output_(call.samples);
    if (op_.bias) QUEUED(cudnnAddTensor, library_.cudnn(), &kOne, bias_.get(), bias(call), &kOne, y, t.y);
    if (op_.activation == Activation::relu) library_.relu(y, t.y, t.y);
    if (can_fuse(ProductPass::forward) && shortcut_ == Shortcut::none) shortcut_ = Shortcut::unfused;
  }
  if (op_.activation.is_plain()) return;
  library_.wait();
  loops::activate_stored(device, op_.activation, call.samples * op_.output().size(), {t.y, request_.scalar});
}

void ProductKernel::begin_backward(const Call& call) {
  const Tensors<void> t(call);
  if (op_.activation == Activation::relu && !call.gradient_is_masked)
    library_.relu_backward(output_(call.samples), t.y, t.dy, t.dy, false);
  if (op_.activation.is_plain()) return;
  library_.wait();
  loops::undo_activation(library_.device().id, op_.activation, call.samples * op_.output().size(),
                         {t.y, request_.scalar}, t.dy);
}

void ProductKernel::weight_gradient(const Call& call) {
  const Tensors<float> t(call);
  if (narrow_dw_) {
    std::byte* const dw = call.workspace + narrow_dw_offset();
    run(ProductPass::weight_gradient, call, dw, false);
    library_.wait();
    loops::to_float(library_.device().id, weights(), dw, t.dw, !call.first_slice);
  } else {
    run(ProductPass::weight_gradient, call, t.dw, !call.first_slice);
  }
  if (!op_.bias) return;
  library_.bias_gradient(call.samples * op_.output().pixels(), op_.filters, {t.dy, request_.scalar}, t.db,
                         !call.first_slice);
}

void ProductKernel::data_gradient(const Call& call) {
  const Tensors<void> t(call);
  if (!run(ProductPass::data_gradient, call, t.dx, request_.input_gradient == Write::add) &&
      request_.after_relu)
    library_.relu_backward(input_(call.samples), t.x, t.dx, t.dx, false);
}

bool ProductKernel::is_wanted(ProductPass pass) const {
  return pass == ProductPass::forward ||
         (pass == ProductPass::weight_gradient ? request_.weight_gradient
                                               : request_.input_gradient != Write::skip);
}

bool ProductKernel::can_fuse(ProductPass pass) const {
  return pass == ProductPass::forward ? op_.bias || op_.activation == Activation::relu
                                      : pass == ProductPass::data_gradient && request_.after_relu;
}

const void* ProductKernel::bias(const Call& call) const {
  return narrow_ && op_.bias ? call.state + narrow_bias_offset() : Tensors<void>(call).b;
}

bool ProductKernel::run(ProductPass pass, const Call& call, void* result, bool add) {
  const Tensors<void> t(call);
  const Operands operands{
      t.x, narrow_ ? call.state : t.w, bias(call), t.dy, result, call.workspace, call.samples, add};
  const Way* const way = add ? nullptr : way_for(pass, operands);
  if (way) way->run(operands);
  shortcut_ = way ? way->shortcut : multiply(pass, operands);
  return way && way->fused;
}

std::optional<Way> ProductKernel::offered(const WayName& name) {
  const auto [pass, number, samples] = name;
  try {
    const std::optional<Way> way = make_way(pass, samples, number);
    return way && way->workspace_bytes <= kMostWorkspace ? way : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A smaller batch takes the way of the same number, if that works. Only a call shows whether it does.
const Way* ProductKernel::way_for(ProductPass pass, const Operands& t) {
  const WayName name{pass, chosen_[pass], t.samples};
  if (chosen_[pass] == kClassic) return nullptr;
  const auto [entry, is_new] = ways_.try_emplace(name);
  std::optional<Way>& way = entry->second;
  if (is_new) way = offered(name);
  if (way && way->workspace_bytes > workspace_bytes_) way.reset();
  if (way && is_new) {
    if (Queue::open()) Queue::open()->wait();
    const Queue::Open at_once(nullptr);
    try {
      way->run(t);
    } catch (const Error&) {
      way.reset();
    }
  }
  return way ? &*way : nullptr;
}

void ProductKernel::choose_ways() {
  const std::shared_ptr<Tuning>& tuning = library_.options().tuning;
  const std::size_t most = tuning && tuning->keep ? kWays : 1;
  for (const ProductPass pass : kProductPasses) {
    if (!is_wanted(pass) || (pass == ProductPass::data_gradient && request_.input_gradient == Write::add))
      continue;
    const Index before = workspace_bytes_;
    std::vector<int> numbers;
    for (int number = 0; number < kWays && numbers.size() < most; ++number) {
      const WayName name{pass, number, request_.slice};
      const std::optional<Way>& way = ways_[name] = offered(name);
      if (!way) continue;
      numbers.push_back(number);
      workspace_bytes_ = std::max(workspace_bytes_, way->workspace_bytes);
    }
    try {
      chosen_[pass] = numbers.empty() ? kClassic : best_of(pass, numbers, most > 1);
    } catch (const OutOfMemory&) {
      chosen_[pass] = kClassic;  // A slice that large won't fit either.
    }
    const std::optional<Way>& kept = ways_[{pass, chosen_[pass], request_.slice}];
    workspace_bytes_ = std::max(before, kept ? with_room_to_spare(kept->workspace_bytes) : 0);
  }
}

int ProductKernel::best_of(ProductPass pass, std::vector<int> numbers, bool timed) {
  const Device& device = library_.device();
  Rehearsal rehearsal(device, op_, request_, needs());
  const Call& call = rehearsal.call;
  DeviceClock clock(device);
  const auto ms_of = [&](ProductPass which, int number) {
    chosen_[which] = number;
    return clock.ms_of([&] {
      which == ProductPass::forward         ? forward(call)
      : which == ProductPass::data_gradient ? data_gradient(call)
                                            : weight_gradient(call);
      library_.wait();
    });
  };
  if (narrow_)
    ms_of(ProductPass::forward, pass == ProductPass::forward ? kClassic : chosen_[ProductPass::forward]);
  rehearsal.call.same_weights = true;

  const auto result_of = [&](int number) {
    const Tensors<void> t(call);
    const auto work = [&] { ms_of(pass, number); };
    if (pass == ProductPass::weight_gradient)
      return end_of_result(device, t.dw, weights(), Scalar::float32, work);
    const Index count = call.samples * (pass == ProductPass::forward ? op_.output() : op_.input).size();
    return end_of_result(device, pass == ProductPass::forward ? t.y : t.dx, count, request_.scalar, work);
  };
  const std::vector<float> expected = result_of(kClassic);
  std::erase_if(numbers, [&](int number) {
    try {
      return !agree(expected, result_of(number));
    } catch (const Error&) {
      return true;
    }
  });
  numbers.push_back(kClassic);
  return numbers[timed ? fastest_of(std::ssize(numbers), [&](Index i) { return ms_of(pass, numbers[i]); })
                       : 0];
}

}  // namespace pragmanet::cudnn
