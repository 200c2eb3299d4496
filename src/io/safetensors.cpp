#include "io/safetensors.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/half.hpp"
#include "device/host.hpp"

namespace pragmanet {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied as they lie in memory");

using Json = nlohmann::json;

constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kLargestHeader = 100'000'000;  // The format's own limit.

template <class T>
T value_at(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct ElementType {
  std::uint64_t bytes;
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

StoredTensor read_tensor(const Path& path, const std::string& name, const Json& entry,
                         std::string_view data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  if (!element_types().contains(type_name)) {
    throw Error("{}: '{}' has the type {}; weights must be F32, F64, F16 or BF16", path.string(), name,
                type_name);
  }
  const ElementType type = element_types().at(type_name);
  StoredTensor tensor{entry.at("shape").get<std::vector<Index>>(), {}};
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<std::uint64_t, std::uint64_t>>();
  if (end > data.size()) {
    throw Error("{} was cut short: '{}' ends at byte {} of its data, which has {}", path.string(), name, end,
                data.size());
  }
  double bytes = type.bytes;
  for (const Index extent : tensor.extents) bytes *= extent;
  if (begin > end || bytes != end - begin) {
    throw Error("{} is damaged: the shape of '{}' does not match its bytes", path.string(), name);
  }
  tensor.values.resize((end - begin) / type.bytes);
  for (std::size_t i = 0; i < tensor.values.size(); ++i)
    tensor.values[i] = type.read(&data[begin + i * type.bytes]);
  return tensor;
}

}  // namespace

TensorFile read_safetensors(const Path& path) {
  if (std::filesystem::is_regular_file(path)) {
    require_host_memory(3.0 * std::filesystem::file_size(path), "reading " + path.string());
  }
  const std::string content = read_file(path, std::numeric_limits<Index>::max());
  if (content.size() <= kLengthBytes || content[kLengthBytes] != '{') {
    throw Error("{} is not a safetensors file{}", path.string(),
                content.starts_with("PK") ? "; convert a PyTorch file with safetensors.torch.save_file" : "");
  }
  const auto length = value_at<std::uint64_t>(content.data());
  if (length > std::min(kLargestHeader, content.size() - kLengthBytes)) {
    throw Error("{} was cut short or damaged: it has {} bytes, and its header alone should have {}",
                path.string(), content.size(), length);
  }
  const std::string_view rest = std::string_view(content).substr(kLengthBytes);
  TensorFile file;
  try {
    const Json header = Json::parse(rest.substr(0, length));
    for (const auto& [name, entry] : header.items()) {
      if (name.ends_with(".num_batches_tracked"))
        continue;  // A count that PyTorch keeps with each batch norm.
      if (name != "__metadata__") {
        file.tensors[name] = read_tensor(path, name, entry, rest.substr(length));
      } else if (!entry.is_null()) {
        entry.get_to(file.metadata);
      }
    }
  } catch (const Json::exception& error) {
    throw Error("{} has a damaged header: {}", path.string(), error.what());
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
