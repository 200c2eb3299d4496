#include "io/onnx/import/constant.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"

namespace pragmanet::onnx_io {
namespace {

using Tensor = onnx::TensorProto;

std::string read_external(const Tensor& tensor, const Path& folder, Index bytes) {
  namespace fs = std::filesystem;
  std::map<std::string, std::string> place{{"offset", "0"}, {"length", std::to_string(bytes)}};
  for (const auto& entry : tensor.external_data()) place[entry.key()] = entry.value();
  const std::string& location = place["location"];
  std::error_code unusable;
  const Path path = fs::weakly_canonical(folder / location, unusable),
             inside = path.lexically_relative(fs::canonical(folder));
  if (inside.empty() || *inside.begin() == "..")
    throw Error("its data, '{}', is outside the model's folder", location);
  if (!fs::is_regular_file(path, unusable))
    throw Error("its data is missing: put '{}' beside the model", location);
  if (parse_number<Index>(place["length"]) != bytes)
    throw Error("its data has {} bytes, but its shape needs {}", place["length"], bytes);
  const Index offset = parse_number<Index>(place["offset"]).value_or(-1);
  if (offset < 0 || offset > size_of_file(path) - bytes)
    throw Error("its data lies beyond the end of '{}', which may have been cut short", location);
  require_host_memory(4.0 * bytes, "its data");
  return read_bytes(path, {offset, offset + bytes});
}

/// Its elements are either little-endian bytes of the type `Stored`, or in `list`.
template <class T, class Stored, class List>
std::vector<T> elements(const Tensor& tensor, const List& list, Index count, const Path& folder) {
  const bool external = tensor.data_location() == Tensor::EXTERNAL;
  if (!external && !tensor.has_raw_data()) {
    if (list.size() != count)
      throw Error("it has {}, but its shape needs {}", counted(list.size(), "number"), count);
    return {list.begin(), list.end()};
  }
  const std::string from_file = external ? read_external(tensor, folder, bytes_of<Stored>(count)) : "";
  const std::string& bytes = external ? from_file : tensor.raw_data();
  if (std::ssize(bytes) != bytes_of<Stored>(count))
    throw Error("its data has {} bytes, but its shape needs {}", bytes.size(), bytes_of<Stored>(count));
  std::vector<T> values(count);
  for (Index i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, &bytes[bytes_of<Stored>(i)], sizeof value);
    values[i] = static_cast<T>(value);
  }
  return values;
}

}  // namespace

Constant Constant::picked(Extents new_extents, const std::vector<Index>& places) const {
  Constant result{std::move(new_extents), is_real};
  for (const Index place : places)
    is_real ? result.reals.push_back(reals[place]) : result.integers.push_back(integers[place]);
  return result;
}

Constant decode(const Tensor& tensor, const Path& folder) {
  Constant constant{{tensor.dims().begin(), tensor.dims().end()},
                    tensor.data_type() == Tensor::FLOAT || tensor.data_type() == Tensor::DOUBLE};
  const Index count = volume_of(constant.extents);
  switch (tensor.data_type()) {
    case Tensor::FLOAT:
      constant.reals = elements<float, float>(tensor, tensor.float_data(), count, folder);
      break;
    case Tensor::DOUBLE:
      constant.reals = elements<float, double>(tensor, tensor.double_data(), count, folder);
      break;
    case Tensor::INT64:
      constant.integers = elements<Index, std::int64_t>(tensor, tensor.int64_data(), count, folder);
      break;
    case Tensor::INT32:
      constant.integers = elements<Index, std::int32_t>(tensor, tensor.int32_data(), count, folder);
      break;
    case Tensor::UINT64:
      constant.integers = elements<Index, std::uint64_t>(tensor, tensor.uint64_data(), count, folder);
      if (std::ranges::any_of(constant.integers, [](Index value) { return value < 0; }))
        throw Error("it has a number beyond 2^63");
      break;
    case Tensor::UINT32:
      constant.integers = elements<Index, std::uint32_t>(tensor, tensor.uint64_data(), count, folder);
      break;
    case Tensor::BOOL:
      constant.integers = elements<Index, std::uint8_t>(tensor, tensor.int32_data(), count, folder);
      break;
    default:
      throw Error("its type is number {} {}; export the model in float32", tensor.data_type(),
                  onnx::TensorProto_DataType_Name(tensor.data_type()));
  }
  return constant;
}

Constant transposed(const Constant& constant, const Extents& order) {
  const Extents extents = permuted(constant.extents, order);
  if (constant.size() == 0) return constant.picked(extents, {});
  return constant.picked(
      extents, Layout::of_axes(permuted(Layout::dense(constant.extents).axes().value(), order), 0).places());
}

Constant expanded(const Constant& constant, const Extents& extents) {
  require_small(extents);
  if (volume_of(extents) == 0) return constant.picked(extents, {});
  return constant.picked(extents, Layout::dense(constant.extents).expanded(extents).places());
}

void require_small(const Extents& extents) {
  if (volume_of(extents) > limits::kOnnxComputed)
    throw Error("it makes {}, and the limit is {} elements", text_of(extents), limits::kOnnxComputed);
}

}  // namespace pragmanet::onnx_io
