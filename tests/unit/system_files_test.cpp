// A container's CPU quota and memory, and the sizes of caches, read from a made-up /proc and /sys.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "core/fail.hpp"
#include "cpu/caches.hpp"
#include "cpu/executor/quota.hpp"

namespace matloom::cpu {
namespace {

using Files = std::map<std::string, std::string>;

/// What `read` makes of a root folder that holds these files.
template <class Read>
auto read_from(const Files& files, Read read) {
  namespace fs = std::filesystem;
  const fs::path root = testing::TempDir() + "matloom-root-" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const auto result = read(root);
  fs::remove_all(root);
  return result;
}

/// `files` are under /sys/fs/cgroup.
Files in_groups(const std::string& groups, const Files& files) {
  Files all{{"proc/self/cgroup", groups}};
  for (const auto& [name, text] : files) all["sys/fs/cgroup/" + name] = text;
  return all;
}

std::optional<int> quota_with(const std::string& groups, const Files& files) {
  return read_from(in_groups(groups, files), cpu_quota);
}

/// Each CPU's L2 cache follows `first_level` others, and one of the third level follows it.
std::optional<Index> l2_cache_with(const std::vector<std::string>& sizes, int first_level = 2) {
  Files files{{"sys/devices/system/cpu/online", "0-99"}};
  for (std::size_t cpu = 0; cpu < sizes.size(); ++cpu) {
    for (int index = 0; index < first_level + 2; ++index) {
      const int level = std::max(1, index - first_level + 2);
      const std::string folder = text("sys/devices/system/cpu/cpu", cpu, "/cache/index", index);
      files[folder + "/level"] = text(level);
      files[folder + "/size"] = level == 2 ? sizes[cpu] : "48K";
    }
  }
  return read_from(files, smallest_l2_cache);
}

TEST(Caches, TheSmallestCountsWhicheverCoreHasIt) {
  EXPECT_EQ(l2_cache_with({"1280K", "2048K", "2048K"}), 1280 << 10);
  EXPECT_EQ(l2_cache_with({"2048K", "1280K", "2048K"}), 1280 << 10);
  EXPECT_EQ(l2_cache_with({"2048K", "2048K", "512K"}, 1), 512 << 10);
}

TEST(Caches, MayBeUnlisted) {
  EXPECT_EQ(l2_cache_with({"", "1024K"}), 1024 << 10);
  EXPECT_EQ(l2_cache_with({}), std::nullopt);
  EXPECT_EQ(read_from({}, smallest_l2_cache), std::nullopt);
}

TEST(MemoryLimit, IsTheLeastOfTheGroupsAndTheMachine) {
  const auto limit_with = [](const std::string& groups, const Files& files) {
    return read_from(in_groups(groups, files), memory_limit);
  };
  EXPECT_EQ(limit_with("0::/a/b", {{"a/memory.max", "5000"}, {"a/b/memory.max", "max"}}), 5000);
  EXPECT_EQ(limit_with("3:memory:/", {{"memory/memory.limit_in_bytes", "7000"}}), 7000);
  const Index machine = limit_with("", {});
  EXPECT_GT(machine, 1 << 20);
  EXPECT_EQ(limit_with("3:memory:/", {{"memory/memory.limit_in_bytes", "9223372036854771712"}}),
            machine);
}

TEST(Quota, IsRoundedUp) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "1000 100000"}}), 1);
}

TEST(Quota, MayBeAbsent) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_with("0::/a", {}), std::nullopt);
  EXPECT_EQ(quota_with("", {{"cpu.max", "200000 100000"}}), std::nullopt);
  EXPECT_EQ(
      quota_with("2:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      std::nullopt);
}

TEST(Quota, TheTightestAncestorCounts) {
  EXPECT_EQ(quota_with("0::/pods/a:b/c", {{"pods/cpu.max", "900 100"},
                                          {"pods/a:b/cpu.max", "400 100"},
                                          {"pods/a:b/c/cpu.max", "max 100"},
                                          {"pods/other/cpu.max", "100 100"}}),
            4);
}

TEST(Quota, Version1InAContainerThatSeesTheHostsPath) {
  EXPECT_EQ(quota_with("5:cpuset:/small\n4:cpuacct,cpu:/docker/1f\n0::/",
                       {{"cpu/cpu.cfs_quota_us", "300000"},
                        {"cpu/cpu.cfs_period_us", "100000"},
                        {"cpu/small/cpu.cfs_quota_us", "1"},
                        {"cpu/small/cpu.cfs_period_us", "1"}}),
            3);
}

}  // namespace
}  // namespace matloom::cpu
