// A GPU's job queue, on the emulated platform.
#include <gtest/gtest.h>

#include <vector>

#include "emulator.hpp"
#include "runtime/queue_gpu.hpp"
#include "runtime/queue_host.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu {
namespace {

TEST(GpuJobQueue, JobsFollowTheirDependenciesAcrossPlatforms) {
  const auto host = detail::make_host_job_queue();
  const auto first = detail::make_gpu_job_queue(next_platform(), {}, {});
  const auto second = detail::make_gpu_job_queue(next_platform(), {}, {});
  std::vector<int> order;
  detail::Completions last;
  for (int i = 0; i < 9; ++i) {
    detail::JobQueue& queue = i % 3 == 0 ? *host : i % 3 == 1 ? *first : *second;
    last = {queue.submit({[&order, i] { order.push_back(i); }, last, nullptr})};
  }
  last.front()->wait();
  EXPECT_EQ(order, (std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST(GpuJobQueue, AFailureStopsTheJobsBehindIt) {
  const auto queue = detail::make_gpu_job_queue(next_platform(), {}, {});
  bool ran = false;
  queue->submit({[] { throw Error(Error::Kind::value, "the first job"); }, {}, nullptr});
  const auto behind = queue->submit({[&] { ran = true; }, {}, nullptr});
  EXPECT_TRUE(test::is_refused([&] { behind->wait(); }, {"the first job"}));
  EXPECT_FALSE(ran);
}

}  // namespace
}  // namespace matloom::gpu
