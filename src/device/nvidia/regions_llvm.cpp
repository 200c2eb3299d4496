// All that PragmaNet knows of the private interface between Clang and LLVM's OpenMP runtime, from LLVM 15 on.
// The kernels' libraries are linked with --wrap for two of its functions.
#include <elf.h>

#include <atomic>
#include <cstring>
#include <list>
#include <unordered_map>
#include <vector>

#include "device/nvidia/regions.hpp"

namespace pragmanet::nvidia {
namespace {

struct Image {
  const char *begin, *end;
  const void *first_entry, *end_of_entries;
};

struct Library {
  std::int32_t image_count;
  const Image* images;
  const char *const *first_entry, *const *end_of_entries;
};

/// The start of it, which is the same in every version.
struct Arguments {
  std::uint32_t version, count;
  const std::uint64_t* values;
  const void *pointers, *sizes;
  const std::int64_t* kinds;
  const void *names, *mappers;
  std::uint64_t iterations;
};

constexpr std::uint32_t kFirstToListEnvironment = 4, kNewestKnown = 5;
constexpr std::int64_t kPassedByValue = 0x120;

struct Kernel {
  const char* name;
  const std::vector<const void*>* images;
};

/// By the address that stands for a region. It is filled while the libraries load, and never destroyed.
std::unordered_map<const void*, Kernel>& kernels() {
  static auto& all = *new std::unordered_map<const void*, Kernel>;
  return all;
}

std::atomic<Catcher> catcher = nullptr;

void note_kernels(const Library& library) {
  static auto& all_images = *new std::list<std::vector<const void*>>;
  std::vector<const void*>& images = all_images.emplace_back();
  for (const Image& image : std::span(library.images, library.image_count)) {
    // Some versions put a header of their own in front.
    if (const void* cubin = memmem(image.begin, image.end - image.begin, ELFMAG, SELFMAG))
      images.push_back(cubin);
  }
  // An entry is an address, a name and two more words. Since LLVM 20 it has a zero, and its version and kind,
  // before those, and a word more after them.
  constexpr std::uint32_t kFirstVersionForOpenMp = 0x10001;
  for (const char* const* entry = library.first_entry; entry < library.end_of_entries;) {
    const bool longer = !entry[0] && static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(entry[1])) ==
                                         kFirstVersionForOpenMp;
    kernels()[entry[longer ? 2 : 0]] = {entry[longer ? 3 : 1], &images};
    entry += longer ? 7 : 4;
  }
}

bool is_caught(std::int64_t device, int teams, int threads, const void* address, const Arguments& arguments) {
  const Catcher take = catcher;
  if (!take) return false;
  const auto kernel = kernels().find(address);
  bool plain = kernel != kernels().end() && arguments.version <= kNewestKnown;
  for (std::uint32_t i = 0; plain && i < arguments.count; ++i)
    plain = (arguments.kinds[i] & kPassedByValue) == kPassedByValue;
  if (!plain) return take({});
  return take({kernel->second.name,
               *kernel->second.images,
               device,
               teams,
               threads,
               arguments.iterations,
               {arguments.values, arguments.count},
               arguments.version >= kFirstToListEnvironment});
}

}  // namespace

bool catch_regions(Catcher take) {
  catcher = take;
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names.
extern "C" {

void __real___tgt_register_lib(void* library);
int __real___tgt_target_kernel(void* source, std::int64_t device, int teams, int threads, void* address,
                               void* arguments);

void __wrap___tgt_register_lib(void* library) {
  note_kernels(*static_cast<Library*>(library));
  __real___tgt_register_lib(library);
}

/// Anything but 0 would make the host run the region.
int __wrap___tgt_target_kernel(void* source, std::int64_t device, int teams, int threads, void* address,
                               void* arguments) {
  if (is_caught(device, teams, threads, address, *static_cast<Arguments*>(arguments))) return 0;
  return __real___tgt_target_kernel(source, device, teams, threads, address, arguments);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace pragmanet::nvidia
