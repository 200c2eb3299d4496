// Batch norm. x and y are [rows][C].
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void norm_guess_means(int device, const NormPass<T>& pass) {
  constexpr Index kRows = 17;  // A prime, so that they seldom fall on the same pixel of each image.
  const Index C = pass.channels, rows = pass.rows;
  const T* x = pass.x;
  T* facts = pass.facts;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, facts)
  for (Index c = 0; c < C; ++c) {
    T sum = 0;
    for (Index i = 0; i < kRows; ++i) sum += x[(2 * i + 1) * rows / (2 * kRows) * C + c];
    facts[kMean * C + c] = sum / kRows;
  }
}

template <class T>
void norm_sum_values(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, chunks = pass.chunks, length = pass.rows / chunks;
  const T *x = pass.x, *facts = pass.facts;
  T* sums = pass.sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, facts, sums)
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index c = 0; c < C; ++c) {
      double sum = 0, squares = 0;
      for (Index row = chunk * length; row < (chunk + 1) * length; ++row) {
        const double d = x[row * C + c] - facts[kMean * C + c];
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
  T* facts = pass.facts;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(sums, facts, scale, shift, running_mean, running_variance)
  for (Index c = 0; c < C; ++c) {
    double mean = running_mean[c], variance = running_variance[c];
    if (own) {
      double sum = 0, squares = 0;
      for (Index chunk = 0; chunk < chunks; ++chunk) {
        sum += sums[2 * chunk * C + c];
        squares += sums[(2 * chunk + 1) * C + c];
      }
      mean = facts[kMean * C + c] + sum / rows;
      variance = (squares - sum * sum / rows) / rows;
      if (variance < 0) variance = 0;
    }
    const T inverse = 1 / std::sqrt(static_cast<T>(variance) + epsilon);
    facts[kMean * C + c] = static_cast<T>(mean);
    facts[kVariance * C + c] = static_cast<T>(own ? variance * rows / (rows - 1) : variance);
    facts[kInverse * C + c] = inverse;
    facts[kFactor * C + c] = scale[c] * inverse;
    facts[kShift * C + c] = shift[c];
  }
}

template <class T>
T normalised(const T* facts, Index C, Index c, T x) {
  return (x - facts[kMean * C + c]) * facts[kFactor * C + c] + facts[kShift * C + c];
}

template <class T>
void normalise(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, rows = pass.rows;
  const bool relu = pass.relu;
  const T *x = pass.x, *facts = pass.facts;
  T* y = pass.y;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, facts, y)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < C; ++c) {
      const T value = normalised(facts, C, c, x[row * C + c]);
      y[row * C + c] = relu && value < 0 ? 0 : value;
    }
  }
}

template <class T>
void norm_sum_gradients(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, chunks = pass.chunks, length = pass.rows / chunks;
  const bool relu = pass.relu;
  const T *x = pass.x, *dy = pass.dy, *facts = pass.facts;
  T* sums = pass.sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, facts, sums)
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index c = 0; c < C; ++c) {
      double sum = 0, moment = 0;
      for (Index row = chunk * length; row < (chunk + 1) * length; ++row) {
        if (relu && normalised(facts, C, c, x[row * C + c]) <= 0) continue;
        sum += dy[row * C + c];
        moment += dy[row * C + c] * (x[row * C + c] - facts[kMean * C + c]);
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
  T* facts = pass.facts;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(sums, facts)
  for (Index c = 0; c < C; ++c) {
    double sum = 0, moment = 0;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      sum += sums[2 * chunk * C + c];
      moment += sums[(2 * chunk + 1) * C + c];
    }
    const double inverse = facts[kInverse * C + c];
    facts[kSum * C + c] = static_cast<T>(sum);
    facts[kMoment * C + c] = static_cast<T>(moment * inverse);
    facts[kOffset * C + c] = static_cast<T>(sum * each_row);
    facts[kSlope * C + c] = static_cast<T>(moment * inverse * inverse * each_row);
  }
}

template <class T>
void norm_weight_gradient(int device, const NormPass<T>& pass, T share, bool add, T* scale, T* shift, T* mean,
                          T* variance) {
  const Index C = pass.channels;
  const T* facts = pass.facts;
#pragma omp target teams distribute parallel for device(device) \
    is_device_ptr(facts, scale, shift, mean, variance)
  for (Index c = 0; c < C; ++c) {
    scale[c] = (add ? scale[c] : 0) + facts[kMoment * C + c];
    shift[c] = (add ? shift[c] : 0) + facts[kSum * C + c];
    mean[c] = (add ? mean[c] : 0) + share * facts[kMean * C + c];
    variance[c] = (add ? variance[c] : 0) + share * facts[kVariance * C + c];
  }
}

template <class T>
void norm_data_gradient(int device, const NormPass<T>& pass) {
  const Index C = pass.channels, rows = pass.rows;
  const bool relu = pass.relu, add = pass.add;
  const T *x = pass.x, *dy = pass.dy, *facts = pass.facts;
  T* dx = pass.dx;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, facts, dx)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < C; ++c) {
      const Index at = row * C + c;
      const T passed = relu && normalised(facts, C, c, x[at]) <= 0 ? 0 : dy[at];
      const T centred =
          passed - facts[kOffset * C + c] - (x[at] - facts[kMean * C + c]) * facts[kSlope * C + c];
      dx[at] = (add ? dx[at] : 0) + facts[kFactor * C + c] * centred;
    }
  }
}

FOR_FLOAT_AND_DOUBLE(norm_guess_means);
FOR_FLOAT_AND_DOUBLE(norm_sum_values);
FOR_FLOAT_AND_DOUBLE(norm_statistics);
FOR_FLOAT_AND_DOUBLE(normalise);
FOR_FLOAT_AND_DOUBLE(norm_sum_gradients);
FOR_FLOAT_AND_DOUBLE(norm_total_gradients);
FOR_FLOAT_AND_DOUBLE(norm_weight_gradient);
FOR_FLOAT_AND_DOUBLE(norm_data_gradient);

}  // namespace pragmanet::loops
