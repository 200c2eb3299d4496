#include "backend/tuned/cpu/tiles.hpp"

#ifdef __aarch64__
#include <sys/prctl.h>
#endif

#include <cstdlib>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet::cpu {

extern const Tiles kAvx512Tiles;
extern const Tiles kAvx2Tiles;
extern const Tiles kSve256Tiles;
extern const Tiles kNeonTiles;
extern const Tiles kPortableTiles;

std::vector<const Tiles*> runnable_tiles() {
  std::vector<const Tiles*> tiles;
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f")) tiles.push_back(&kAvx512Tiles);
  if (avx2) tiles.push_back(&kAvx2Tiles);
#elif defined(__aarch64__)
  if (const int sve = prctl(PR_SVE_GET_VL); sve > 0 && (sve & PR_SVE_VL_LEN_MASK) == 256 / 8)
    tiles.push_back(&kSve256Tiles);
  tiles.push_back(&kNeonTiles);
#endif
  tiles.push_back(&kPortableTiles);
  return tiles;
}

const Tiles& chosen_tiles() {
  const char* wanted = std::getenv("PRAGMANET_ISA");
  std::vector<std::string> names;
  for (const Tiles* tiles : runnable_tiles()) {
    if (wanted == nullptr || *wanted == '\0' || lower_case(wanted) == tiles->name) return *tiles;
    names.emplace_back(tiles->name);
  }
  throw Error("PRAGMANET_ISA is '{}', but this processor runs only: {}", wanted, listed(names));
}

}  // namespace pragmanet::cpu
