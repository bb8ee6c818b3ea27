// A container's CPU quota, read from a made-up /proc and /sys.
#include "cpu/quota.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace matloom::cpu {
namespace {

/// `files` are under /sys/fs/cgroup.
std::optional<int> quota_with(const std::string& groups,
                              const std::map<std::string, std::string>& files) {
  namespace fs = std::filesystem;
  const fs::path root = testing::TempDir() + "matloom-quota-" + std::to_string(getpid());
  const auto write = [&](const fs::path& name, const std::string& text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  };
  write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  const std::optional<int> quota = cpu_quota(root);
  fs::remove_all(root);
  return quota;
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
