// Queues on a GPU.
#include <thread>

#include "matloom/matloom.hpp"
#include "runtime_fixture.hpp"
#include "streams.hpp"
#include "support/refusal.hpp"
#include "support/stall.hpp"

namespace matloom::gpu::cuda {
namespace {

using Numbers = std::vector<float>;
using test::is_refused;

class GpuQueue : public GpuRuntime {
 protected:
  /// A kernel's first launch may wait for the whole device, which a held stream would not allow.
  void SetUp() override {
    GpuRuntime::SetUp();
    if (IsSkipped()) return;
    const OnGpu a(input_), c(input_);
    matmul(a.matrix(2, 2), a.matrix(2, 2), c.matrix(2, 2));
    matmul(a.matrix(2, 2), a.matrix(2, 2), c.matrix(2, 2), {.beta = 1});
    synchronize(gpu, nullptr);
  }

  static Event multiply(Queue& queue, const OnGpu<float>& a, const OnGpu<float>& b,
                        const OnGpu<float>& c, const std::vector<Event>& depends = {},
                        const Options& options = {}) {
    return queue.matmul(a.matrix(2, 2), b.matrix(2, 2), c.matrix(2, 2), options, depends);
  }

  const Numbers zeros_{0, 0, 0, 0};
  const Numbers cubed_{37, 54, 81, 118};
};

TEST_F(GpuQueue, RunsInOrderWhileTheCallerGoesOn) {
  const OnGpu a(input_), square(zeros_), cube(zeros_);
  const Stream stream;
  Queue queue{gpu, stream};
  EXPECT_EQ(queue.device(), gpu);
  Event first, second;
  stream.hold_during([&] {
    first = multiply(queue, a, a, square);
    second = multiply(queue, square, a, cube);
    EXPECT_FALSE(first.done() || second.done());
    EXPECT_EQ(square.read(), zeros_);
  });
  EXPECT_TRUE(first.done() && second.done());  // the stream alone was waited for
  EXPECT_EQ(cube.read(), cubed_);
}

TEST_F(GpuQueue, ABorrowedStreamOrdersTheCallersWorkOnBothSides) {
  const OnGpu source(input_), a(zeros_), square(zeros_), copy(zeros_);
  const Stream stream;
  Queue queue{gpu, stream};
  stream.delay();
  ASSERT_EQ(cudaMemcpyAsync(a.data(), source.data(), 16, cudaMemcpyDefault, stream), cudaSuccess);
  multiply(queue, a, a, square);
  ASSERT_EQ(cudaMemcpyAsync(copy.data(), square.data(), 16, cudaMemcpyDefault, stream),
            cudaSuccess);
  stream.wait();
  EXPECT_EQ(copy.read(), squared_);
}

TEST_F(GpuQueue, AnOwnedStreamFollowsTheDefaultOne) {
  const OnGpu source(input_), a(zeros_), square(zeros_);
  Queue queue{gpu};
  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  ASSERT_EQ(cudaLaunchHostFunc(nullptr, sleep, nullptr), cudaSuccess);
  ASSERT_EQ(cudaMemcpyAsync(a.data(), source.data(), 16, cudaMemcpyDefault, nullptr), cudaSuccess);
  multiply(queue, a, a, square).wait();
  EXPECT_EQ(square.read(), squared_);
}

TEST_F(GpuQueue, WaitsForAnotherGpuQueueWithoutBlockingTheCaller) {
  const OnGpu a(input_), square(zeros_), cube(zeros_), other(zeros_);
  const Stream held, free;
  Queue first{gpu, held}, second{gpu, free};
  held.hold_during([&] {
    const Event earlier = multiply(first, a, a, square);
    multiply(second, a, a, other).wait();  // queues do not hold each other up
    EXPECT_FALSE(multiply(second, square, a, cube, {Event{}, earlier}).done());
    EXPECT_EQ(cudaStreamQuery(free), cudaErrorNotReady);
  });
  second.wait();
  EXPECT_EQ(other.read(), squared_);
  EXPECT_EQ(cube.read(), cubed_);
}

TEST_F(GpuQueue, DependsOnTheCpuAndTheCpuOnIt) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMallocManaged(&memory, 4 * sizeof(float)), cudaSuccess);
  auto* const x = static_cast<float*>(memory);
  std::ranges::copy(Numbers{3, 0, 0, 0}, x);
  const auto cell = [&](int i, Device device) { return View{x + i, {1, 1}, {1, 1}, device}; };
  const Device cpu = Device::cpu();
  Queue before{cpu}, middle{gpu}, after{cpu};
  {
    const test::Stall stall(before);
    const Event first = before.matmul(cell(0, cpu), cell(0, cpu), cell(1, cpu));
    const Event second = middle.matmul(cell(1, gpu), cell(0, gpu), cell(2, gpu), {}, {first});
    const Event third = after.matmul(cell(2, cpu), cell(0, cpu), cell(3, cpu), {}, {second});
    EXPECT_FALSE(second.done() || third.done());
  }
  after.wait();
  EXPECT_EQ(Numbers(x, x + 4), (Numbers{3, 9, 27, 81}));
  EXPECT_EQ(cudaFree(x), cudaSuccess);
}

