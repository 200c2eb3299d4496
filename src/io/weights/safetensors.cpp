#include "io/weights/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.hpp"
#include "core/half.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"

namespace pragmanet {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied as they lie in memory");

using Json = nlohmann::json;

constexpr Index kLengthBytes = 8;

template <class T>
T value_at(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct ElementType {
  Index bytes;
  float (*read)(const char*);
};

const std::map<std::string, ElementType>& element_types() {
  static const std::map<std::string, ElementType> types{
      {"F32", {4, value_at<float>}},
      {"F64", {8, [](const char* bytes) { return static_cast<float>(value_at<double>(bytes)); }}},
      {"F16", {2, [](const char* bytes) { return from_half(value_at<std::uint16_t>(bytes)); }}},
      {"BF16",
       {2,
        [](const char* bytes) {
          return std::bit_cast<float>(std::uint32_t{value_at<std::uint16_t>(bytes)} << 16);
        }}},
  };
  return types;
}

/// What the header says of a tensor.
struct TensorEntry {
  std::string name, type;
  std::vector<Index> extents;
  Range bytes;  ///< In the data, which follows the header.
};

TensorEntry read_entry(const std::string& name, const Json& entry) {
  const Json& offsets = entry.at("data_offsets");
  TensorEntry tensor{
      name,
      entry.at("dtype"),
      {},
      {json_number(offsets.at(0), kCountFromZero), json_number(offsets.at(1), kCountFromZero)}};
  if (std::ssize(entry.at("shape")) > limits::kAxes)
    throw Error("'{}' has more axes than the limit of {}", name, limits::kAxes);
  for (const Json& extent : entry.at("shape")) tensor.extents.push_back(json_number(extent, kCountFromZero));
  return tensor;
}

/// The format has the tensors fill the data exactly, so none can be much larger than its part of the file.
void require_exact_fit(const std::vector<TensorEntry>& tensors, Index data_bytes, const Path& path) {
  Index end = 0;
  for (const TensorEntry& tensor : tensors) {
    if (tensor.bytes.end > data_bytes) {
      throw Error("{} was cut short: '{}' ends at byte {} of its data, which has {}", path.string(),
                  tensor.name, tensor.bytes.end, data_bytes);
    }
    if (tensor.bytes.begin != std::exchange(end, tensor.bytes.end) || tensor.bytes.size() < 0)
      throw Error("{} is damaged: '{}' does not start where another tensor ends", path.string(), tensor.name);
  }
  if (end != data_bytes)
    throw Error("{} is damaged: {} of it belong to no tensor", path.string(),
                counted(data_bytes - end, "byte"));
}

StoredTensor decode_tensor(const TensorEntry& entry, const std::string& data, const Path& path) {
  if (!element_types().contains(entry.type)) {
    throw Error("{}: '{}' has the type {}; weights must be F32, F64, F16 or BF16", path.string(), entry.name,
                entry.type);
  }
  const ElementType type = element_types().at(entry.type);
  double bytes = type.bytes;
  for (const Index extent : entry.extents) bytes *= extent;
  if (bytes != std::ssize(data))
    throw Error("{} is damaged: the shape of '{}' does not match its bytes", path.string(), entry.name);
  StoredTensor tensor{entry.extents, std::vector<float>(data.size() / type.bytes)};
  for (std::size_t i = 0; i < tensor.values.size(); ++i) tensor.values[i] = type.read(&data[i * type.bytes]);
  return tensor;
}

}  // namespace

TensorFile read_safetensors(const Path& path) {
  const Index size = size_of_file(path);
  const std::string start = read_bytes(path, {0, std::min(size, kLengthBytes + 1)});
  if (size <= kLengthBytes || start.back() != '{') {
    throw Error("{} is not a safetensors file{}", path.string(),
                start.starts_with("PK") ? "; convert a PyTorch file with safetensors.torch.save_file" : "");
  }
  const auto length = value_at<std::uint64_t>(start.data());
  if (std::cmp_greater(length, size - kLengthBytes)) {
    throw Error("{} was cut short or damaged: it has {} bytes, and its header alone should have {}",
                path.string(), size, length);
  }
  if (length > limits::kSafetensorsHeader)
    throw Error("{} has a header of {} bytes, and the limit is {}", path.string(), length,
                limits::kSafetensorsHeader);
  require_host_memory(3.0 * size + 32.0 * length, "reading " + path.string());
  const Index data = kLengthBytes + static_cast<Index>(length);

  TensorFile file;
  std::vector<TensorEntry> entries;
  const std::string text = read_bytes(path, {kLengthBytes, data});
  try {
    const Json header = parse_json(text);
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") {
        entries.push_back(read_entry(name, entry));
      } else if (!entry.is_null()) {
        entry.get_to(file.metadata);
      }
    }
  } catch (const std::exception& error) {
    throw Error("{} has a damaged header: {}", path.string(), error.what());
  }
  std::ranges::sort(entries, {},
                    [](const TensorEntry& entry) { return std::pair(entry.bytes.begin, entry.bytes.end); });
  require_exact_fit(entries, size - data, path);
  for (const TensorEntry& entry : entries) {
    if (entry.name.ends_with(".num_batches_tracked")) continue;  // PyTorch keeps one with each batch norm.
    file.tensors[entry.name] =
        decode_tensor(entry, read_bytes(path, {data + entry.bytes.begin, data + entry.bytes.end}), path);
  }
  return file;
}

void write_safetensors(const Path& path, const TensorFile& file) {
  Json header{{"__metadata__", file.metadata}};
  std::size_t end = 0;
  for (const auto& [name, tensor] : file.tensors) {
    const std::size_t begin = std::exchange(end, end + tensor.values.size() * sizeof(float));
    header[name] = {{"dtype", "F32"}, {"shape", tensor.extents}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');
  const std::uint64_t length = text.size();

  std::string content;
  content.reserve(kLengthBytes + length + end);
  content.append(reinterpret_cast<const char*>(&length), kLengthBytes).append(text);
  for (const auto& [name, tensor] : file.tensors) {
    content.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
  }
  replace_file(path, content);
}

}  // namespace pragmanet
