// A split as TFRecord files, with a sample in each record.
#include <algorithm>
#include <cstring>
#include <fstream>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"
#include "data/formats/tfrecord/example.hpp"
#include "data/images/image_files.hpp"

namespace pragmanet {
namespace {

const Feature& input_of(const Example& example, const DataRequest& request) {
  return example.feature(request.input_field, {"image", "image/encoded", "image_raw", "x"});
}
const Feature& truth_of(const Example& example, const DataRequest& request) {
  return example.feature(request.label_field, {"label", "image/class/label", "y"});
}

/// How the first record holds its input, as all must.
struct Form {
  Form(const Feature& input, const DataRequest& request, const std::string& place) {
    if (input.strings.size() > 1)
      throw Error("{} has {} byte strings in its input, and only one can be read", place,
                  input.strings.size());
    if (input.strings.empty()) {
      shape = request.vocabulary > 0 ? request.shape : fit_shape({std::ssize(input.numbers)}, request, place);
      return;
    }
    const std::string_view bytes = input.strings.front();
    if (bytes.starts_with("\xff\xd8\xff") || bytes.starts_with("\x89PNG\r\n")) {
      picture = picture_form(request, place);
      shape = picture->shape;
      white = white_of(bytes, *picture, place);
      element = white == 255 ? Element::uint8 : Element::float32;
      return;
    }
    element = request.raw;
    raw = true;
    if (bytes.size() % size_of(element) != 0)
      throw Error("{} has {} bytes of input, which are no whole elements of {}", place, bytes.size(),
                  size_of(element));
    shape = fit_shape({std::ssize(bytes) / size_of(element)}, request, place);
  }

  Shape shape;
  Element element = Element::float32;
  std::optional<PictureForm> picture;
  double white = 0;
  bool raw = false;
};

void decode_input(const Feature& input, const Form& form, Index vocabulary, const std::string& place,
                  std::uint8_t* values) {
  const Index size = form.shape.size();
  const std::function<std::string()> where = [&] { return place; };
  const std::string_view bytes = input.strings.size() == 1 ? input.strings.front() : "";
  if (form.picture) return decode_picture(bytes, *form.picture, form.white, place, values);
  const Index found = form.raw ? std::ssize(bytes) / size_of(form.element) : std::ssize(input.numbers);
  if (form.raw ? std::ssize(bytes) != size * size_of(form.element) : found != size && vocabulary == 0) {
    throw Error("{} has {} in its input, but the model takes {}", place, counted(found, "number"),
                to_string(form.shape));
  }
  if (form.raw) std::memcpy(values, bytes.data(), bytes.size());
  for (Index i = 0; i < size && (form.element == Element::float32 || vocabulary > 0); ++i) {
    const double value = form.raw ? value_at(values, form.element, i) : i < found ? input.numbers[i] : 0;
    require_fit_value(value, vocabulary, where);
    store_value(value, form.element, i, values);
  }
}

std::string label_in(const Feature& truth, const std::string& place) {
  if (truth.numbers.size() + truth.strings.size() != 1)
    throw Error("{} has {} values in its label, and a class is one", place,
                truth.numbers.size() + truth.strings.size());
  return truth.strings.empty() ? fmt::format("{}", truth.numbers.front())
                               : std::string(truth.strings.front());
}

/// Gzip ends on the unpacked size, which saves unpacking half a million files just to count them.
bool is_one_gzip_record(const InputFile& file, Index length) {
  std::uint32_t size = 0;
  return file.is_compressed() &&
         std::ifstream(file.path(), std::ios::binary)
             .seekg(-4, std::ios::end)
             .read(reinterpret_cast<char*>(&size), 4) &&
         size == length + Example::kFraming && size_of_file(file.path()) < size + Index{1024};
}

}  // namespace

Split read_tfrecords(const std::vector<Path>& files, const DataRequest& request) {
  std::optional<Form> form;
  Index target_size = 0;
  Records records;
  const auto numbers = std::make_shared<std::vector<Index>>();  // Of each record in its file.
  const auto name = [](const InputFile& file, Index number) {
    return fmt::format("{}, record {},", file.path().string(), number);
  };
  for (const Path& path : files) {
    InputFile file(path);
    records.begin_file(file);
    for (Index number = 1, position = 0;; ++number, position = file.position()) {
      const std::string place = name(file, number);
      const std::optional<Index> length = Example::read_length(file, place);
      if (!length) break;
      records.add(position);
      numbers->push_back(number);
      if (form && number == 1 && request.task != Task::classification && is_one_gzip_record(file, *length))
        break;
      const Example example(file, *length, place);
      if (!form) form.emplace(input_of(example, request), request, place);
      if (request.task == Task::classification) records.label(label_in(truth_of(example, request), place));
      if (has_targets(request.task) && target_size == 0)
        target_size = std::ssize(truth_of(example, request).numbers);
    }
  }
  if (!form) throw Error("{} holds no records", files.front().string());
  const auto decode = [=, form = *form](InputFile& file, Index sample, std::uint8_t* values, float* targets) {
    const Index number = (*numbers)[sample];
    const std::string place = name(file, number);
    const Example example(file, Example::read_length(file, place).value_or(0), place);
    decode_input(input_of(example, request), form, request.vocabulary, place, values);
    const bool last = sample + 1 == std::ssize(*numbers) || (*numbers)[sample + 1] == 1;
    if (last && Example::read_length(file, name(file, number + 1))) {
      throw Error("{} is several gzip files joined; unpack it, and pack it again", file.path().string());
    }
    if (target_size == 0) return;
    const std::vector<double>& truth = truth_of(example, request).numbers;
    if (std::ssize(truth) != target_size)
      throw Error("{} has {}, but the first record has {}", place, counted(std::ssize(truth), "target"),
                  target_size);
    for (const double value : truth) require_fit_value(value, 0, [&] { return std::string(place); });
    std::ranges::copy(truth, targets);
  };
  Split split{records.samples(form->shape, form->element, target_size, decode), records.label_names()};
  split.samples.white = form->white;
  return split;
}

}  // namespace pragmanet
