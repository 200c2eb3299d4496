// What Linux says of the host.
#pragma once

#include <string>
#include <string_view>

namespace pragmanet {

std::string processor_name();

/// Throws, with both sizes, unless `bytes` more fit in the host's memory and in this process's limits.
/// The count is a double so that a product of absurd sizes cannot wrap round.
void require_host_memory(double bytes, std::string_view purpose);

}  // namespace pragmanet