TEST_F(GpuQueue, AFailureStopsLaterAndDependentWorkUntilItIsReported) {
  const OnGpu a(input_), c(zeros_);
  const OnGpu rows(std::vector{0}), cols(std::vector{77});
  const CooView bad{2, 2, 1, rows.data(), cols.data(), a.data(), 0, gpu};
  Queue queue{gpu}, other{gpu};
  const Event failed = queue.matmul(bad, a.matrix(2, 2), c.matrix(2, 2));
  const Event behind = multiply(queue, a, a, c);
  const Event dependent = multiply(other, a, a, c, {failed});
  for (const Event& event : {dependent, behind, failed}) {
    EXPECT_TRUE(is_refused([&] { event.wait(); }, {"77"}));
    EXPECT_TRUE(event.done());
  }
  EXPECT_EQ(c.read(), zeros_);
  multiply(queue, a, a, c);
  queue.wait();
  EXPECT_EQ(c.read(), squared_);
  EXPECT_TRUE(is_refused([&] { Queue{gpu}.matmul(bad, a.matrix(2, 2), c.matrix(2, 2)); }, {"77"}));
}

TEST_F(GpuQueue, KeepsASparseMatrixAliveAndItsDestructorWaits) {
  const OnGpu a(input_), c(zeros_);
  const OnGpu rows(std::vector{0, 0, 1, 1}), cols(std::vector{0, 1, 0, 1});
  const CooView coo{2, 2, 4, rows.data(), cols.data(), a.data(), 0, gpu};
  const Stream stream;
  Event event;
  {
    Queue queue{gpu, stream};
    const SparseMatrix matrix{coo};
    stream.delay();
    event = queue.matmul(matrix, a.matrix(2, 2), c.matrix(2, 2));
  }
  EXPECT_TRUE(event.done());
  EXPECT_EQ(c.read(), squared_);
}

TEST_F(GpuQueue, ThreadsShareOne) {
  const OnGpu a(input_), c(zeros_);
  Queue queue{gpu};
  {
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 1; i < 125; ++i) multiply(queue, a, a, c, {}, {.beta = 1});
        multiply(queue, a, a, c, {}, {.beta = 1}).wait();
      });
    }
  }
  EXPECT_EQ(c.read(), (Numbers{7000, 10000, 15000, 22000}));
}

TEST_F(GpuQueue, Refusals) {
  const OnGpu a(input_), c(zeros_);
  float number = 1;
  const View host{&number, {1, 1}};
  const Stream stream;
  Queue queue{gpu, stream};
  EXPECT_TRUE(is_refused([&] { queue.matmul(host, host, host); }, {"cpu", "queue is on cuda:0"}));
  EXPECT_TRUE(is_refused([&] { multiply(queue, a, a, c, {}, {.stream = stream}); }, {"stream"}));
  EXPECT_TRUE(is_refused([] { Queue{Device::cuda(platform().device_count())}; }, {"last GPU"}));
  EXPECT_TRUE(is_refused([] { Queue(gpu, cudaStreamPerThread); }, {"cudaStreamPerThread"}));
  const Graph graph(stream, [&] {
    EXPECT_TRUE(is_refused([&] { multiply(queue, a, a, c); }, {"captured"}));
    matmul(a.matrix(2, 2), a.matrix(2, 2), c.matrix(2, 2), {.stream = stream});
  });
  const View mislabelled{&number, {1, 1}, {1, 1}, gpu};
  const auto submit = [&](Queue& to) {
    return to.matmul(mislabelled, a.matrix(1, 1), c.matrix(1, 1));
  };
  EXPECT_TRUE(is_refused([&] { submit(queue); }, {"not GPU memory"}));
  Queue owner{gpu};
  const Event event = submit(owner);
  EXPECT_TRUE(is_refused([&] { event.wait(); }, {"not GPU memory"}));
  EXPECT_EQ(c.read(), zeros_);
}

TEST_F(GpuQueue, GoesOnWhileAnotherStreamIsCaptured) {
  const OnGpu a(input_), c(zeros_), captured(zeros_);
  const Stream stream;
  const Graph graph(stream, [&] {
    matmul(a.matrix(2, 2), a.matrix(2, 2), captured.matrix(2, 2), {.stream = stream});
    Queue queue{gpu};
    const Event event = multiply(queue, a, a, c);
    while (!event.done()) std::this_thread::yield();
    event.wait();
  });
  graph.replay();
  EXPECT_EQ(c.read(), squared_);
  EXPECT_EQ(captured.read(), squared_);
}

}  // namespace
}  // namespace matloom::gpu::cuda
