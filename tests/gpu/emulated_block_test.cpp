// The emulated platform is only worth its time if a kernel's mistakes show on it.
#include <gtest/gtest.h>

#include <array>

#include "platforms/emulated/block.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu::emulated {
namespace {

constexpr unsigned threads = 64;

void run(const std::function<void()>& body, unsigned block = 0) {
  run_block({.lanes = 16, .threads = threads, .id = block, .grid = 2, .shared = nullptr}, body);
}

/// Each thread writes a number, and then reads that of the thread `distance` away.
int count_stale_reads(int distance, bool has_barrier) {
  int stale = 0;
  for (const unsigned block : {0, 1}) {
    std::array<bool, threads> written{};
    run(
        [&] {
          const int other = static_cast<int>(running.thread) + distance;
          written[running.thread] = true;
          if (has_barrier) meet(0, threads, false);
          if (other >= 0 && other < int{threads} && !written[other]) ++stale;
        },
        block);
  }
  return stale;
}

TEST(EmulatedBlock, AMissingBarrierShowsInEitherDirection) {
  for (const int distance : {-20, -1, 1, 20}) {
    EXPECT_EQ(count_stale_reads(distance, true), 0);
    EXPECT_GT(count_stale_reads(distance, false), 0);
  }
}

TEST(EmulatedBlock, ACopyArrivesOnlyWhenItsGroupIsWaitedFor) {
  run([] {
    const int from[] = {7, 8};
    std::array to{0, 0};
    for (const int i : {0, 1}) {
      start_copy(&to[i], &from[i], sizeof(int), sizeof(int));
      close_copy_group();
    }
    EXPECT_EQ(to, (std::array{-1, -1}));
    deliver_copy_groups(1);
    EXPECT_EQ(to, (std::array{7, -1}));
    deliver_copy_groups(0);
    EXPECT_EQ(to, (std::array{7, 8}));
  });
}

TEST(EmulatedBlock, EveryThreadLearnsEachVote) {
  run([] {
    EXPECT_TRUE(meet(0, threads, running.thread == 40));
    EXPECT_FALSE(meet(0, threads, false));
  });
}

TEST(EmulatedBlock, BrokenRulesAreErrorsAndTheNextBlockRuns) {
  const auto fails = [](const std::function<void()>& body, const char* cause) {
    return test::is_refused([&] { run(body); }, {cause}, Error::Kind::runtime);
  };
  EXPECT_TRUE(fails(
      [] {
        if (running.thread != 5) meet(0, threads, false);
      },
      "never come"));
  EXPECT_TRUE(fails(
      [] {
        if (running.thread % 2 == 0) meet_lanes(nullptr);
      },
      "never come"));
  alignas(8) char bytes[16];
  EXPECT_TRUE(fails([&] { start_copy(bytes, bytes + 9, 4, 4); }, "not aligned"));
  EXPECT_EQ(count_stale_reads(1, true), 0);
}

}  // namespace
}  // namespace matloom::gpu::emulated
