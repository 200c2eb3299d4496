#pragma once

#include "ops/elementwise/join.hpp"
#include "ops/elementwise/rescale.hpp"
#include "ops/elementwise/swish.hpp"

namespace pragmanet {

/// Normalises each channel, then scales, shifts, and applies any ReLU. Training uses the mean and variance of
/// the call's samples, unless a channel has only one value; everything else uses the running ones.
///   parameters  scale, shift, running mean, running variance; each [channels]
/// The "gradient" of a running statistic is the one that was used (the variance over m - 1), times the call's
/// share of the batch. Summed over devices like any other, it is what the running one moves towards.
struct BatchNorm {
  static constexpr std::string_view kName = "batchnorm";
  Shape input;
  bool relu = false;
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< The share of the way that a running statistic moves in a step.

  Shape output() const { return input; }
  bool operator==(const BatchNorm&) const = default;

  std::vector<ParameterSpec> parameters() const {
    using enum ParameterSpec::Role;
    const Index channels = input.channels;
    return {{"weight", scale, channels},
            {"bias", bias, channels},
            {"running_mean", running_mean, channels},
            {"running_var", running_variance, channels}};
  }

  static BatchNorm read(const auto& in) {
    in.allow({"activation", "epsilon", "momentum"});
    return {in.only_input(), in.with_relu(), in.number("epsilon", kPositive, 1e-5),
            in.number("momentum", kMomentum, 0.1)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    constexpr Shape kOdd{21, 3, 5};
    return {
        {"odd sizes", {BatchNorm{{5, 3, 7}, true}}, 3, kQuick},
        {"whole quads, no ReLU", {BatchNorm{{12, 4, 3, 2}}}, 2, kQuick},
        {"one value a channel", {BatchNorm{{7}, true}}, 1, kQuick},
        {"first layer", {BatchNorm{{3, 5, 4}}}, 2, kSlow, kFirstLayer},
        {"many rows", {BatchNorm{{8, 47, 43}, true}}, 9},
        {"then bounds", {BatchNorm{kOdd}, Rescale::between(kOdd, 0, 0.75)}, 2, kQuick},
        {"then SiLU", {BatchNorm{kOdd}, Swish{kOdd}}, 2, kQuick},
        {"then a hard swish", {BatchNorm{{3, 31, 29}}, Swish{{3, 31, 29}, true}}, 3},
        {"then a sum and a ReLU", {BatchNorm{kOdd}, Join{kOdd, 2, true}}, 2, kQuick},
        {"then a sum", {BatchNorm{{32, 7, 9}}, Join{{32, 7, 9}}}, 3},
    };
  }
};

namespace loops {

/// The rows of NormPass::per_channel. y = (x - mean) factor + shift, and dx = factor (dy - offset - (x -
/// mean) slope).
enum NormRow : std::uint8_t {
  kMean,
  kVariance,
  kInverse,
  kFactor,
  kShift,
  kSum,
  kMoment,
  kOffset,
  kSlope,
  kNormRows
};

/// Batch norm over x [rows][channels], whose sums are cut into chunks of rows.
template <class T>
struct NormPass {
  Index rows, channels, chunks;
  bool own_statistics, relu, add;
  const T* x;
  T* y;
  const T* dy;
  T* dx;
  T* sums;         ///< [chunks][2][channels]
  T* per_channel;  ///< [kNormRows][channels]
};

inline constexpr Index kGuessedRows =
    17;  ///< A prime, so that they seldom fall on the same pixel of each image.

/// Guesses each mean from a few rows. Without that shift, a variance would drown in a large mean.
template <class T>
void norm_guess_means(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, rows = pass.rows;
  const T* x = pass.x;
  T* per_channel = pass.per_channel;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, per_channel)
  for (Index c = 0; c < C; ++c) {
    T sum = 0;
    for (Index i = 0; i < kGuessedRows; ++i) sum += x[(2 * i + 1) * rows / (2 * kGuessedRows) * C + c];
    per_channel[kMean * C + c] = sum / kGuessedRows;
  }
}

/// The sums of d and d^2, where d is x less the guess.
template <class T>
void norm_sum_values(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, chunks = pass.chunks, length = pass.rows / chunks;
  const T *x = pass.x, *per_channel = pass.per_channel;
  T* sums = pass.sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(x, per_channel, sums)
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index c = 0; c < C; ++c) {
      double sum = 0, squares = 0;
      for (Index row = chunk * length; row < (chunk + 1) * length; ++row) {
        const double d = x[row * C + c] - per_channel[kMean * C + c];
        sum += d;
        squares += d * d;
      }
      sums[2 * chunk * C + c] = static_cast<T>(sum);
      sums[(2 * chunk + 1) * C + c] = static_cast<T>(squares);
    }
  }
}

