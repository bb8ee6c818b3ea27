// The size of the L2 cache that the planners work with.
#pragma once

#include <optional>
#include <string>

#include "core/integers.hpp"

namespace matloom::cpu {

/// The smallest that Linux lists for any CPU of the machine, in bytes. The size decides the order
/// of sums, so where cores differ it may not depend on which one asks, or on which the process may
/// use. `root` comes before the path `/sys`.
std::optional<Index> smallest_l2_cache(const std::string& root = "");

}  // namespace matloom::cpu
