#pragma once

#include <cmath>

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// ConvNeXt V2's global response norm: y = x (1 + weight response) + bias. A channel's response is its length
/// over a sample's pixels, divided by the mean of all channels' lengths.
///   parameters  weight [channels] and bias [channels], which both start at 0
struct ResponseNorm {
  static constexpr std::string_view kName = "grn";
  Shape input;
  double epsilon = 1e-6;

  Shape output() const { return input; }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const ResponseNorm&) const = default;
  std::vector<ParameterSpec> parameters() const {
    return filters_and_bias(ParameterSpec::Role::bias, input.channels, {}, true);
  }

  static ResponseNorm read(const auto& in) {
    in.allow({"epsilon"});
    return {in.only_input(), in.number("epsilon", kPositive, 1e-6)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"odd sizes", {ResponseNorm{{37, 5, 3}}}, 3, kQuick},
        {"a volume, in whole vectors", {ResponseNorm{{16, 7, 9, 3}, 0.5}}, 2},
        {"many channels", {ResponseNorm{{300, 2, 1}}}, 9},
    };
  }
};

namespace loops {

/// x, dy and out are [N][P][C], and the rest [N][C]. Without dy it is the forward pass.
template <class T>
struct ResponsePass {
  Index samples, pixels, channels;
  T epsilon;
  const T *x, *dy, *w, *b;
  T* out;  ///< y, or dx.
  bool add;
  T *squares, *moments, *sums;  ///< Over the pixels: of x x, of dy x, and of dy.
  T* responses;
  T* slopes;  ///< dx gets x times this, by way of the lengths.
};

/// Fills the squares or, in the backward pass, the moments and sums.
template <class T>
void response_sums(int device, const ResponsePass<T>& pass) {
  const Index N = pass.samples, P = pass.pixels, C = pass.channels;
  const T *x = pass.x, *other = pass.dy ? pass.dy : pass.x;
  T *products = pass.dy ? pass.moments : pass.squares, *sums = pass.dy ? pass.sums : nullptr;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(x, other, products, sums)
  for (Index n = 0; n < N; ++n) {
    for (Index c = 0; c < C; ++c) {
      double product = 0, sum = 0;
      for (Index at = n * P * C + c; at < (n + 1) * P * C; at += C)
        product += other[at] * x[at], sum += other[at];
      products[n * C + c] = static_cast<T>(product);
      if (sums) sums[n * C + c] = static_cast<T>(sum);
    }
  }
}

/// `through_mean` is the mean, over the channels, of w moment response. A length of 0 passes no gradient.
template <class T>
T response_slope(T square, T divisor, T w, T moment, T through_mean) {
  return square == 0 ? 0 : (w * moment - through_mean) / divisor / std::sqrt(square);
}

/// Fills the responses, or the slopes.
template <class T>
void respond(int device, const ResponsePass<T>& pass) {
  const Index N = pass.samples, C = pass.channels;
  const bool forward = !pass.dy;
  const T *w = pass.w, *squares = pass.squares, *moments = pass.moments, epsilon = pass.epsilon;
  T *responses = pass.responses, *slopes = pass.slopes;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(w, squares, moments, responses, slopes)
  for (Index n = 0; n < N; ++n) {
    double lengths = 0, gradients = 0;
    for (Index c = 0, at = n * C; c < C; ++c, ++at) {
      lengths += std::sqrt(squares[at]);
      if (!forward) gradients += w[c] * moments[at] * responses[at];
    }
    const T divisor = static_cast<T>(lengths / C) + epsilon, through_mean = static_cast<T>(gradients / C);
    for (Index c = 0, at = n * C; c < C; ++c, ++at) {
      if (forward) responses[at] = std::sqrt(squares[at]) / divisor;
      if (!forward) slopes[at] = response_slope(squares[at], divisor, w[c], moments[at], through_mean);
    }
  }
}

template <class T>
void apply_responses(int device, const ResponsePass<T>& pass) {
  const Index N = pass.samples, P = pass.pixels, C = pass.channels;
  const T *x = pass.x, *dy = pass.dy, *w = pass.w, *b = pass.b, *responses = pass.responses,
          *slopes = pass.slopes;
  const bool add = pass.add;
  T* out = pass.out;
#pragma omp target teams distribute parallel for collapse(3) device(device) \
    is_device_ptr(x, dy, w, b, responses, slopes, out)
  for (Index n = 0; n < N; ++n) {
    for (Index p = 0; p < P; ++p) {
      for (Index c = 0; c < C; ++c) {
        const Index at = (n * P + p) * C + c;
        const T factor = 1 + w[c] * responses[n * C + c];
        out[at] =
            (add ? out[at] : 0) + (dy ? dy[at] * factor + x[at] * slopes[n * C + c] : x[at] * factor + b[c]);
      }
    }
  }
}

template <class T>
void response_weight_gradient(int device, const ResponsePass<T>& pass, T* dw, T* db, bool add) {
  const Index N = pass.samples, C = pass.channels;
  const T *moments = pass.moments, *sums = pass.sums, *responses = pass.responses;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(moments, sums, responses, dw, db)
  for (Index c = 0; c < C; ++c) {
    T weight = add ? dw[c] : 0, bias = add ? db[c] : 0;
    for (Index at = c; at < N * C; at += C) weight += moments[at] * responses[at], bias += sums[at];
    dw[c] = weight, db[c] = bias;
  }
}

SHARED_LOOPS(respond);
SHARED_LOOPS(response_weight_gradient);

/// Every back end's. It brings its own forms of the first three loops above.
template <class T>
class ResponseNormKernel : public OpKernel<ResponseNorm, int> {
 public:
  using Step = std::function<void(const ResponsePass<T>&)>;
  struct Steps {
    Step sums, respond, apply;
  };

