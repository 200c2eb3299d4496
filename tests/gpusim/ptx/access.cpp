#include "ptx/access.hpp"

#include <optional>

#include "driver/memory.hpp"
#include "ptx/lanes.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

constexpr size_t kRegionsRemembered = 16;

Space space_of(uint64_t address) {
  const uint64_t tag = address >> kWindowShift;
  return tag >= uint64_t(Space::kShared) && tag <= uint64_t(Space::kParam) ? Space(tag) : Space::kGlobal;
}

bool holds(const Region& region, uint64_t address, uint32_t bytes) {
  return address - region.address < region.size && bytes <= region.size - (address - region.address);
}

std::optional<Region> global_region(Team& team, uint64_t address) {
  for (const Region& region : team.known_regions)
    if (holds(region, address, 1)) return region;
  const auto found = Memory::instance().find(address, 1);
  if (!found || (found->device >= 0 && found->device != team.launch().kernel.module->device()))
    return std::nullopt;
  if (team.known_regions.size() == kRegionsRemembered) team.known_regions.erase(team.known_regions.begin());
  const Space space = found->kind == Allocation::Kind::kConstant ? Space::kConst : Space::kGlobal;
  return team.known_regions.emplace_back(Region{space, found->address, found->size, found->data});
}

// The region that the address is in, or is probably meant to be in.
std::optional<Region> region_near(Warp& warp, uint64_t address) {
  const Launch& launch = warp.team->launch();
  switch (const Space space = space_of(address)) {
    case Space::kShared: {
      const SharedVariable* variable = launch.kernel.module->shared_near(address);
      if (!variable) return std::nullopt;
      const uint32_t size = variable->size ? variable->size : launch.dynamic_shared_bytes;
      std::byte* data = warp.team->shared.bytes_of(*variable, size);
      return data ? std::optional(Region{space, window(space) + variable->address, size, data})
                  : std::nullopt;
    }
    case Space::kLocal:
      return Region{space, window(space), warp.frame->stack_end(), warp.stack(0), warp.stack_stride()};
    case Space::kParam:
      return Region{space, window(space), launch.arguments.size(),
                    const_cast<std::byte*>(launch.arguments.data())};
    default: return global_region(*warp.team, address);
  }
}

bool permits(const Region& region, Access access) {
  if (access.writes && (region.space == Space::kConst || region.space == Space::kParam)) return false;
  return access.space == Space::kGeneric || window(access.space) == window(region.space);
}

std::string explain(Warp& warp, Access access, uint64_t address) {
  const Module& module = *warp.team->launch().kernel.module;
  const Space space = space_of(address);
  if (space == Space::kGlobal) return Memory::instance().explain(address, access.bytes, module.device());
  if (access.space != Space::kGeneric && access.space != space) return "not an address in global memory";
  const auto region = region_near(warp, address);
  if (!region) return "outside every shared variable, or beyond the shared memory that a team can have";
  if (holds(*region, address, access.bytes)) return "a kernel's argument";
  const std::string name = space == Space::kShared
                               ? "the shared variable `" + module.shared_near(address)->name + "`"
                           : space == Space::kLocal ? "the thread's stack"
                                                    : "the kernel's arguments";
  return format("an overrun at offset %ld of %s, of %lu bytes", address - region->address, name.c_str(),
                region->size);
}

std::string describe(Access access, uint64_t address) {
  return format("%s of %u bytes at %#lx", access.writes ? "write" : "read", access.bytes, address);
}

Region checked_region(Warp& warp, const Instruction& in, Access access, uint64_t address, int lane) {
  const auto region = region_near(warp, address);
  if (!region || !holds(*region, address, access.bytes) || !permits(*region, access))
    warp.fault(in, lane, describe(access, address) + ": " + explain(warp, access, address));
  return *region;
}

std::byte* place_in(const Region& region, uint64_t address, int lane) {
  return region.data + (address - region.address) + size_t{region.lane_stride} * lane;
}

}  // namespace

std::byte* locate(Warp& warp, const Instruction& in, Access access, uint64_t address, int lane) {
  return place_in(checked_region(warp, in, access, address, lane), address, lane);
}

void locate(Warp& warp, const Instruction& in, Access access, Operand base, int64_t offset, Mask lanes,
            Places& places) {
  const uint64_t* bases = warp.row<uint64_t>(base);
  const uint64_t high = window(access.space), kept = high ? UINT32_MAX : UINT64_MAX,
                 low_bits = access.bytes - 1;

  // Usually all lanes are in the first lane's region, which one pass without branches confirms.
  const int first = *Lanes(lanes);
  const Region region = checked_region(warp, in, access, ((bases[first] + offset) & kept) | high, first);
  const uint64_t start = region.address, last = region.size - access.bytes,
                 data = reinterpret_cast<uint64_t>(region.data);
  uint64_t elsewhere = 0;
#pragma GCC ivdep
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t address = ((bases[lane] + offset) & kept) | high, distance = address - start;
    const uint64_t bad = (distance | (last - distance)) >> 63 | (address & low_bits);
    elsewhere |= -uint64_t{bad != 0} & kLaneBit<uint64_t>[lane];
    places.address[lane] = address;
    reinterpret_cast<uint64_t*>(places.at)[lane] = data + distance;
  }
  if (region.lane_stride)
    for (int lane = 0; lane < kWarpSize; ++lane) places.at[lane] += size_t{region.lane_stride} * lane;

  const Mask others = elsewhere & lanes;
  places.shared = region.space == Space::kShared ? lanes & ~others : 0;
  places.global = region.space == Space::kGlobal ? lanes & ~others : 0;
  for (int lane : Lanes(others)) {
    const uint64_t address = places.address[lane];
    const Region own = checked_region(warp, in, access, address, lane);
    if (address & low_bits) warp.fault(in, lane, "misaligned " + describe(access, address));
    places.at[lane] = place_in(own, address, lane);
    places.shared |= Mask{own.space == Space::kShared} << lane;
    places.global |= Mask{own.space == Space::kGlobal} << lane;
  }

  if (!is_counting()) return;
  if (places.global) warp.team->counts.add_global(places.address, places.global, access.bytes, access.writes);
  if (places.shared) warp.team->counts.add_shared(places.address, places.shared, access.bytes);
}

}  // namespace gpusim
