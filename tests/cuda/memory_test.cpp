// Every route's use of GPU memory: workspace on streams and in graphs, too little of it, and
// offsets beyond 32 bits.
#include <thread>

#include "core/allocator.hpp"
#include "platforms/cuda/runtime.hpp"
#include "runtime/dispatch.hpp"
#include "runtime_fixture.hpp"
#include "streams.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu::cuda {
namespace {

Buffer allocate_lasting(std::size_t bytes, Device device) {
  const DeviceScope scope(platform(), device);
  return platform().allocate_lasting(bytes, {platform(), device, nullptr});
}

using enum Force::Route;
constexpr Force::Route routes[] = {any, general, small, skinny, mma, native};

template <class T>
std::vector<T> cycle(Index count, int period) {
  std::vector<T> values(count);
  for (Index i = 0; i < count; ++i) values[i] = T(static_cast<float>(i % period + 1));
  return values;
}

/// Needs workspace on every route, because A is converted. B is all ones.
struct Mixed {
  static constexpr Index m = 4;
  static constexpr Index n = 75;
  static constexpr Index k = 1000;
  OnGpu<std::int8_t> a{std::vector<std::int8_t>(m * k)};
  OnGpu<bf16> b{cycle<bf16>(k * n, 1)};
  OnGpu<float> c{std::vector<float>(m * n)};

  [[nodiscard]] Problem problem(cudaStream_t stream) const {
    return make_problem(a.matrix(m, k), b.matrix(k, n), c.matrix(m, n), {.stream = stream});
  }
  void fill_a(int value, cudaStream_t stream) const {
    ASSERT_EQ(cudaMemsetAsync(a.data(), value, m * k, stream), cudaSuccess);
  }
  [[nodiscard]] static std::vector<float> expected(int value) {
    return std::vector<float>(m * n, static_cast<float>(value * k));
  }
};

/// Like PyTorch's, it holds memory that the driver then cannot give to others.
struct Hoarder final : Allocator {
  Buffer allocate(std::size_t bytes, Device, void*) override {
    return {hoard, hoard.get() + std::exchange(used, used + (bytes / 256 + 1) * 256)};
  }
  void release_cache(Device) override { hoard.reset(); }

