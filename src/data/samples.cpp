#include "data/samples.hpp"

#include <algorithm>
#include <exception>
#include <map>
#include <memory>
#include <numeric>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "device/device.hpp"
#include "device/host/host.hpp"

namespace pragmanet {
namespace {

template <class T>
auto rows_at(const T& rows, const std::vector<Index>& positions, Index width) {
  std::vector<typename T::value_type> chosen;
  if (rows.empty()) return chosen;
  chosen.reserve(positions.size() * width);
  for (const Index i : positions)
    chosen.insert(chosen.end(), rows.begin() + i * width, rows.begin() + (i + 1) * width);
  return chosen;
}

/// All but the values in memory.
Samples outline(const Samples& all, const std::vector<Index>& positions) {
  Samples part{
      all.shape, all.element, std::ssize(positions), all.target_size, rows_at(all.labels, positions, 1),
      all.source};
  part.targets = rows_at(all.targets, positions, all.target_size);
  part.sequential = all.sequential;
  part.checksums = rows_at(all.checksums, positions, 1);
  part.scale = all.scale;
  part.white = all.white;
  if (!all.is_streamed()) return part;
  part.open = [open = all.open, places = std::make_shared<std::vector<Index>>(positions)] {
    return [read = open(), places](Index sample, std::uint8_t* values, float* targets) {
      read((*places)[sample], values, targets);
    };
  };
  return part;
}

}  // namespace

Samples::Reader Samples::reader() const {
  if (is_streamed()) return open();
  return [this](Index sample, std::uint8_t* to, float* its_targets) {
    std::copy_n(bytes().begin() + sample * sample_bytes(), sample_bytes(), to);
    std::copy_n(targets.begin() + sample * target_size, target_size, its_targets);
  };
}

void require_room_to_index(Index count, const Path& source) {
  if (count > limits::kSamples)
    throw Error("{} has {} samples, and the limit is {}", source.string(), count, limits::kSamples);
  require_host_memory(48.0 * count,
                      fmt::format("indexing {} of {}", counted(count, "sample"), source.string()));
}

Samples allocate_samples(const Shape& shape, Element element, Index count, Index target_size,
                         const Path& source) {
  require_room_to_index(count, source);
  Samples samples{shape, element, count, target_size, {}, source};
  // With a label, and a second order.
  require_host_memory(
      samples.whole_bytes() + 8.0 * count,
      fmt::format("holding {} of {} from {}", counted(count, "sample"), to_string(shape), source.string()));

  samples.values.resize(count * samples.sample_bytes());
  samples.targets.resize(count * target_size);
  return samples;
}

void keep_only(Samples& samples, const std::vector<Index>& positions) {
  if (std::ssize(positions) == samples.count) return;
  Samples kept = outline(samples, positions);
  const Index bytes = samples.is_streamed() ? 0 : kept.sample_bytes();
  kept.values = samples.borrowed ? rows_at(samples.bytes(), positions, bytes) : std::move(samples.values);
  for (Index i = 0; i < kept.count && !samples.borrowed; ++i) {
    if (positions[i] > i)
      std::copy_n(kept.values.begin() + positions[i] * bytes, bytes, kept.values.begin() + i * bytes);
  }
  kept.values.resize(kept.count * bytes);
  samples = std::move(kept);
}

Samples split_off(Samples& samples, double share, std::uint64_t seed) {
  std::map<std::int32_t, std::vector<Index>> classes;
  for (Index i = 0; i < samples.count; ++i)
    classes[samples.labels.empty() ? 0 : samples.labels[i]].push_back(i);
  std::vector<Index> moved, kept;
  for (const auto& [label, members] : classes) {
    const Index total = std::ssize(members),
                count = std::min(std::max<Index>(static_cast<Index>(total * share + 1e-9), 1), total - 1);
    const std::vector<std::int32_t> rank = Random(seed, Random::Purpose::hold_out).permutation(total);
    for (Index i = 0; i < total; ++i) (rank[i] < count ? moved : kept).push_back(members[i]);
  }
  if (moved.empty())
    throw Error("{} has too few samples to hold any out; add a test set", samples.source.string());
  std::ranges::sort(moved);
  std::ranges::sort(kept);
  Samples part = outline(samples, moved);
  part.values = rows_at(samples.bytes(), moved, samples.sample_bytes());
  keep_only(samples, kept);
  return part;
}

void on_all_threads(Range all, const std::function<void(Range)>& work) {
  std::vector<std::exception_ptr> failures(host_threads());
#pragma omp parallel for
  for (Index part = 0; part < std::ssize(failures); ++part) {
    try {
      work(all.part(part, std::ssize(failures)));
    } catch (...) {
      failures[part] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void bring_into_memory(Samples& samples) {
  Samples whole =
      allocate_samples(samples.shape, samples.element, samples.count, samples.target_size, samples.source);
  on_all_threads({0, samples.count}, [&](Range part) {
    const Samples::Reader read = samples.open();
    for (Index n = part.begin; n < part.end; ++n)
      read(n, &whole.values[n * whole.sample_bytes()], whole.targets.data() + n * whole.target_size);
  });
  samples.values = std::move(whole.values);
  samples.targets = std::move(whole.targets);
  samples.open = nullptr;
  samples.checksums.clear();
}

void stream_from_memory(Samples& samples) {
  const auto whole =
      std::make_shared<Samples>(Samples{samples.shape, samples.element, samples.count, samples.target_size});
  whole->values.swap(samples.values);
  whole->targets.swap(samples.targets);
  samples.open = [whole] { return whole->reader(); };
}

void transpose(Samples& images) {
  if (!images.is_streamed()) stream_from_memory(images);
  images.open = [open = images.open, shape = images.shape,
                 pixel = images.shape.channels * size_of(images.element)] {
    return [read = open(), stored = std::vector<std::uint8_t>(shape.pixels() * pixel), shape, pixel](
               Index sample, std::uint8_t* values, float* targets) mutable {
      read(sample, stored.data(), targets);
      const Index plane = shape.height * shape.width;
      for (Index i = 0; i < shape.pixels(); ++i) {
        const Index row = i % plane / shape.width, column = i % shape.width;
        std::copy_n(&stored[i * pixel], pixel,
                    values + (i - i % plane + column * shape.height + row) * pixel);
      }
    };
  };
  std::swap(images.shape.height, images.shape.width);
  images.checksums.clear();
}

std::vector<std::int32_t> file_order(Index count) {
  std::vector<std::int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace pragmanet
