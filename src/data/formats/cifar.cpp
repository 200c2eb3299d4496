// CIFAR's binary files. A record is one label byte, or CIFAR-100's coarse and fine ones, and then three
// planes of 32 x 32.
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"

namespace pragmanet {
namespace {

constexpr Shape kImage{3, 32, 32};

/// One a line; none if there is no such file.
std::vector<std::string> read_names(const Path& path) {
  std::vector<std::string> names;
  if (!std::filesystem::exists(path)) return names;
  InputFile file(path);
  for (std::string line; file.read_line(line);) {
    if (const std::string_view name = trimmed(line); !name.empty()) names.emplace_back(name);
    if (names.size() > 256) throw Error("{} names over 256 classes, and a label is one byte", path.string());
  }
  return names;
}

Index label_bytes_of(const InputFile& file) {
  const Index size = size_of_file(file.path());
  const bool one = size % (kImage.size() + 1) == 0, two = size % (kImage.size() + 2) == 0;
  if (file.is_compressed()) throw Error("{} is compressed; unpack it", file.path().string());
  if (size == 0 || (!one && !two)) {
    throw Error("{} has {} bytes, which are no whole records of CIFAR-10 (3073 each) or CIFAR-100 (3074)",
                file.path().string(), size);
  }
  return two && (!one || std::filesystem::exists(file.path().parent_path() / "fine_label_names.txt")) ? 2 : 1;
}

}  // namespace

Split read_cifar(const std::vector<Path>& files, const DataRequest& request) {
  require_no_tokens(request.vocabulary, files.front().string());
  const Index label_bytes = label_bytes_of(InputFile(files.front()));
  const std::string choice = request.label_field.empty() ? "fine" : request.label_field;
  if (choice != "fine" && (choice != "coarse" || label_bytes == 1)) {
    throw Error("{} has {}, and no '{}'", files.front().string(),
                label_bytes == 1 ? "one label" : "the labels 'fine' and 'coarse'", choice);
  }
  if (label_bytes == 2 && request.label_field.empty())
    notice(fmt::format("{} is CIFAR-100, whose fine labels are used; --label coarse takes the others",
                       files.front().string()));
  const std::vector<std::string> names = read_names(
      files.front().parent_path() / (label_bytes == 1 ? "batches.meta.txt" : choice + "_label_names.txt"));
  const Index classes = !names.empty()     ? std::ssize(names)
                        : label_bytes == 1 ? 10
                        : choice == "fine" ? 100
                                           : 20;

  Records records;
  for (const Path& path : files) {
    InputFile file(path);
    if (label_bytes_of(file) != label_bytes)
      throw Error("{} and {} are not the same CIFAR", files.front().string(), path.string());
    records.begin_file(file);
    std::vector<std::uint8_t> record(label_bytes + kImage.size());
    for (Index number = 1; file.read_some(record.data(), std::ssize(record)) > 0; ++number) {
      const int label = record[choice == "fine" ? label_bytes - 1 : 0];
      if (label >= classes)
        throw Error("{}, record {}, has the label {}, but there are {} classes", path.string(), number, label,
                    classes);
      records.add(file.position() - kImage.size());
      records.label(std::to_string(label));
    }
  }
  const auto decode = [](InputFile& file, Index, std::uint8_t* values, float*) {
    std::array<std::uint8_t, kImage.size()> planes;
    file.read(planes.data(), kImage.size());
    for (Index i = 0; i < kImage.size(); ++i) values[i] = planes[i % 3 * kImage.pixels() + i / 3];
  };
  return {records.samples(fit_shape(kImage, request, files.front().string()), Element::uint8, 0, decode),
          records.label_names(), names};
}

}  // namespace pragmanet
