// A split as NumPy arrays: one of inputs, and one of labels or targets.
#include <algorithm>
#include <numeric>

#include <span>
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"
#include "data/formats/npy_file.hpp"
#include "device/host/host.hpp"

namespace pragmanet {
namespace {

using Axes = std::vector<Index>;

/// By its own name or, as np.savez names them if it isn't told, by its archive's or by coming second.
bool holds_truth(const Path& path) {
  const Path name = path.stem() == "arr_0" ? path.parent_path().filename() : path.filename();
  return path.stem() == "arr_1" || has_word(words_in(name), {"y", "label", "labels", "target", "targets"});
}

Axes without_ones(Axes axes) {
  std::erase(axes, 1);
  return axes;
}

/// How a sample's axes map to ours.
struct Layout {
  Layout(const NpyHeader& header, const DataRequest& request, const std::string& place) {
    const Axes stored(header.extents.begin() + 1, header.extents.end());
    Axes order(stored.size());  // Of the stored axes, as we keep them.
    std::iota(order.begin(), order.end(), 0);
    const auto fits = [&](const Shape& wanted) {
      const bool last = without_ones(stored) ==
                        without_ones({wanted.depth, wanted.height, wanted.width, wanted.channels}),
                 first = without_ones(stored) ==
                         without_ones({wanted.channels, wanted.depth, wanted.height, wanted.width});
      const bool either = last && first && wanted.channels > 1 && wanted.pixels() > 1;
      // Weights with no record of their scale were trained with the channels last.
      if (either && !request.channels_last && request.scale.kind != Scale::Kind::by_type) {
        throw Error(
            "the channels of {} could be first or last; give the model's input a 'layout', or save each "
            "sample flat, with its channels last",
            place);
      }
      if (!first || (last && !(either && request.channels_last == false))) return last;
      const auto channels = order.begin() + (std::ranges::find(stored, wanted.channels) - stored.begin());
      std::rotate(channels, channels + 1, order.end());
      return true;
    };
    if (fits(request.shape) || fits(request.picture)) {
      shape = header.row_size() == request.shape.size() ? request.shape : request.picture;
    } else if (request.shape.pixels() == 1 || stored.size() < 2) {
      shape = fit_shape({header.row_size()}, request, place);
    } else {
      std::vector<std::string> extents;
      for (const Index extent : stored) extents.push_back(std::to_string(extent));
      throw Error("{} holds samples of shape ({}), but the model takes {}, with its channels first or last",
                  place, listed(extents), to_string(request.shape));
    }

    Axes strides(stored.size());
    Index stride = header.column_major ? header.extents.front() : 1;
    for (std::size_t i = 0; i < stored.size(); ++i) {
      const std::size_t axis = header.column_major ? i : stored.size() - 1 - i;
      strides[axis] = std::exchange(stride, stride * stored[axis]);
    }
    for (const Index axis : order) {
      for (const Index outer : std::exchange(places, {})) {
        for (Index i = 0; i < stored[axis]; ++i) places.push_back(outer + i * strides[axis]);
      }
    }
  }

