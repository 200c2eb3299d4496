#include "ptx/builtins.hpp"

#include <cstdio>
#include <cstring>

#include "driver/memory.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

struct Call {
  Warp& warp;
  const Instruction& in;
  int lane;

  const CallSite& site() const { return warp.frame->function->calls[in.immediate]; }
  std::byte* place(const Parameter& parameter) const {
    return warp.stack(lane) + warp.frame->stack_base + parameter.offset;
  }

  uint64_t argument(size_t index) const {
    if (index >= site().arguments.size()) warp.fault(in, lane, "too few arguments");
    uint64_t value = 0;
    std::memcpy(&value, place(site().arguments[index]), std::min(site().arguments[index].size, 8u));
    return value;
  }

  void give(uint64_t value) const {
    for (const Parameter& result : site().results)
      std::memcpy(place(result), &value, std::min(result.size, 8u));
  }

  // Reads the next aligned T, and moves `address` past it.
  template <class T>
  T read(uint64_t& address) const {
    address = align_up(address, sizeof(T)) + sizeof(T);
    return *reinterpret_cast<T*>(
        locate(warp, in, {Space::kGeneric, sizeof(T), false}, address - sizeof(T), lane));
  }

  std::string text(uint64_t address) const {
    std::string result;
    while (const char c = read<char>(address)) result += c;
    return result;
  }
};

void print(const Call& call) {
  const std::string pattern = call.text(call.argument(0));
  uint64_t values = call.argument(1);
  std::string output;
  for (size_t at = 0; at < pattern.size();) {
    const size_t end =
        pattern[at] == '%' ? pattern.find_first_not_of("0123456789#+-. hlzjt", at + 1) : pattern.npos;
    if (end == pattern.npos) {
      output += pattern[at++];
      continue;
    }
    const std::string field = pattern.substr(at, end + 1 - at);
    const char kind = pattern[end];
    at = end + 1;
    if (kind == '%')
      output += '%';
    else if (kind == 's')
      output += format(field.c_str(), call.text(call.read<uint64_t>(values)).c_str());
    else if (std::strchr("aAeEfFgG", kind))
      output += format(field.c_str(), call.read<double>(values));
    else if (!std::strchr("cdiouxXp", kind))
      output += field;
    else if (field.find_first_of("lzjtp") != field.npos)
      output += format(field.c_str(), call.read<uint64_t>(values));
    else
      output += format(field.c_str(), call.read<uint32_t>(values));
  }
  std::fwrite(output.data(), 1, output.size(), stdout);
  call.give(0);
}

}  // namespace

void call_builtin(Warp& warp, const Instruction& in, int lane, const std::string& name) {
  const Call call{warp, in, lane};
  if (name == "vprintf") {
    print(call);
  } else if (name == "malloc") {
    call.give(Memory::instance().allocate(warp.frame->function->module->device(), call.argument(0)));
  } else if (name == "free") {
    const uint64_t address = call.argument(0);
    if (address && !Memory::instance().release(address))
      warp.fault(in, lane, format("cannot free %#lx", address));
    warp.team->known_regions.clear();
  } else if (name == "__assertfail") {
    warp.fault(in, lane,
               format("%s:%u: assertion `%s` failed", call.text(call.argument(1)).c_str(),
                      uint32_t(call.argument(2)), call.text(call.argument(0)).c_str()));
  } else {
    warp.fault(in, lane, "the PTX does not define " + readable_name(name));
  }
}

}  // namespace gpusim
