#include "train/whitening.hpp"

#include <cmath>

namespace pragmanet {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// Where the numbers of a window lie in a sample, from its first.
std::vector<Index> patch_of(const Window& window, const Shape& shape) {
  std::vector<Index> places;
  for (Index i = 0; i < window.elements(); ++i) {
    const Index d = i / window.width.size / window.height.size * window.depth.dilation,
                h = i / window.width.size % window.height.size * window.height.dilation,
                w = i % window.width.size * window.width.dilation;
    for (Index c = 0; c < shape.channels; ++c)
      places.push_back(((d * shape.height + h) * shape.width + w) * shape.channels + c);
  }
  return places;
}

/// The mean of p p^T, over some patches p of some samples.
Matrix second_moments(const Window& window, const Preprocessing& input, const Samples& samples) {
  constexpr Index kSamples = 1000, kPatchesEach = 100;
  const Shape& shape = samples.shape;
  const std::vector<Index> places = patch_of(window, shape);
  const Index size = std::ssize(places), count = std::min(kSamples, samples.count);
  Matrix moments(size, std::vector<double>(size));
  const Samples::Reader read = samples.reader();
  std::vector<std::uint8_t> values(samples.sample_bytes());
  std::vector<float> targets(samples.target_size);
  std::vector<double> patch(size);
  const Random random(0, Random::Purpose::weights);
  for (Index number = 0; number < count * kPatchesEach; ++number) {
    if (number % kPatchesEach == 0)
      read(number / kPatchesEach * samples.count / count, values.data(), targets.data());
    const auto start = [&](const Slide& slide, Index extent, Index axis) {
      return random.below(extent - slide.span() + 1, 3 * number + axis);
    };
    const Index first =
        ((start(window.depth, shape.depth, 0) * shape.height + start(window.height, shape.height, 1)) *
             shape.width +
         start(window.width, shape.width, 2)) *
        shape.channels;
    for (Index i = 0; i < size; ++i) {
      const double value = value_at(values.data(), samples.element, first + places[i]);
      patch[i] = ((input.logarithm ? std::log1p(value) : value) / samples.scale -
                  input.mean[i % input.mean.size()]) /
                 input.deviation[i % input.deviation.size()];
    }
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j) moments[i][j] += patch[i] * patch[j] / (count * kPatchesEach);
    }
  }
  return moments;
}

/// Jacobi's method: turns a symmetric matrix until it is diagonal. Returns its eigenvectors, as rows.
Matrix diagonalise(Matrix& a) {
  constexpr int kSweeps = 12;
  const std::size_t size = a.size();
  Matrix vectors(size, std::vector<double>(size));
  for (std::size_t i = 0; i < size; ++i) vectors[i][i] = 1;
  for (std::size_t turn = 0; turn < kSweeps * size * size; ++turn) {
    const std::size_t p = turn / size % size, q = turn % size;
    if (p >= q || a[p][q] == 0) continue;
    const double angle = std::atan(2 * a[p][q] / (a[q][q] - a[p][p])) / 2, cosine = std::cos(angle),
                 sine = std::sin(angle);
    const auto rotate = [&](double& x, double& y) {
      std::tie(x, y) = std::pair(cosine * x - sine * y, sine * x + cosine * y);
    };
    for (std::size_t k = 0; k < size; ++k) rotate(a[k][p], a[k][q]);
    for (std::size_t k = 0; k < size; ++k) rotate(a[p][k], a[q][k]), rotate(vectors[p][k], vectors[q][k]);
  }
  return vectors;
}

}  // namespace

void whiten(const Model& model, const Samples& samples, std::vector<float>& weights) {
  constexpr double kLeastVariance = 5e-4;  // Or a direction that is only noise would be blown up.
  for (const Layer& layer : model.graph.layers()) {
    const auto start = model.recipe.layer_starts.find(layer.name);
    if (start == model.recipe.layer_starts.end() || start->second.start != Start::whitening) continue;
    Matrix moments = second_moments(std::get<Conv>(layer.operation).window, model.preprocessing, samples);
    const Matrix vectors = diagonalise(moments);
    const auto& [name, spec, offset] = layer.parameters.front();
    const Index size = spec.filter.size();
    for (Index i = 0; i < spec.size(); ++i) {
      const Index filter = i / size, own = filter % size;
      weights[offset + i] = static_cast<float>((filter < size ? 1 : -1) * vectors[own][i % size] /
                                               std::sqrt(moments[own][own] + kLeastVariance));
    }
  }
}

}  // namespace pragmanet