template <class T>
void norm_statistics(int device, const NormPass<T>& pass, T epsilon, const T* scale, const T* shift,
                     const T* running_mean, const T* running_variance) {
  const Index C = pass.channels, chunks = pass.chunks;
  const auto rows = static_cast<double>(pass.rows);
  const bool own = pass.own_statistics;
  const T* sums = pass.sums;
  T* per_channel = pass.per_channel;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(sums, per_channel, scale, shift, running_mean, running_variance)
  for (Index c = 0; c < C; ++c) {
    double mean = running_mean[c], variance = running_variance[c];
    if (own) {
      double sum = 0, squares = 0;
      for (Index chunk = 0; chunk < chunks; ++chunk) {
        sum += sums[2 * chunk * C + c];
        squares += sums[(2 * chunk + 1) * C + c];
      }
      mean = per_channel[kMean * C + c] + sum / rows;
      variance = (squares - sum * sum / rows) / rows;
      if (variance < 0) variance = 0;
    }
    const T inverse = 1 / std::sqrt(static_cast<T>(variance) + epsilon);
    per_channel[kMean * C + c] = static_cast<T>(mean);
    per_channel[kVariance * C + c] = static_cast<T>(own ? variance * rows / (rows - 1) : variance);
    per_channel[kInverse * C + c] = inverse;
    per_channel[kFactor * C + c] = scale[c] * inverse;
    per_channel[kShift * C + c] = shift[c];
  }
}

template <class T>
T normalised(const T* per_channel, Index C, Index c, T x) {
  return (x - per_channel[kMean * C + c]) * per_channel[kFactor * C + c] + per_channel[kShift * C + c];
}

template <class T>
void normalise(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, rows = pass.rows;
  const bool relu = pass.relu;
  const T *x = pass.x, *per_channel = pass.per_channel;
  T* y = pass.y;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, per_channel, y)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < C; ++c) {
      const T value = normalised(per_channel, C, c, x[row * C + c]);
      y[row * C + c] = relu && value < 0 ? 0 : value;
    }
  }
}

/// The sums of dy and dy (x - mean), where ReLU lets dy through.
template <class T>
void norm_sum_gradients(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, chunks = pass.chunks, length = pass.rows / chunks;
  const bool relu = pass.relu;
  const T *x = pass.x, *dy = pass.dy, *per_channel = pass.per_channel;
  T* sums = pass.sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(x, dy, per_channel, sums)
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index c = 0; c < C; ++c) {
      double sum = 0, moment = 0;
      for (Index row = chunk * length; row < (chunk + 1) * length; ++row) {
        if (relu && normalised(per_channel, C, c, x[row * C + c]) <= 0) continue;
        sum += dy[row * C + c];
        moment += dy[row * C + c] * (x[row * C + c] - per_channel[kMean * C + c]);
      }
      sums[2 * chunk * C + c] = static_cast<T>(sum);
      sums[(2 * chunk + 1) * C + c] = static_cast<T>(moment);
    }
  }
}

template <class T>
void norm_total_gradients(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, chunks = pass.chunks;
  const double each_row = pass.own_statistics ? 1.0 / pass.rows : 0;  // How much a row moves the statistics.
  const T* sums = pass.sums;
  T* per_channel = pass.per_channel;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(sums, per_channel)
  for (Index c = 0; c < C; ++c) {
    double sum = 0, moment = 0;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      sum += sums[2 * chunk * C + c];
      moment += sums[(2 * chunk + 1) * C + c];
    }
    const double inverse = per_channel[kInverse * C + c];
    per_channel[kSum * C + c] = static_cast<T>(sum);
    per_channel[kMoment * C + c] = static_cast<T>(moment * inverse);
    per_channel[kOffset * C + c] = static_cast<T>(sum * each_row);
    per_channel[kSlope * C + c] = static_cast<T>(moment * inverse * inverse * each_row);
  }
}

template <class T>
void norm_weight_gradient(int device, const NormPass<T>& pass, T share, bool add, T* scale, T* shift, T* mean,
                          T* variance) {
  const Index C = pass.channels;
  const T* per_channel = pass.per_channel;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(per_channel, scale, shift, mean, variance)
  for (Index c = 0; c < C; ++c) {
    scale[c] = (add ? scale[c] : 0) + per_channel[kMoment * C + c];
    shift[c] = (add ? shift[c] : 0) + per_channel[kSum * C + c];
    mean[c] = (add ? mean[c] : 0) + share * per_channel[kMean * C + c];
    variance[c] = (add ? variance[c] : 0) + share * per_channel[kVariance * C + c];
  }
}

