#include "driver/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string_view>

#include "driver/support.hpp"

namespace gpusim {
namespace {

// The image need not be aligned.
template <class T>
T read(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

std::string ptx_in_cubin(const char* bytes) {
  const auto header = read<Elf64_Ehdr>(bytes);
  const auto section = [&](size_t index) {
    return read<Elf64_Shdr>(bytes + header.e_shoff + index * header.e_shentsize);
  };
  const char* names = bytes + section(header.e_shstrndx).sh_offset;

  std::string text;
  for (int index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr found = section(index);
    if (!std::string_view(names + found.sh_name).starts_with(".nv_debug_ptx_txt")) continue;
    if (!text.empty())
      fail("the GPU image is made of several PTX files; compile and link with -foffload-lto");
    text.assign(bytes + found.sh_offset, found.sh_size);
    std::replace(text.begin(), text.end(), '\0', '\n');
  }
  if (!text.empty()) return text;

  if (settings().ptx_file.empty())
    fail(format(
        "the program does not carry its PTX. Link it with `-foffload-lto -Xcuda-ptxas -lineinfo`, or link "
        "with -save-temps and pass `--ptx PROGRAM.nvptx64-nvidia-cuda.sm_%d.s`",
        settings().sm));
  std::ostringstream contents;
  if (!(contents << std::ifstream(settings().ptx_file).rdbuf())) fail("cannot read " + settings().ptx_file);
  return contents.str();
}

}  // namespace

std::optional<std::string> ptx_of(const void* image) {
  const char* bytes = static_cast<const char*>(image);
  const bool is_cubin = std::strncmp(bytes, ELFMAG, SELFMAG) == 0;
  std::string text = is_cubin ? ptx_in_cubin(bytes) : bytes;
  const size_t target = text.find("sm_", text.find(".target"));
  if (target == text.npos) fail("the GPU image is neither a cubin nor PTX");
  const int built_for = std::atoi(&text[target + 3]), card = settings().sm;
  if (built_for > card || (is_cubin && built_for / 10 != card / 10)) return std::nullopt;
  return text;
}

}  // namespace gpusim
