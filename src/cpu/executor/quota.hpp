// The share of the CPUs and the memory that a container may use.
#pragma once

#include <optional>
#include <string>

#include "core/integers.hpp"

namespace matloom::cpu {

/// The tightest quota among this process's control group and those above it, rounded up to whole
/// CPUs. `root` comes before the paths `/proc` and `/sys`.
std::optional<int> cpu_quota(const std::string& root = "");

/// The same in bytes of memory, or the machine's if that is less.
Index memory_limit(const std::string& root = "");

}  // namespace matloom::cpu