template <class T>
void norm_data_gradient(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, rows = pass.rows;
  const bool relu = pass.relu, add = pass.add;
  const T *x = pass.x, *dy = pass.dy, *per_channel = pass.per_channel;
  T* dx = pass.dx;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(x, dy, per_channel, dx)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < C; ++c) {
      const Index at = row * C + c;
      const T passed = relu && normalised(per_channel, C, c, x[at]) <= 0 ? 0 : dy[at];
      const T centred = passed - per_channel[kOffset * C + c] -
                        (x[at] - per_channel[kMean * C + c]) * per_channel[kSlope * C + c];
      dx[at] = (add ? dx[at] : 0) + per_channel[kFactor * C + c] * centred;
    }
  }
}

SHARED_LOOPS(norm_guess_means);
SHARED_LOOPS(norm_sum_values);
SHARED_LOOPS(norm_statistics);
SHARED_LOOPS(normalise);
SHARED_LOOPS(norm_sum_gradients);
SHARED_LOOPS(norm_total_gradients);
SHARED_LOOPS(norm_weight_gradient);
SHARED_LOOPS(norm_data_gradient);

/// Each is complete on return, and does what `loops` does under its name.
template <class T>
struct NormSweeps {
  std::function<Index(Index samples)> chunks;  ///< It never falls as the samples grow.
  std::function<void(const NormPass<T>&)> sum_values, normalise, sum_gradients, data_gradient;
  std::function<void(const NormPass<T>&)> guess_means;  ///< Only for an x that isn't stored as T.

  static NormSweeps plain(int device) {
    return {[](Index samples) { return samples; }, std::bind_front(norm_sum_values<T>, device),
            std::bind_front(loops::normalise<T>, device), std::bind_front(norm_sum_gradients<T>, device),
            std::bind_front(norm_data_gradient<T>, device)};
  }
};

/// For `loops` and `tuned`, which share the work on each channel, and differ in the four sweeps.
template <class T>
class BatchNormKernel : public OpKernel<BatchNorm, int> {
 public:
  BatchNormKernel(int device, const BatchNorm& op, const Request& request, NormSweeps<T> sweeps)
      : OpKernel(device, op, request), sweeps_(std::move(sweeps)) {}

  Needs needs() const override {
    return {.state_bytes = bytes_of<T>(kNormRows * op_.input.channels),
            .workspace_bytes = bytes_of<T>(2 * sweeps_.chunks(request_.slice) * op_.input.channels),
            .backward_reads_outputs = false};
  }

  void forward(const Call& call) override {
    const NormPass<T> pass = bind(call);
    if (pass.own_statistics) {
      sweeps_.guess_means ? sweeps_.guess_means(pass) : norm_guess_means(engine_, pass);
      sweeps_.sum_values(pass);
    }
    norm_statistics(engine_, pass, T(op_.epsilon), parameter(call, 0), parameter(call, 1), parameter(call, 2),
                    parameter(call, 3));
    sweeps_.normalise(pass);
  }

  void begin_backward(const Call& call) override {
    const NormPass<T> pass = bind(call);
    sweeps_.sum_gradients(pass);
    norm_total_gradients(engine_, pass);
  }

  void weight_gradient(const Call& call) override {
    norm_weight_gradient(engine_, bind(call), T(call.samples) / T(call.batch), !call.first_slice,
                         gradient(call, 0), gradient(call, 1), gradient(call, 2), gradient(call, 3));
  }

  void data_gradient(const Call& call) override { sweeps_.data_gradient(bind(call)); }

 private:
  static const T* parameter(const Call& call, int which) {
    return static_cast<const T*>(call.parameters[which].value);
  }
  static T* gradient(const Call& call, int which) { return static_cast<T*>(call.parameters[which].gradient); }

  NormPass<T> bind(const Call& call) const {
    const Tensors<T> t(call);
    const Index rows = call.samples * op_.input.pixels();
    return {.rows = rows,
            .channels = op_.input.channels,
            .chunks = sweeps_.chunks(call.samples),
            .own_statistics = request_.training && request_.weight_gradient && rows > 1,
            .relu = op_.relu,
            .add = add_,
            .x = t.x,
            .y = t.y,
            .dy = t.dy,
            .dx = t.dx,
            .sums = array_at<T>(call.workspace, 0),
            .per_channel = array_at<T>(call.state, 0)};
  }

  NormSweeps<T> sweeps_;
};

template <class T>
class LoopsKernel<T, BatchNorm> final : public BatchNormKernel<T> {
 public:
  LoopsKernel(const Device& device, const BatchNorm& op, const Request& request)
      : BatchNormKernel<T>(device.id, op, request, NormSweeps<T>::plain(device.id)) {}
};

}  // namespace loops
}  // namespace pragmanet