  Shape shape;
  Axes places{0};  ///< Of our elements among the stored ones, from the sample's first.
};

std::string all_elements(InputFile& file, const NpyHeader& header) {
  const Index bytes = header.extents.front() * header.row_size() * header.width;
  require_host_memory(bytes, "reading " + file.path().string());
  std::string elements(bytes, '\0');
  file.read(elements.data(), bytes);
  return elements;
}

struct Truth {
  std::vector<double> numbers;     ///< [samples][width]
  std::vector<std::string> names;  ///< Or these.
};

Truth read_truth(const Path& path, Index samples, const Path& inputs, Task task) {
  InputFile file(path);
  const NpyHeader header(file);
  if (header.extents.front() != samples) {
    throw Error("{} holds {}, but {} holds {}", inputs.string(), counted(samples, "sample"), path.string(),
                header.extents.front());
  }
  if (header.extents.size() > 2 && task != Task::segmentation)
    throw Error("{} should have a label or a row of targets for each sample, but has {} axes", path.string(),
                header.extents.size());
  const Index width = header.row_size();
  if (width > limits::kSample)
    throw Error("{} has more targets for a sample than the limit of 2^30", path.string());
  require_host_memory(16.0 * samples * width, "reading " + path.string());
  const std::string elements = all_elements(file, header);
  if (header.holds_text()) {
    if (task != Task::classification || width > 1)
      throw Error("{} holds text, which can only be one label for each sample", path.string());
    std::vector<std::string> names(samples);
    for (Index n = 0; n < samples; ++n) names[n] = header.text(elements.data(), n);
    return {.names = std::move(names)};
  }
  std::vector<double> truth(samples * width);
  for (Index i = 0; i < std::ssize(truth); ++i) {
    Index place = header.column_major ? 0 : i;
    for (Index axis = std::ssize(header.extents) - 1, rest = i; header.column_major && axis >= 0;
         rest /= header.extents[axis--])
      place = place * header.extents[axis] + rest % header.extents[axis];
    truth[i] = header.value(elements.data(), place);
    require_fit_value(truth[i], 0, [&] { return fmt::format("{}, sample {},", path.string(), i / width); });
  }
  return {std::move(truth)};
}

/// A number, or a row that is 1 at the class and 0 elsewhere.
std::string label_in(std::span<const double> row, const Path& path, Index sample) {
  if (row.size() == 1) return fmt::format("{}", row.front());
  if (std::ranges::count(row, 1.0) != 1 || std::ranges::count(row, 0.0) + 1 != std::ssize(row)) {
    throw Error("{}, sample {}, has {} numbers, which are no label", path.string(), sample, row.size());
  }
  return std::to_string(std::ranges::find(row, 1.0) - row.begin());
}

}  // namespace

Split read_npy(const std::vector<Path>& files, const DataRequest& request) {
  std::vector<Path> inputs, truths;
  for (const Path& path : files) (holds_truth(path) && files.size() > 1 ? truths : inputs).push_back(path);
  const bool needs_truth = request.task != Task::reconstruction;
  if (inputs.size() != 1 || (needs_truth && truths.size() != 1)) {
    const std::string fault =
        "a split is one array of inputs and one of labels or targets, named like x_train and y_train; but "
        "found: " +
        listed({files.begin(), files.end()});
    if (files.size() == 1) throw Unlabelled("{}", fault);
    throw Error("{}", fault);
  }
  InputFile file(inputs.front());
  const NpyHeader header(file);
  require_room_to_index(header.extents.front(), inputs.front());
  if (header.holds_text())
    throw Error("{} holds text, and only plain numbers are inputs", inputs.front().string());
  const auto layout = std::make_shared<const Layout>(header, request, inputs.front().string());
  const Index count = header.extents.front(), row_bytes = header.row_size() * header.width;
  // A column-major sample is strewn over the whole file.
  const auto whole =
      std::make_shared<const std::string>(header.column_major ? all_elements(file, header) : "");
  Truth answers = needs_truth ? read_truth(truths.front(), count, inputs.front(), request.task) : Truth{};
  const auto truth = std::make_shared<const std::vector<double>>(std::move(answers.numbers));
  const Index width = std::ssize(*truth) / count,
              target_size = request.task == Task::classification ? 0 : width;

  Records records;
  records.begin_file(file);
  for (Index n = 0; n < count; ++n) {
    records.add(header.column_major ? 0 : header.start + n * row_bytes);
    if (request.task == Task::classification)
      records.label(width == 0 ? answers.names[n]
                               : label_in(std::span(*truth).subspan(n * width, width), truths.front(), n));
  }
  const auto decode = [=, vocabulary = request.vocabulary](InputFile& from, Index n, std::uint8_t* values,
                                                           float* targets) {
    std::string row(header.column_major ? 0 : row_bytes, '\0');
    from.read(row.data(), std::ssize(row));
    const char* first = header.column_major ? whole->data() + n * header.width : row.data();
    const std::function<std::string()> place = [&] {
      return fmt::format("{}, sample {},", from.path().string(), n);
    };
    for (Index i = 0; i < std::ssize(layout->places); ++i) {
      const double value = header.value(first, layout->places[i]);
      require_fit_value(value, vocabulary, place);
      store_value(value, header.element(), i, values);
    }
    std::copy_n(truth->begin() + n * width, target_size, targets);
  };
  return {records.samples(layout->shape, header.element(), target_size, decode), records.label_names()};
}

}  // namespace pragmanet
