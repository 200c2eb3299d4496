#include "data/formats/tfrecord/example.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <isa-l/crc.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"

namespace pragmanet {
namespace {

using google::protobuf::io::CodedInputStream;

std::uint32_t masked_checksum(void* bytes, Index count) {
  return std::rotr(~crc32_iscsi(static_cast<unsigned char*>(bytes), static_cast<int>(count), ~0U), 15) +
         0xa282ead8;
}

CodedInputStream stream_over(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

struct Malformed {};

/// visit(field, bytes) for each field of a message. A lone number comes as its bytes, just as a packed list
/// of one would.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  CodedInputStream stream = stream_over(message);
  while (stream.CurrentPosition() < std::ssize(message)) {
    const std::uint32_t tag = stream.ReadTag(), type = tag & 7;
    int start = stream.CurrentPosition();
    std::uint64_t number = 0;
    const bool has_number = type == kVarint || type == kDelimited;
    if (tag == 0 || (has_number ? !stream.ReadVarint64(&number) : type != kFixed32 && type != kFixed64))
      throw Malformed{};
    if (type == kDelimited) start = stream.CurrentPosition();
    const std::uint64_t rest = type == kDelimited ? number : type == kFixed32 ? 4 : type == kFixed64 ? 8 : 0;
    if (rest > message.size() || !stream.Skip(static_cast<int>(rest))) throw Malformed{};
    visit(tag >> 3, message.substr(start, stream.CurrentPosition() - start));
  }
}

/// Fields 1, 2 and 3 are lists of bytes, floats and integers, each with its values in field 1.
Feature parse_feature(std::string_view message, const std::string& place) {
  Feature feature;
  for_each_field(message, [&](std::uint32_t kind, std::string_view list) {
    for_each_field(list, [&](std::uint32_t field, std::string_view values) {
      if (field != 1 || kind > 3) return;
      if (kind == 1) return feature.strings.push_back(values);
      require_host_memory(16.0 * values.size(), place);  // A byte can become a double, in a list that grows.
      CodedInputStream stream = stream_over(values);
      while (stream.CurrentPosition() < std::ssize(values)) {
        std::uint32_t real = 0;
        std::uint64_t whole = 0;
        if (kind == 2 ? !stream.ReadLittleEndian32(&real) : !stream.ReadVarint64(&whole)) throw Malformed{};
        feature.numbers.push_back(kind == 2 ? std::bit_cast<float>(real)
                                            : static_cast<double>(static_cast<std::int64_t>(whole)));
      }
    });
  });
  return feature;
}

/// Names the record in whatever goes wrong with the gzip data round it.
Index read_some(InputFile& file, void* bytes, Index count, const std::string& place) {
  try {
    return file.read_some(bytes, count);
  } catch (const Error& error) {
    throw Error("{} cannot be read: {}", place, error.what());
  }
}

}  // namespace

std::optional<Index> Example::read_length(InputFile& file, const std::string& place) {
  std::array<std::uint32_t, 3> head{};
  const Index found = read_some(file, head.data(), sizeof head, place);
  if (found == 0) return std::nullopt;
  if (found < Index{sizeof head}) throw Error("{} was cut short", place);
  if (masked_checksum(head.data(), 8) != head[2])
    throw Error("{} has a wrong checksum on its length, so the file is damaged or no TFRecord", place);
  if (head[1] != 0 || head[0] > limits::kRecord) throw Error("{} is longer than the limit of 1 GiB", place);
  if (head[0] > file.most_bytes()) throw Error("{} was cut short", place);
  require_host_memory(head[0], place);
  return head[0];
}

Example::Example(InputFile& file, Index length, std::string place)
    : place_(std::move(place)), bytes_(length + 4, '\0') {
  if (read_some(file, bytes_.data(), length + 4, place_) < length + 4)
    throw Error("{} was cut short", place_);
  std::uint32_t checksum = 0;
  std::memcpy(&checksum, &bytes_[length], 4);
  if (masked_checksum(bytes_.data(), length) != checksum)
    throw Error("{} has a wrong checksum on its data, so it is damaged", place_);
  try {
    for_each_field(std::string_view(bytes_).substr(0, length),
                   [&](std::uint32_t field, std::string_view all) {
                     if (field != 1) return;
                     for_each_field(all, [&](std::uint32_t, std::string_view entry) {
                       std::array<std::string_view, 2> key_and_value;
                       for_each_field(entry, [&](std::uint32_t part, std::string_view bytes) {
                         key_and_value[part == 1 ? 0 : 1] = bytes;
                       });
                       features_[std::string(key_and_value[0])] = parse_feature(key_and_value[1], place_);
                     });
                   });
  } catch (const Malformed&) {
    throw Error("{} is not a tf.train.Example", place_);
  }
}

const Feature& Example::feature(const std::string& name, const std::vector<std::string>& usual) const {
  const std::vector<std::string> wanted = name.empty() ? usual : std::vector{name};
  for (const std::string& key : wanted) {
    if (const auto found = features_.find(key); found != features_.end()) return found->second;
  }
  std::vector<std::string> names;
  names.reserve(features_.size());
  for (const auto& entry : features_) names.push_back(entry.first);
  throw Error(
      "{} has no feature named {}; it has: {}. Name them with --feature and --label, or under 'data' in the "
      "model file",
      place_, listed(wanted), listed(names));
}

}  // namespace pragmanet
