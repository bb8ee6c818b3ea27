#include "cpu/executor/quota.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/integers.hpp"
#include "cpu/executor.hpp"

namespace matloom::cpu {
namespace {

/// Where there is no limit, version 2 says "max" and version 1 says -1.
std::optional<int> quota_in(const std::string& folder, bool version_2) {
  Index time = 0, period = 0;
  if (version_2) {
    std::ifstream(folder + "/cpu.max") >> time >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> time;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (time <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<Index>(ceil_div(time, period), max_threads));
}

std::optional<Index> memory_in(const std::string& folder, bool version_2) {
  Index bytes = 0;
  std::ifstream(folder + (version_2 ? "/memory.max" : "/memory.limit_in_bytes")) >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

template <class Limit>
std::optional<Limit> tightest(const std::string& root, const std::string& controller,
                              std::optional<Limit> (*limit_in)(const std::string&, bool)) {
  std::optional<Limit> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = root + "/sys/fs/cgroup" + (version_2 ? "" : "/" + controller);
    // A container may see the host's path here, though its own group is mounted at the top.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      const std::optional<Limit> limit = limit_in(mount + path, version_2);
      if (limit && (!least || limit < least)) least = limit;
    }
  }
  return least;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) { return tightest(root, "cpu", quota_in); }

Index memory_limit(const std::string& root) {
  const Index physical = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(physical, tightest(root, "memory", memory_in).value_or(physical));
}

}  // namespace matloom::cpu