  Buffer hoard;
  std::size_t used = 0;
};

TEST_F(GpuRuntime, AnAllocatorGivesWorkspaceAndMakesRoom) {
  const Mixed x;
  x.fill_a(3, nullptr);
  const std::size_t most = free_bytes() / 3 * 2;
  Hoarder hoarder;
  hoarder.hoard = allocate_lasting(most, gpu);
  EXPECT_TRUE(test::is_refused([&] { allocate_lasting(most, gpu); }, {}, Error::Kind::memory));
  const UsingAllocator scope(&hoarder);
  dispatch(backend(), x.problem(nullptr));
  EXPECT_EQ(x.c.read(), Mixed::expected(3));
  EXPECT_GT(hoarder.used, 0U);
  EXPECT_NE(allocate_lasting(most, gpu), nullptr);
}

TEST_F(GpuRuntime, AThreadWithoutAContextIsLeftWithout) {
  const Mixed x;
  x.fill_a(3, nullptr);
  const auto get_context = reinterpret_cast<int (*)(void**)>(driver_function("cuCtxGetCurrent"));
  std::thread([&] {
    dispatch(backend(), x.problem(nullptr));
    void* context = &context;
    EXPECT_EQ(get_context(&context), 0);
    EXPECT_EQ(context, nullptr);
  }).join();
  EXPECT_EQ(x.c.read(), Mixed::expected(3));
}

TEST_F(GpuRuntime, WorkspaceFollowsASideStream) {
  const Stream stream;
  for (const Force::Route route : routes) {
    const auto target = make_backend(platform(), {route, -1, 3});
    const Mixed x;
    const Mixed other;
    ASSERT_GT(explain(*target, x.problem(stream)).summary.workspace_bytes, 0U);
    other.fill_a(2, nullptr);
    dispatch(*target, other.problem(nullptr));  // loading a kernel may wait for every stream
    stream.delay();
    x.fill_a(3, stream);
    dispatch(*target, x.problem(stream));
    dispatch(*target, other.problem(nullptr));
    synchronize(gpu, stream);
    EXPECT_EQ(x.c.read(), Mixed::expected(3));
    EXPECT_EQ(other.c.read(), Mixed::expected(2));
  }
}

TEST_F(GpuRuntime, AThreadsFirstCudaCallMayBeAnyRoute) {
  const OnGpu<bf16> ones{cycle<bf16>(Index{64} * 64, 1)};
  for (const Force::Route route : routes) {
    const OnGpu<float> c{std::vector<float>(Index{64} * 64)};
    const Problem p = make_problem(ones.matrix(64, 64), ones.matrix(64, 64), c.matrix(64, 64), {});
    std::thread([&] { EXPECT_NO_THROW(dispatch(*make_backend(platform(), {route}), p)); }).join();
    EXPECT_EQ(c.read(), std::vector<float>(Index{64} * 64, 64));
  }
}

TEST_F(GpuRuntime, WorkspaceLeavesAnotherThreadsCaptureAlone) {
  const Stream captured, side;
  const Mixed x;
  x.fill_a(3, side);
  const Graph graph(captured, [&] {
    std::async(std::launch::async, [&] { dispatch(backend(), x.problem(side)); }).get();
  });
  side.wait();
  EXPECT_EQ(x.c.read(), Mixed::expected(3));
}

/// Captures the product and, for each value, calls `before`, replays and calls `after`.
template <class Before, class After>
void replay_product(const Backend& target, Problem problem, Before before, After after) {
  const Stream stream;
  problem.stream = stream;
  const Graph graph(stream, [&] { dispatch(target, problem); });
  for (const int value : {1, 5, 2}) {
    before(value);
    synchronize(gpu, nullptr);
    graph.replay();
    after(value);
  }
}

TEST_F(GpuRuntime, WorkspaceIsCapturedAndReplays) {
  for (const Force::Route route : routes) {
    const Mixed x;
    replay_product(
        *make_backend(platform(), {route, -1, 3}), x.problem(nullptr),
        [&](int value) { x.fill_a(value, nullptr); },
        [&](int value) { EXPECT_EQ(x.c.read(), Mixed::expected(value)); });
  }
}

TEST_F(GpuRuntime, ACapturedSplitProductLooksAtEachReplaysData) {
  constexpr Index side = 640;
  const OnGpu<float> a(cycle<float>(side * side, 1));
  const OnGpu<float> b(cycle<float>(side * side, 1));
  const OnGpu<float> c(cycle<float>(side * side, 1));
  const auto corner = [](int value) { return value == 5 ? HUGE_VALF : static_cast<float>(value); };
  replay_product(
      *make_backend(platform(), {native}),
      make_problem(a.matrix(side, side), b.matrix(side, side), c.matrix(side, side),
                   {.precision = Precision::split}),
      [&](int value) {
        const float first = corner(value);
        transfer(a.data(), &first, sizeof first, gpu);
      },
      [&](int value) {
        std::vector<float> expected(side * side, side);
        std::fill_n(expected.begin(), side, side - 1 + corner(value));
        EXPECT_TRUE(c.read() == expected) << value;
      });
}

TEST_F(GpuRuntime, TooLittleMemoryLeavesCUntouchedAndTheGpuUsable) {
  // The rows of A are windows on one vector, so only its copy in f64 is huge.
  constexpr Index side = 1 << 19;
  const OnGpu<std::int8_t> a(cycle<std::int8_t>(2 * side, 3));
  const OnGpu<double> b(cycle<double>(2 * side, 3));
  const std::vector<double> before = cycle<double>(2 * side, 7);
  const OnGpu<double> c(before);
  const Problem huge = make_problem(View{a.data(), {side, side}, {1, 1}, gpu}, b.matrix(side, 2),
                                    c.matrix(side, 2), {.beta = 2});
  ASSERT_GT(explain(backend(), huge).summary.workspace_bytes, free_bytes());
  EXPECT_TRUE(test::is_refused([&] { dispatch(backend(), huge); }, {"allocate", "cuda:0"},
                               Error::Kind::memory));
  EXPECT_TRUE(c.read() == before);
  const Mixed x;
  x.fill_a(1, nullptr);
  dispatch(backend(), x.problem(nullptr));
  EXPECT_EQ(x.c.read(), Mixed::expected(1));
}

TEST_F(GpuRuntime, LargeHalfResultsAndStridesPass32Bits) {
  constexpr Index side = 46341;  // the least whose square is above 2^31
  constexpr std::size_t bytes = side * side * sizeof(bf16);
  if (free_bytes() < 2 * bytes) GTEST_SKIP() << "too little GPU memory";
  const std::vector<bf16> values = cycle<bf16>(side, 13);
  const OnGpu<bf16> x(values);
  const OnGpu<bf16> y(values);
  const Buffer memory = backend().allocate(bytes, gpu, nullptr);
  auto* const c = reinterpret_cast<bf16*>(memory.get());
  const auto value = [&](Index i) { return static_cast<float>(values[i]); };
  for (const Force::Route route : routes) {
    const auto target = make_backend(platform(), {route});
    for (const OnGpu<bf16>* right : {&x, &y}) {
      ASSERT_EQ(cudaMemset(c, 0xff, bytes), cudaSuccess);
      const Problem outer = make_problem(x.matrix(side, 1), right->matrix(1, side),
                                         View{c, {side, side}, {side, 1}, gpu}, {});
      SCOPED_TRACE(explain(*target, outer).describe());
      dispatch(*target, outer);
      for (const Index i : {Index{0}, side / 2, side - 1}) {
        std::vector<bf16> row(side);
        transfer(row.data(), c + i * side, side * sizeof(bf16), gpu);
        for (Index j = 0; j < side; ++j) {
          ASSERT_EQ(static_cast<float>(row[j]), value(i) * value(j)) << i << ", " << j;
        }
      }
    }
    // Two rows of A lie 2^31 elements apart, and their second starts within C's last row.
    constexpr Index far = Index{1} << 31;
    constexpr Index k = 64;
    const OnGpu<float> out(std::vector<float>(2 * 8));
    const OnGpu<bf16> ones(cycle<bf16>(k * 8, 1));
    dispatch(*target,
             make_problem(View{c, {2, k}, {far, 1}, gpu}, ones.matrix(k, 8), out.matrix(2, 8), {}));
    std::vector<float> expected(2 * 8);
    for (Index at = 0; at < k; ++at) {
      for (Index j = 0; j < 8; ++j) {
        expected[j] += value(0) * value(at);
        expected[8 + j] += value(side - 1) * value(far % side + at);
      }
    }
    EXPECT_EQ(out.read(), expected);
  }
}

}  // namespace
}  // namespace matloom::gpu::cuda
