#include "io/onnx/import/layout.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace pragmanet::onnx_io {
namespace {

void append(Layout::Nest& nest, Layout::Step step) {
  if (step.size == 1) return;
  if (nest.empty() || nest.back().stride != step.size * step.stride) return nest.push_back(step);
  nest.back() = {nest.back().size * step.size, step.stride};
}

}  // namespace

Layout Layout::dense(const Extents& extents, Extents order) {
  if (order.empty()) order = counting(std::ssize(extents));
  std::vector<Nest> axes(extents.size());
  Index stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= extents[*axis++])
    axes[*axis] = {{extents[*axis], stride}};
  return of_axes(axes, 0);
}

Layout Layout::of_axes(const std::vector<Nest>& axes, Index offset) {
  Layout layout{.offset = offset};
  for (const Nest& axis : axes) {
    layout.extents.push_back(1);
    for (const Step& step : axis) append(layout.nest, step), layout.extents.back() *= step.size;
  }
  return layout;
}

std::optional<std::vector<Layout::Nest>> Layout::axes() const {
  std::vector<Nest> all;
  Nest rest(nest.rbegin(), nest.rend());
  for (Index left : extents) {
    for (Nest& axis = all.emplace_back(); left > 1; left /= axis.back().size) {
      Step& step = rest.back();
      const Index taken = std::min(left, step.size);
      if (left % taken != 0 || step.size % taken != 0) return std::nullopt;
      step.size /= taken;
      axis.push_back({taken, step.stride * step.size});
      if (step.size == 1) rest.pop_back();
    }
  }
  return all;
}

Layout Layout::expanded(const Extents& to) const {
  std::vector<Nest> own = axes().value();
  own.insert(own.begin(), to.size() - own.size(), {});
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (own[i].empty()) own[i] = {{to[i], 0}};
  }
  return of_axes(own, offset);
}

Extents Layout::order() const {
  Extents order = counting(rank());
  const std::optional<std::vector<Nest>> all = axes();
  if (!all) return order;
  std::ranges::sort(order, std::greater{}, [&](Index axis) {
    const Nest& own = (*all)[axis];
    return std::pair(own.empty() || own.front().stride == 0 ? std::numeric_limits<Index>::max()
                                                            : std::abs(own.front().stride),
                     -axis);
  });
  return order;
}

bool Layout::fills(Index places) const {
  Nest sorted = nest;
  std::ranges::sort(sorted, std::greater{}, &Step::stride);
  return offset == 0 && of_axes({sorted}, 0) == dense({places});
}

std::vector<Index> Layout::places() const {
  std::vector<Index> all{offset};
  for (const Step& step : nest) {
    for (const Index outer : std::exchange(all, {})) {
      for (Index i = 0; i < step.size; ++i) all.push_back(outer + i * step.stride);
    }
  }
  return all;
}

Extents counting(Index count) {
  Extents numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Extents broadcast(Extents a, Extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  Extents both = a;
  for (std::size_t i = 0, axis = a.size() - b.size(); i < b.size(); ++i, ++axis) {
    if (a[axis] != b[i] && a[axis] != 1 && b[i] != 1)
      throw Error("the shapes {} and {} do not match", text_of(a), text_of(b));
    if (a[axis] == 1) both[axis] = b[i];
  }
  return both;
}

Index volume_of(const Extents& extents) {
  if (std::ssize(extents) > limits::kAxes) throw Error("the limit is {} axes", limits::kAxes);
  double bound = 1;
  Index volume = 1;
  for (const Index extent : extents) {
    bound *= std::max<Index>(extent, 1);
    if (extent < 0 || bound > limits::kLayerWeights)
      throw Error("the shape {} is impossible", text_of(extents));
    volume *= extent;
  }
  return volume;
}

std::string text_of(const Extents& extents) {
  std::vector<std::string> words;
  for (const Index extent : extents) words.push_back(std::to_string(extent));
  return fmt::format("[{}]", listed(words));
}

}  // namespace pragmanet::onnx_io
