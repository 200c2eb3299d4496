// What Linux says of the host.
#pragma once

#include <string>
#include <string_view>

#include "core/files.hpp"
#include "core/index.hpp"

namespace pragmanet {

std::string processor_name();

/// Hardware threads that this process may use.
int usable_processors();
int installed_processors();

/// Which processors this thread may run on, as text.
std::string processor_mask();

int socket_count();
Index largest_cache_bytes();
double installed_memory_bytes();

/// The tightest limit, in bytes, of the control groups listed in `memberships` and those above them, as Slurm
/// and Docker set them. It is infinite where there is none.
double control_group_memory(const Path& memberships, const Path& mount);

/// What this process could still take, within the host's memory and its own limits.
double available_host_memory();

/// Throws, with both sizes, unless `bytes` more fit in the host's memory and in this process's limits.
/// The count is a double so that a product of absurd sizes cannot wrap round.
void require_host_memory(double bytes, std::string_view purpose);

/// Whether the variable is `usual`, or is empty or unset. Any value but the two is refused.
bool is_first_choice(const char* variable, const std::string& usual, const std::string& other);

}  // namespace pragmanet