  ResponseNormKernel(int device, const ResponseNorm& op, const Request& request, Steps steps)
      : OpKernel(device, op, request), steps_(std::move(steps)) {}

  Needs needs() const override {
    Needs needs = op_.needs().with_state(2 * table_bytes_);
    needs.workspace_bytes = 3 * table_bytes_;
    return needs;
  }

  void forward(const Call& call) override {
    for (const Step* step : {&steps_.sums, &steps_.respond, &steps_.apply}) (*step)(pass(call, false));
  }
  void begin_backward(const Call& call) override { steps_.sums(pass(call, true)); }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    response_weight_gradient(engine_, pass(call, true), t.dw, t.db, !call.first_slice);
  }
  void data_gradient(const Call& call) override {
    for (const Step* step : {&steps_.respond, &steps_.apply}) (*step)(pass(call, true));
  }

 private:
  ResponsePass<T> pass(const Call& call, bool backward) const {
    const Tensors<T> t(call);
    return {.samples = call.samples,
            .pixels = op_.input.pixels(),
            .channels = op_.input.channels,
            .epsilon = static_cast<T>(op_.epsilon),
            .x = t.x,
            .dy = backward ? t.dy : nullptr,
            .w = t.w,
            .b = t.b,
            .out = backward ? t.dx : t.y,
            .add = backward && add_,
            .squares = array_at<T>(call.state, 0),
            .moments = array_at<T>(call.workspace, 0),
            .sums = array_at<T>(call.workspace, table_bytes_),
            .responses = array_at<T>(call.state, table_bytes_),
            .slopes = array_at<T>(call.workspace, 2 * table_bytes_)};
  }

  Steps steps_;
  Index table_bytes_ = round_up(bytes_of<T>(request_.slice * op_.input.channels), Arena::kAlignment);
};

template <class T>
class LoopsKernel<T, ResponseNorm> final : public ResponseNormKernel<T> {
 public:
  LoopsKernel(const Device& device, const ResponseNorm& op, const Request& request)
      : ResponseNormKernel<T>(
            device.id, op, request,
            {std::bind_front(response_sums<T>, device.id), std::bind_front(respond<T>, device.id),
             std::bind_front(apply_responses<T>, device.id)}) {}
};

}  // namespace loops
}  // namespace pragmanet
