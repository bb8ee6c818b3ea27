// <matloom/sycl.hpp> as its users call it. CTest runs this on the CPU's kernels and on the GPU's.
#include <cstdlib>
#include <thread>

#include "fixture.hpp"

namespace matloom::test {
namespace {

using sycl::usm::alloc;

TEST_P(OnQueue, TheManualsSnippet) {
  sycl::queue& queue = this->queue();
  const std::int64_t batch = 3, m = 4, n = 5, k = 6;
  const float* const a_ptr = filled({batch, m, k}, 1.F).data;
  const float* const b_ptr = filled({k, n}, 2.F).data;
  const View result = filled({batch, m, n}, 0.F);
  float* const c_ptr = result.data;
  const sycl::event ready;
#include "sycl_0.inc"
  EXPECT_TRUE(all_are(result, 24));
}

TEST_P(OnQueue, TakesEveryKindOfUsm) {
  for (const alloc kind : {alloc::device, alloc::shared, alloc::host}) {
    const View c = filled({9, 9}, 1.F, kind);
    const View a = filled({9, 7}, 2.F, kind);
    matmul(queue(), a, transposed(a), c, {.beta = 1}).wait();
    EXPECT_TRUE(all_are(c, 29));
  }
}

TEST_P(OnQueue, ReturnsAtOnceAndFollowsItsEvents) {
  const View a = filled({40, 30}, 0.F), b = filled({30, 20}, 1.F), c = filled({40, 20}, -1.F);
  const View d = filled({40, 30}, -1.F);
  Gate gate(queue(), [&] { std::fill_n(a.data, 40 * 30, 2.F); });
  const sycl::event first = matmul(queue(), a, b, c, {}, {gate.event});
  sycl::event second = matmul(queue(), c, transposed(b), d, {}, {first});
  EXPECT_FALSE(is_complete(first));
  EXPECT_EQ(c.data[0], -1);
  gate.open();
  second.wait();
  EXPECT_TRUE(all_are(d, 60 * 20));
}

TEST_P(OnQueue, AnEmptyProductStillFollowsItsEvents) {
  const View a = filled({1, 3}, 1.F), b = filled({3, 2}, 1.F), c = filled({1, 2}, 1.F);
  Gate gate(queue());
  sycl::event done = matmul(queue(), View{a.data, {0, 3}, {3, 1}, a.device}, b,
                            View{c.data, {0, 2}, {2, 1}, a.device}, {}, {gate.event});
  EXPECT_FALSE(is_complete(done));
  gate.open();
  done.wait();
}

TEST_P(OnQueue, LeavesTheRestOfAnUnorderedQueueAlone) {
  if (GetParam()) GTEST_SKIP() << "the queue is in order";
  const View a = filled({8, 8}, 1.F), c = filled({8, 8}, 0.F), other = filled({8}, 0.F);
  Gate gate(queue());
  matmul(queue(), a, a, c, {}, {gate.event});
  queue().fill(other.data, 5.F, 8).wait();
  gate.open();
  queue().wait();
  EXPECT_TRUE(all_are(other, 5));
  EXPECT_TRUE(all_are(c, 8));
}

TEST_P(OnQueue, AsAStreamItsProductsFollowAllEarlierWork) {
  const View a = filled({8, 8}, 0.F), c = filled({8, 8}, 0.F);
  Gate gate(queue(), [&] { std::fill_n(a.data, 64, 1.F); });
  matmul(a, a, c, {.stream = &queue()});
  plan(c, a, c, {.stream = &queue()}).run(c, a, c);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // time for a wrong order to show
  gate.open();
  queue().wait();
  EXPECT_TRUE(all_are(c, 64));
}

// After a barrier with a list of events, the runtime's barriers forget the earlier host tasks.
TEST_P(OnQueue, AsAStreamItsProductsFollowOursAcrossACallersBarrier) {
  const View a = filled({8, 8}, 1.F), b = filled({8, 8}, 0.F), c = filled({8, 8}, 0.F);
  sycl::event ended = matmul(queue(), a, a, c);
  ended.wait();
  sycl::queue other = make_queue(queue().get_context());
  Gate gate(other);
  matmul(queue(), a, a, b, {}, {gate.event});
  queue().ext_oneapi_submit_barrier({ended});
  matmul(b, a, c, {.stream = &queue()});
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // time for a wrong order to show
  gate.open();
  queue().wait();
  EXPECT_TRUE(all_are(c, 64));
}

TEST_P(OnQueue, ALongChainReusesItsWorkspace) {
  const View half = filled({16, 16}, 1.F / 16), x = filled({16, 16}, 1.F),
             one = filled({16, 16}, 0.F);
  for (int i = 0; i < 16; ++i) one.data[i * 17] = 1;
  sycl::event last;
  // C is an input, which must first be copied.
  for (int i = 0; i < 100; ++i)
    last = matmul(queue(), x, half, x, {.alpha = 2, .beta = -1}, {last});
  matmul(queue(), x, one, x, {.alpha = 3}, {last}).wait();
  EXPECT_TRUE(all_are(x, 3));
}

TEST_P(OnQueue, ReadsScalarsOnTheDeviceWhenItRuns) {
  const View a = filled({5, 5}, NAN), b = filled({5, 5}, 1.F), c = filled({5, 5}, 2.F);
  float* const scalars = array<float>({9, 9, 9});
  Gate gate(queue(), [&] { std::ranges::copy(std::array{0.F, 3.F, 0.5F}, scalars); });
  const sycl::event scaled = matmul(
      queue(), a, b, c,
      {.alpha = Scalar::on_device(scalars), .beta = Scalar::on_device(scalars + 1)}, {gate.event});
  sycl::event done =
      matmul(queue(), b, b, c, {.alpha = Scalar::on_device(scalars + 2), .beta = 1}, {scaled});
  gate.open();
  done.wait();
  EXPECT_TRUE(all_are(c, 8.5));
}

TEST_P(OnQueue, SparseProductsInAContextOfTheCallers) {
  leave_default_context();
  const CooView s = two_diagonals(300);
  const View b = filled({300, 4}, 1.F), c = filled({300, 4}, 0.F);
  matmul(queue(), s, b, c).wait();
  EXPECT_TRUE(all_are(c, 5));
  SparseMatrix prepared(s, &queue());
  matmul(queue(), transposed(b), prepared, transposed(c), {.beta = 1}).wait();
  EXPECT_TRUE(all_are(c, 10));
  prepared.set_values(filled({600}, 4.F), &queue());
  matmul(queue(), prepared, b, c).wait();
  EXPECT_TRUE(all_are(c, 8));
}

TEST_P(OnQueue, ASparseMatrixMayBeDroppedBeforeItsProductRuns) {
  const View b = filled({300, 4}, 1.F), c = filled({300, 4}, 0.F);
  CooView s = two_diagonals(300);
  std::optional<SparseMatrix> prepared(std::in_place, s, &queue());
  matmul(queue(), *prepared, b, c).wait();
  s.values = filled({600}, 100.F).data;
  sycl::queue other = make_queue(queue().get_context());
  Gate gate(queue());
  sycl::event done = matmul(queue(), *prepared, b, c, {.beta = 1}, {gate.event});
  prepared.reset();
  const SparseMatrix successor(s, &other);  // would take its memory
  gate.open();
  done.wait();
  EXPECT_TRUE(all_are(c, 10));
}

TEST_P(OnQueue, ASparseMatrixInAGpusMemoryStaysInItsContext) {
  if (plan(filled({1}, 0.F), filled({1}, 0.F), filled({}, 0.F)).describe().find("host task") !=
      std::string::npos) {
    GTEST_SKIP() << "a CPU's matrix belongs to no context";
  }
  SparseMatrix prepared(two_diagonals(4), &queue());
  sycl::queue foreign = make_queue(sycl::context(queue().get_device()));
  float* const data = sycl::malloc_shared<float>(8, foreign);
  const auto at = [&](int first, int size) {
    return View{data + first, {size}, {1}, prepared.device()};
  };
  EXPECT_TRUE(is_refused([&] { matmul(foreign, prepared, at(0, 4), at(4, 4)); },
                         {"SparseMatrix", "context"}));
  EXPECT_TRUE(
      is_refused([&] { prepared.set_values(at(0, 8), &foreign); }, {"SparseMatrix", "context"}));
  sycl::free(data, foreign);
}

TEST_P(OnQueue, BadIndicesAreThrown) {
  const CooView s = two_diagonals(30);
  const View b = filled({30, 4}, 1.F), c = filled({30, 4}, 7.F);
  const sycl::event spoilt = queue().fill(const_cast<int*>(s.col_indices) + 41, 30, 1);
  EXPECT_TRUE(is_refused([&] { matmul(queue(), s, b, c, {}, {spoilt}); }, {"column", "41"}));
  EXPECT_TRUE(is_refused([&] { SparseMatrix(s, &queue()); }, {"column", "41"}));
  EXPECT_TRUE(all_are(c, 7));
}

TEST_P(OnQueue, ASparseMatrixIsReadAfterEarlierHostTasks) {
  const CooView s = two_diagonals(30);
  Gate gate(queue(), [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const_cast<int*>(s.col_indices)[41] = 30;
  });
  gate.open();
  EXPECT_TRUE(is_refused([&] { SparseMatrix(s, &queue()); }, {"column", "41"}));
  gate.event.wait();
}

TEST_P(OnQueue, RefusesMemoryThatIsNotTheQueues) {
  const View a = filled({4, 4}, 1.F), c = filled({4, 4}, 7.F);
  float plain[16] = {};
  const auto at = [&](float* data) { return View{data, {4, 4}, {4, 1}, a.device}; };
  sycl::queue foreign = make_queue(sycl::context(queue().get_device()));
  float* const elsewhere = sycl::malloc_shared<float>(16, foreign);
  EXPECT_TRUE(is_refused([&] { matmul(queue(), at(plain), a, c); }, {"A", "not USM"}));
  EXPECT_TRUE(is_refused([&] { matmul(queue(), a, at(elsewhere), c); }, {"B", "context"}));
  EXPECT_TRUE(is_refused([&] { matmul(foreign, a, a, c); }, {"context"}));
  EXPECT_TRUE(
      is_refused([&] { matmul(queue(), a, a, c, {.beta = Scalar::on_device(plain)}); }, {"beta"}));
  const View host{plain, {4, 4}};
  EXPECT_TRUE(is_refused([&] { matmul(queue(), host, host, host); }, {"device_of"}));
  EXPECT_TRUE(is_refused([&] { matmul(queue(), host, a, c); }, {"different devices"}));
  EXPECT_TRUE(
      is_refused([&] { matmul(queue(), a, a, c, {.stream = &foreign}); }, {"must be null"}));
  View absent = c;
  absent.device = Device::sycl(99);
  EXPECT_TRUE(is_refused([&] { matmul(queue(), absent, absent, absent); }, {"sycl:99"}));
  sycl::free(elsewhere, foreign);
  queue().wait();
  EXPECT_TRUE(all_are(c, 7));
}

TEST_P(OnQueue, DoublesAreRefusedWhereThereAreNone) {
  const View a = filled<double>({4, 4}, 1), c = filled<double>({4, 4}, 7);
  const View narrow = filled({4, 4}, 7.F);
  if (describe_machine().find("no f64") == std::string::npos) {
    matmul(queue(), a, narrow, c).wait();
    EXPECT_TRUE(all_are(c, 28));
    return;
  }
  const auto is_lacking = [](auto call, const char* name) {
    return is_refused(call, {name, "f64", "no double precision"}, Error::Kind::type);
  };
  EXPECT_TRUE(is_lacking([&] { matmul(queue(), a, a, c); }, "A"));
  EXPECT_TRUE(is_lacking([&] { matmul(queue(), narrow, narrow, c); }, "C"));
  EXPECT_TRUE(is_lacking([&] { matmul(queue(), narrow, a, c); }, "B"));
  EXPECT_TRUE(all_are(c, 7));
}

TEST_P(OnQueue, ALongIntegerIsRoundedOnceToSixteenBits) {
  // As a float it would lie halfway between two bf16, and then round down.
  const std::int64_t x = (std::int64_t{257} << 32) + 1;
  const View c = filled({1, 1}, 0.F);
  matmul(queue(), filled<std::int64_t>({1, 1}, -x), filled({1, 1}, bf16(1)), c,
         {.dtype = DType::bf16})
      .wait();
  EXPECT_TRUE(all_are(c, -0x102p32F));
}

TEST_P(OnQueue, SparseBytesGiveFloats) {
  const CooView floats = two_diagonals(8);
  const CooView s{8,
                  8,
                  16,
                  floats.row_indices,
                  floats.col_indices,
                  filled<std::int8_t>({16}, -3).data,
                  0,
                  floats.device};
  const View c = filled({8}, 0.F);
  matmul(queue(), s, filled<std::int8_t>({8}, 100), c).wait();
  EXPECT_TRUE(all_are(c, -600));
}

TEST_P(OnQueue, AFailedAllocationLeavesC) {
  const View c = filled({1, 1}, 7.F), one = filled({1}, 1.F);
  // A lies over C, and so must be copied, but is 4 TiB long.
  const std::int64_t k = std::int64_t{1} << 40;
  const View a{c.data, {1, k}, {k, 1}, c.device}, b{one.data, {k, 1}, {0, 1}, c.device};
  EXPECT_TRUE(is_refused([&] { matmul(queue(), a, b, c); }, {"allocate"}, Error::Kind::memory));
  matmul(queue(), c, c, c).wait();
  EXPECT_TRUE(all_are(c, 49));
}

TEST_P(OnQueue, EventsCrossBetweenTheCpuAndSycl) {
  const View a = filled({20, 20}, 1.F), b = filled({20, 20}, 0.F), c = filled({20, 20}, 0.F);
  const View d = filled({20, 20}, 0.F), e = filled({20, 20}, 0.F);
  const auto on_cpu = [](const View<float>& x) { return View{x.data, x.shape}; };
  Queue cpu{Device::cpu()}, own{a.device}, borrowed{a.device, &queue()};
  Gate gate(queue());
  const Event first = borrowed.matmul(a, a, b);
  const Event second = cpu.matmul(on_cpu(b), on_cpu(a), on_cpu(c), {}, {first});
  const Event third = own.matmul(c, a, d, {}, {second});
  EXPECT_FALSE(first.done() || third.done());
  gate.open();
  borrowed.matmul(d, a, e, {}, {third}).wait();
  EXPECT_TRUE(all_are(e, 20 * 20 * 20 * 20));
}

TEST_P(OnQueue, AQueuesErrorReachesItsEvent) {
  const View c = filled({4, 4}, 7.F);
  float plain[16] = {};
  Queue own{c.device};
  const Event failed = own.matmul(View{plain, {4, 4}, {4, 1}, c.device}, c, c);
  EXPECT_TRUE(is_refused([&] { failed.wait(); }, {"not USM"}));
  EXPECT_TRUE(all_are(c, 7));
}

TEST_P(OnQueue, ThreadsShareAQueue) {
  const View a = filled({12, 12}, 1.F);
  const std::array results{filled({12, 12}, 0.F), filled({12, 12}, 0.F), filled({12, 12}, 0.F)};
  std::vector<std::jthread> threads;
  for (const View<float>& c : results) {
    threads.emplace_back([&] {
      sycl::event last;
      for (int i = 0; i < 50; ++i) last = matmul(queue(), a, a, c, {.beta = 1}, {last});
      last.wait();
    });
  }
  threads.clear();
  for (const View<float>& c : results) EXPECT_TRUE(all_are(c, 600));
}

TEST_P(OnQueue, ACpuRunsItsOwnKernelsUnlessAskedNotTo) {
  const View a = filled({70, 70}, 1.F), c = filled({70, 70}, 0.F);
  const bool as_task =
      queue().get_device().is_cpu() && std::getenv("MATLOOM_SYCL_KERNELS") == nullptr;
  EXPECT_EQ(plan(a, a, c).describe().find("sycl host task") != std::string::npos, as_task);
  EXPECT_NE(describe_machine().find("sycl:0"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(, OnQueue, testing::Bool(),
                         [](const auto& test) { return test.param ? "in_order" : "out_of_order"; });

}  // namespace
}  // namespace matloom::test
