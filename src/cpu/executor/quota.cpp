#include "cpu/executor/quota.hpp"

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

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see the host's path here, though its own group is mounted at the top.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      const std::optional<int> quota = quota_in(mount + path, version_2);
      if (quota && (!least || quota < least)) least = quota;
    }
  }
  return least;
}

}  // namespace matloom::cpu
