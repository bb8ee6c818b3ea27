#include "cpu/caches.hpp"

#include <filesystem>
#include <fstream>

namespace matloom::cpu {
namespace {

/// In KiB, or 0. A CPU lists its caches by rising level, most often with the L2 cache third.
Index l2_cache_of(const std::filesystem::path& cpu) {
  for (const char* index : {"index2", "index1", "index3"}) {
    Index level = 0, size = 0;
    std::ifstream(cpu / "cache" / index / "level") >> level;
    if (level == 2 && std::ifstream(cpu / "cache" / index / "size") >> size) return size;
  }
  return 0;
}

}  // namespace

std::optional<Index> smallest_l2_cache(const std::string& root) {
  std::optional<Index> least;
  std::error_code absent;
  for (const auto& cpu :
       std::filesystem::directory_iterator(root + "/sys/devices/system/cpu", absent)) {
    const Index bytes = l2_cache_of(cpu) << 10;
    if (bytes > 0 && (!least || bytes < least)) least = bytes;
  }
  return least;
}

}  // namespace matloom::cpu
