// Queues and events through the public API. A `Stall` holds a queue up for as long as a test likes,
// so nothing here depends on timing.
#include <gtest/gtest.h>

#include <cfenv>
#include <thread>
#include <vector>

#include "matloom/matloom.hpp"
#include "support/refusal.hpp"
#include "support/stall.hpp"

namespace matloom::test {
namespace {

using Numbers = std::vector<double>;

const Device cpu = Device::cpu();

/// A 1 x 1 matrix.
View<double> cell(double& x) { return {&x, {1, 1}}; }

/// Submits a product that fails when it runs.
Event submit_bad_index(Queue& queue, double& result, const std::vector<Event>& depends = {}) {
  static const int row = 0;
  static const int col = 77;
  static double one = 1;
  return queue.matmul(CooView{1, 1, 1, &row, &col, &one}, cell(one), cell(result), {}, depends);
}

template <class Waitable>
testing::AssertionResult reports_bad_index(Waitable&& x) {
  return is_refused([&] { x.wait(); }, {"77"});
}

TEST(Queue, RunsInOrderWhileTheCallerGoesOn) {
  double x = 1;
  double two = 2;
  Queue queue{cpu};
  const Stall stall(queue);
  const Event doubled = queue.matmul(cell(x), cell(two), cell(x));
  const Event squared = queue.matmul(cell(x), cell(x), cell(x), {.beta = 1});
  EXPECT_FALSE(stall.event.done() || doubled.done() || squared.done());
  x = 3;  // nothing has read it yet
  Stall::release();
  squared.wait();
  EXPECT_TRUE(stall.event.done() && doubled.done() && squared.done());
  EXPECT_EQ(x, 42);
}

TEST(Queue, WaitsForEventsOfOtherQueues) {
  double x = 2;
  double y = 0;
  double z = 0;
  Queue first{cpu};
  Queue second{cpu};
  const Stall stall(first);
  const Event earlier = first.matmul(cell(x), cell(x), cell(y));
  second.matmul(cell(x), cell(x), cell(z)).wait();  // queues do not hold each other up
  const Event later = second.matmul(cell(y), cell(z), cell(z), {}, {Event{}, earlier});
  EXPECT_FALSE(later.done());
  Stall::release();
  second.wait();
  EXPECT_TRUE(earlier.done() && later.done());
  EXPECT_EQ(z, 16);
}

TEST(Queue, TakesOptionsAndCopiesItsViews) {
  const Numbers a{1.5, 2, 3, 4, 5, 6};
  Numbers c{1, -1, 1, 1};
  Queue queue{cpu};
  const Stall stall(queue);
  {
    View x{a.data(), {2, 3}};
    Options options{.alpha = 2, .beta = 10, .triangle = Triangle::lower, .batch_invariant = true};
    queue.matmul(x, transposed(x), View{c.data(), {2, 2}}, options);
    x.data = nullptr;
    options = {};
  }
  Stall::release();
  queue.wait();
  EXPECT_EQ(c, (Numbers{40.5, -1, 78, 164}));
}

TEST(Queue, MultipliesSparseMatricesOnEitherSide) {
  const std::vector rows{0, 1};
  const std::vector cols{2, 0};
  const Numbers values{2, -1};
  const Numbers x{1, 2, 3};
  const CooView coo{2, 3, 2, rows.data(), cols.data(), values.data()};
  Numbers c(10);
  Queue queue{cpu};
  const Stall stall(queue);
  queue.matmul(coo, View{x.data(), {3}}, View{c.data(), {2}});
  queue.matmul(View{x.data(), {2}}, coo, View{&c[2], {3}});
  // Only the queue keeps these alive. The next takes the memory of one that was freed.
  queue.matmul(SparseMatrix{coo}, View{x.data(), {3}}, View{&c[5], {2}});
  queue.matmul(View{x.data(), {2}}, conjugated(SparseMatrix{coo}), View{&c[7], {3}});
  const SparseMatrix other{CooView{2, 3, 2, rows.data(), cols.data(), x.data()}};
  Stall::release();
  queue.wait();
  EXPECT_EQ(c, (Numbers{6, -1, -2, 0, 2, 6, -1, -2, 0, 2}));
}

TEST(Queue, RefusesAtSubmissionAndGoesOn) {
  double x = 3;
  const int index = 0;
  const View<double> on_gpu{&x, {1, 1}, {1, 1}, Device::cuda(0)};
  const CooView sparse{1, 2, 1, &index, &index, &x};
  Queue queue{cpu};
  EXPECT_TRUE(is_refused([&] { queue.matmul(View{&x, {1, 0}}, cell(x), cell(x)); }, {"columns"}));
  EXPECT_TRUE(is_refused([&] { queue.matmul(sparse, cell(x), cell(x)); }, {"columns"}));
  EXPECT_TRUE(is_refused([&] { queue.matmul(on_gpu, on_gpu, on_gpu); }, {"cuda:0", "queue"}));
  EXPECT_TRUE(is_refused([&] { queue.matmul(on_gpu, cell(x), cell(x)); }, {"A on cuda:0"}));
  EXPECT_TRUE(
      is_refused([&] { queue.matmul(cell(x), cell(x), cell(x), {.stream = &x}); }, {"stream"}));
  const Options vendor{.backend = Options::Backend::vendor};
  EXPECT_THROW(queue.matmul(CooView{1, 1, 1, &index, &index, &x}, cell(x), cell(x), vendor), Error);
  queue.matmul(cell(x), cell(x), cell(x)).wait();
  EXPECT_EQ(x, 9);
}

TEST(Queue, NeedsADeviceThatExists) {
  EXPECT_EQ(Queue{cpu}.device(), cpu);
  EXPECT_THROW(Queue{Device::cuda(999)}, Error);
  EXPECT_TRUE(is_refused([] { Queue(cpu, nullptr); }, {"CPU", "stream"}));
}

TEST(Queue, AFailureStopsWhatWasSubmittedBeforeItsReport) {
  double x = 3;
  Queue queue{cpu};
  const Event bad = submit_bad_index(queue, x);
  while (!bad.done()) std::this_thread::yield();
  const Event behind = queue.matmul(cell(x), cell(x), cell(x));
  EXPECT_TRUE(reports_bad_index(bad));
  const Event fresh = queue.matmul(cell(x), cell(x), cell(x), {.alpha = 2});
  fresh.wait();
  EXPECT_EQ(x, 18);
  EXPECT_TRUE(reports_bad_index(bad));
  EXPECT_TRUE(reports_bad_index(behind));
}

TEST(Queue, WaitReportsAnErrorOnce) {
  double x = 3;
  Queue queue{cpu};
  queue.wait();
  submit_bad_index(queue, x);
  queue.matmul(cell(x), cell(x), cell(x));
  EXPECT_TRUE(reports_bad_index(queue));
  EXPECT_NO_THROW(queue.wait());
  EXPECT_TRUE(reports_bad_index(submit_bad_index(queue, x)));
  EXPECT_NO_THROW(queue.wait());
  EXPECT_EQ(x, 3);
}

TEST(Queue, AFailureCrossesQueuesEvenAfterItsReport) {
  double x = 3;
  Queue first{cpu};
  Queue second{cpu};
  const Event bad = submit_bad_index(first, x);
  EXPECT_TRUE(reports_bad_index(first));
  const Event dependent = second.matmul(cell(x), cell(x), cell(x), {}, {bad});
  second.matmul(cell(x), cell(x), cell(x));
  EXPECT_TRUE(reports_bad_index(second));
  EXPECT_TRUE(reports_bad_index(dependent));
  EXPECT_EQ(x, 3);
}

TEST(Queue, ALackOfMemoryReachesWait) {
  // C overlaps A, whose copy would take 2^56 bytes. Nothing is read before that is allocated.
  double x = 3;
  const View<double> huge{&x, {std::int64_t{1} << 53, 1}};
  Queue queue{cpu};
  const Event event = queue.matmul(huge, cell(x), huge);
  EXPECT_TRUE(is_refused([&] { event.wait(); }, {"allocate"}, Error::Kind::memory));
}

TEST(Queue, DestructionFinishesPendingWork) {
  double x = 0;
  double one = 1;
  Event last;
  {
    Queue queue{cpu};
    const Stall stall(queue);
    for (int i = 0; i < 1000; ++i) last = queue.matmul(cell(one), cell(one), cell(x), {.beta = 1});
    EXPECT_FALSE(last.done());
  }
  EXPECT_TRUE(last.done());
  EXPECT_EQ(x, 1000);
}

TEST(Queue, DestructionThrowsOnlyAnErrorThatWouldBeLost) {
  double x = 3;
  const auto in_scope = [](auto use) {
    Queue queue{cpu};
    return use(queue);
  };
  EXPECT_TRUE(is_refused([&] { in_scope([&](Queue& q) { submit_bad_index(q, x); }); }, {"77"}));
  EXPECT_TRUE(reports_bad_index(in_scope([&](Queue& q) { return submit_bad_index(q, x); })));
  EXPECT_THROW(in_scope([&](Queue& q) {
                 submit_bad_index(q, x);
                 throw std::logic_error("on its way");
               }),
               std::logic_error);
  EXPECT_NO_THROW(in_scope([&](Queue& q) {
    Queue other{cpu};
    other.matmul(cell(x), cell(x), cell(x), {}, {submit_bad_index(q, x)});
    EXPECT_TRUE(reports_bad_index(other));
  }));
}

TEST(Queue, MovesWithItsPendingWork) {
  double x = 2;
  double y = 3;
  Queue source{cpu};
  Queue target{cpu};
  const Stall stall(source);
  source.matmul(cell(x), cell(x), cell(x));
  const Event replaced = target.matmul(cell(y), cell(y), cell(y));
  target = Queue(std::move(source));
  EXPECT_TRUE(replaced.done());
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  EXPECT_TRUE(is_refused([&] { source.wait(); }, {"moved"}));
  EXPECT_FALSE(target.matmul(cell(x), cell(y), cell(x)).done());
  Stall::release();
  target.wait();
  EXPECT_EQ(x, 36);
}

TEST(Queue, SeveralThreadsShareQueuesAndEvents) {
  double one = 1;
  double count = 0;
  Numbers seen(4);
  Queue shared{cpu};
  std::vector<std::jthread> threads;
  for (double& mine : seen) {
    threads.emplace_back([&] {
      Queue own{cpu};
      for (int i = 0; i < 200; ++i) {
        shared.matmul(cell(one), cell(one), cell(count), {.beta = 1});
        const Event added = shared.matmul(cell(one), cell(one), cell(mine), {.beta = 1});
        own.matmul(cell(one), cell(one), cell(mine), {.beta = 1}, {added}).wait();
        if (i % 50 == 0) shared.wait();
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, 800);
  EXPECT_EQ(seen, Numbers(4, 400));
}

TEST(Queue, EachProductHasTheRoundingModeOfItsSubmission) {
  const Numbers a{1, 0x1p-80};
  const Numbers b{1, 1};
  Numbers sums(3);
  Queue queue{cpu};
  for (int i = 0; const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    queue.matmul(View{a.data(), {2}}, View{b.data(), {2}}, View{&sums[i++], {}});
  }
  queue.wait();
  EXPECT_EQ(sums, (Numbers{1, 1 + 0x1p-52, 1}));
}

}  // namespace
}  // namespace matloom::test
