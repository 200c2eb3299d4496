#include "backend/tuned/cpu/bf16.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <cstdlib>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet::cpu {

extern const Bf16Unit kAmx, kAvx512Bf16, kEmulatedAmx, kEmulatedAvx512Bf16;

namespace {

#ifdef __x86_64__
/// Linux faults on a tile instruction unless the process has asked for the registers.
bool has_amx() {
  constexpr unsigned kBf16AndTiles = 1 << 22 | 1 << 24;
  constexpr long kRequestPermission = 0x1023, kTileData = 18;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & kBf16AndTiles) == kBf16AndTiles &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

std::vector<const Bf16Unit*> real_units() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw"))
    return has_amx() ? std::vector{&kAmx, &kAvx512Bf16} : std::vector{&kAvx512Bf16};
#endif
  return {};
}

}  // namespace

std::vector<const Bf16Unit*> bf16_units() {
  std::vector<const Bf16Unit*> units = real_units();
  const char* wanted = std::getenv("PRAGMANET_BF16");
  if (wanted == nullptr || *wanted == '\0') return units;
  units.insert(units.end(), {&kEmulatedAmx, &kEmulatedAvx512Bf16});
  std::vector<std::string> names;
  for (const Bf16Unit* unit : units) {
    if (lower_case(wanted) == unit->name) return {unit};
    names.emplace_back(unit->name);
  }
  throw Error("PRAGMANET_BF16 is '{}', but this processor runs only: {}", wanted, listed(names));
}

}  // namespace pragmanet::cpu
