// The HIP plug-in's host code, through the shared library. CMakeLists.txt runs each suite with the
// runtime and the kernels that it needs.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <span>

#include "core/allocator.hpp"
#include "matloom/matloom.hpp"
#include "runtime/devices.hpp"
#include "stand_in.hpp"
#include "support/refusal.hpp"

namespace matloom::stand_in {
namespace {

using test::is_refused;
constexpr int usable_devices = 4;
constexpr float untouched = -77;

void must(hipError_t status) { ASSERT_EQ(status, hipSuccess); }

class WithStandIn : public testing::Test {
 protected:
  void SetUp() override {
    void* const found = dlsym(RTLD_DEFAULT, "hip_stand_in_controls");
    ASSERT_NE(found, nullptr) << "LD_PRELOAD must name the stand-in";
    controls = reinterpret_cast<decltype(&hip_stand_in_controls)>(found)();
  }
  void TearDown() override {
    int current = -1;
    must(hipGetDevice(&current));
    EXPECT_EQ(current, 0) << "the thread did not get its device back";
    EXPECT_EQ(hipGetLastError(), hipSuccess) << "an error was left for the program to find";
    for (void* memory : owned_) must(hipFree(memory));
  }

  /// A copy in the device's memory.
  template <class T>
  T* upload(const std::vector<T>& values, int device) {
    must(hipSetDevice(device));
    must(hipMalloc(&owned_.emplace_back(), values.size() * sizeof(T)));
    must(hipSetDevice(0));
    return std::ranges::copy(values, static_cast<T*>(owned_.back())).out - values.size();
  }

  /// Small integers from 0 up, whose products are exact in every type.
  template <class T>
  View<T> matrix(Index rows, Index cols, int device) {
    std::vector<T> values(rows * cols);
    for (Index i = 0; i < rows * cols; ++i) values[i] = T(static_cast<float>(i * i % 7 % 4));
    return {upload(values, device), {rows, cols}, {cols, 1}, Device::hip(device)};
  }
  template <class T = float>
  View<T> result(Index rows, Index cols, int device) {
    const std::vector<T> values(rows * cols, static_cast<T>(untouched));
    return {upload(values, device), {rows, cols}, {cols, 1}, Device::hip(device)};
  }

  static hipStream_t stream_on(int device) {
    hipStream_t stream = nullptr;
    must(hipSetDevice(device));
    must(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    must(hipSetDevice(0));
    return stream;
  }

  Controls* controls = nullptr;

 private:
  std::deque<void*> owned_;
};

template <class A, class B, class C>
testing::AssertionResult is_product(const View<A>& a, const View<B>& b, const View<C>& c,
                                    double alpha = 1, double added = 0) {
  const Index k = a.shape[1];
  const Index n = b.shape[1];
  for (Index i = 0; i < a.shape[0] * n; ++i) {
    const A* const row = a.data + i / n * k;
    const B* const column = b.data + i % n;
    double sum = 0;
    for (Index j = 0; j < k; ++j) {
      sum += static_cast<float>(row[j]) * static_cast<float>(column[j * n]);
    }
    if (c.data[i] != alpha * sum + added) {
      return testing::AssertionFailure() << "element " << i << " is " << c.data[i];
    }
  }
  return testing::AssertionSuccess();
}

bool is_untouched(const View<float>& c) {
  return std::ranges::all_of(std::span(c.data, c.shape[0] * c.shape[1]),
                             [](float x) { return x == untouched; });
}

/// The stand-in, under the plug-in with emulated kernels.
class Emulated : public WithStandIn {
 protected:
  /// A product that needs workspace, because its A must be converted.
  struct Mixed {
    View<std::int8_t> a;
    View<float> b;
    View<float> c;

    void run(void* stream = nullptr) const { matmul(a, b, c, {.stream = stream}); }
  };
  Mixed mixed(int device, Index rows = 40) {
    return {matrix<std::int8_t>(rows, 48, device), matrix<float>(48, 40, device),
            result(rows, 40, device)};
  }
};

TEST_F(Emulated, EachDeviceMultipliesOnItsOwnEngine) {
  for (int device = 0; device < usable_devices; ++device) {
    const auto check = [&]<class In, class Out>(In, Out, bool on_engine) {
      const auto a = matrix<In>(70, 96, device);
      const auto b = matrix<In>(96, 80, device);
      const auto c = result<Out>(70, 80, device);
      matmul(a, b, c);
      EXPECT_TRUE(is_product(a, b, c)) << chips[device];
      const std::string route = plan(a, b, c).describe();
      EXPECT_EQ(route.find("hip mma") != std::string::npos, on_engine) << chips[device] << route;
    };
    check(f16{}, float{}, true);
    check(bf16{}, float{}, true);
    check(std::uint8_t{}, std::int32_t{}, true);
    check(double{}, double{}, device % 2 == 0);
  }
  EXPECT_EQ(controls->modules, usable_devices);
}

TEST_F(Emulated, SparseProductsRunOnBothWidths) {
  constexpr Index side = 150;
  for (const int device : {0, 1}) {
    const auto dense = matrix<float>(side, side, device);
    std::vector<int> rows;
    std::vector<int> cols;
    std::vector<float> values;
    for (int i = side * side - 1; i >= 0; --i) {  // backwards, so that they must be sorted
      if (dense.data[i] == 0) continue;
      rows.push_back(i / static_cast<int>(side));
      cols.push_back(i % static_cast<int>(side));
      values.push_back(dense.data[i]);
    }
    const SparseOperand s = CooView{side,
                                    side,
                                    std::ssize(values),
                                    upload(rows, device),
                                    upload(cols, device),
                                    upload(values, device),
                                    0,
                                    Device::hip(device)};
    const auto b = matrix<float>(side, 5, device);
    const auto borrowed = result(side, 5, device);
    matmul(s, b, borrowed);
    EXPECT_TRUE(is_product(dense, b, borrowed));
    const auto prepared = result(side, 5, device);
    matmul(SparseMatrix(s), b, prepared);
    EXPECT_TRUE(is_product(dense, b, prepared));
  }
}

TEST_F(Emulated, ScalarsMayLieOnTheDevice) {
  const Mixed x = mixed(1);
  const float* const scalars = upload(std::vector<float>{3, 2}, 1);
  const float on_host = 3;
  EXPECT_TRUE(is_refused([&] { matmul(x.a, x.b, x.c, {.alpha = Scalar::on_device(&on_host)}); },
                         {"alpha", "hip:1"}));
  matmul(x.a, x.b, x.c,
         {.alpha = Scalar::on_device(scalars), .beta = Scalar::on_device(scalars + 1)});
  EXPECT_TRUE(is_product(x.a, x.b, x.c, 3, 2 * untouched));
}

TEST_F(Emulated, QueuesChainAcrossDevicesAndGiveTheirStreamsBack) {
  const Mixed x = mixed(1);
  const Mixed y = mixed(2);
  const int streams = controls->streams;
  {
    Queue first(Device::hip(1));
    Queue second(Device::hip(2));
    EXPECT_EQ(controls->streams, streams + 2);
    const Event last = second.matmul(y.a, y.b, y.c, {}, {first.matmul(x.a, x.b, x.c)});
    last.wait();
    EXPECT_TRUE(last.done());
    EXPECT_TRUE(is_product(x.a, x.b, x.c));
    EXPECT_TRUE(is_product(y.a, y.b, y.c));
  }
  EXPECT_EQ(controls->streams, streams);
  EXPECT_TRUE(is_refused([] { Queue(Device::hip(), hipStreamPerThread); }, {"hipStreamPerThread"}));
}

TEST_F(Emulated, AFailedLaunchReachesTheCallerAndTheEvent) {
  const Mixed x = mixed(0);
  controls->fails_launches = true;
  EXPECT_TRUE(is_refused([&] { x.run(); }, {"HIP could not launch"}, Error::Kind::runtime));
  Queue queue(Device::hip());
  const Event event = queue.matmul(x.a, x.b, x.c);
  EXPECT_TRUE(is_refused([&] { event.wait(); }, {"HIP could not launch"}, Error::Kind::runtime));
  controls->fails_launches = false;
  EXPECT_TRUE(is_untouched(x.c));
}

TEST_F(Emulated, ForeignMemoryIsRefusedAndManagedMemoryIsNot) {
  Mixed x = mixed(1);
  std::vector<float> plain(x.b.data, x.b.data + x.b.shape[0] * x.b.shape[1]);
  const std::size_t bytes = plain.size() * sizeof(float);
  void* pinned = nullptr;
  void* managed = nullptr;
  must(hipHostMalloc(&pinned, bytes, 0));
  must(hipMallocManaged(&managed, bytes, hipMemAttachGlobal));
  const auto with_b = [&](void* data) {
    x.b.data = static_cast<float*>(data);
    return [&] { x.run(); };
  };
  for (const bool is_old : {false, true}) {
    controls->is_old = is_old;
    EXPECT_TRUE(is_refused(with_b(plain.data()), {"B", "hip:1", "not an AMD GPU's memory"}));
  }
  EXPECT_TRUE(is_refused(with_b(pinned), {"B", "not an AMD GPU's memory"}));
  EXPECT_TRUE(is_refused(with_b(upload(plain, 2)), {"B", "hip:1", "memory of hip:2"}));
  EXPECT_TRUE(is_untouched(x.c));
  std::ranges::copy(plain, static_cast<float*>(managed));
  with_b(managed)();
  EXPECT_TRUE(is_product(x.a, x.b, x.c));
}

TEST_F(Emulated, AnotherDevicesStreamIsRefused) {
  const Mixed x = mixed(1);
  hipStream_t other = stream_on(2);
  EXPECT_TRUE(is_refused([&] { x.run(other); }, {"hip:1", "stream is of hip:2"}));
  const auto square = matrix<float>(40, 40, 1);
  EXPECT_TRUE(is_refused([&] { matmul(square, square, x.c, {.stream = other}); }, {"hip:2"}));
  must(hipStreamDestroy(other));
  EXPECT_TRUE(is_refused([&] { x.run(other); }, {"not a stream"}));
  EXPECT_TRUE(is_untouched(x.c));
}

TEST_F(Emulated, WorkspaceIsReusedButNoStreamWaitsForAnother) {
  const Mixed x = mixed(3, 1500);
  const int before = controls->allocations;
  const int waits = controls->pending_waits;
  hipStream_t first = stream_on(3);
  x.run(first);
  x.run(first);
  EXPECT_EQ(controls->allocations, before + 1);
  x.run(stream_on(3));
  EXPECT_EQ(controls->allocations, before + 2) << "the first stream may still be using its block";
  must(hipStreamSynchronize(first));
  x.run(stream_on(3));
  EXPECT_EQ(controls->allocations, before + 2);
  EXPECT_EQ(controls->pending_waits, waits);
  EXPECT_TRUE(is_product(x.a, x.b, x.c));
}

TEST_F(Emulated, IdleWorkspaceIsBoundedAndGivesWay) {
  const Device device = Device::hip(2);
  const auto allocate = [&](Index bytes) {
    return backend_for(device).allocate(bytes, device, nullptr);
  };
  constexpr Index most_idle = device_bytes / 64;
  const Index at_first = controls->free_bytes;
  for (const Index bytes : {most_idle / 2, most_idle / 4, most_idle / 4 * 3, most_idle * 2}) {
    static_cast<void>(allocate(bytes));
    EXPECT_LE(at_first - controls->free_bytes, most_idle);
  }
  const Index others = controls->free_bytes.exchange(0);
  EXPECT_NE(allocate(most_idle / 8), nullptr);
  controls->free_bytes += others;
}

TEST_F(Emulated, AFailedAllocationLeavesCUntouched) {
  const Mixed x = mixed(0, 9000);
  const Index others = controls->free_bytes.exchange(-Index{device_bytes});
  EXPECT_TRUE(is_refused([&] { x.run(); }, {"allocate", "hip:0"}, Error::Kind::memory));
  controls->free_bytes += others + Index{device_bytes};
  EXPECT_TRUE(is_untouched(x.c));
}

TEST_F(Emulated, ACapturedProductNeedsTheCallersAllocatorForWorkspace) {
  struct Lender final : Allocator {
    Buffer allocate(std::size_t, Device, void*) override {
      return {memory, [](std::byte*) {}};
    }
    void release_cache(Device) override {}
    std::byte* memory = nullptr;
  } lender;
  lender.memory = upload(std::vector<std::byte>(1 << 16), 1);
  const Mixed x = mixed(1);
  const auto square = matrix<float>(40, 40, 1);
  hipStream_t stream = stream_on(1);
  const int launches = controls->launches;
  must(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  EXPECT_TRUE(is_refused([&] { x.run(stream); }, {"workspace", "captured"}, Error::Kind::runtime));
  EXPECT_EQ(controls->launches, launches);
  matmul(square, square, x.c, {.stream = stream});
  EXPECT_NO_THROW(x.run(stream_on(1))) << "another stream must be able to get workspace";
  {
    const UsingAllocator scope(&lender);
    x.run(stream);
  }
  must(hipStreamEndCapture(stream, nullptr));
  EXPECT_GE(controls->launches, launches + 5);
}

TEST_F(Emulated, WhatIsMissingIsNamed) {
  const Mixed x = mixed(usable_devices);
  EXPECT_TRUE(is_refused([&] { x.run(); },
                         {"hip:4", "it is a gfx900,", "gfx942", "MATLOOM_HIP_ARCHITECTURES"},
                         Error::Kind::runtime));
  EXPECT_TRUE(is_untouched(x.c));
  EXPECT_TRUE(is_refused([] { Queue{Device::hip(5)}; }, {"hip:5", "last AMD GPU", "hip:4"}));
  const Mixed y = mixed(0);
  EXPECT_TRUE(is_refused([&] { matmul(y.a, y.b, y.c, {.backend = Options::Backend::vendor}); },
                         {"vendor", "hip:0"}));
}

TEST_F(Emulated, ASecondRuntimeIsRefused) {
  const Mixed x = mixed(0);
  Dl_info stand_in{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "hip_stand_in_controls"), &stand_in), 0);
  const std::string copy = testing::TempDir() + "/libamdhip64.so." + std::to_string(getpid());
  std::filesystem::copy_file(stand_in.dli_fname, copy);
  // It stays loaded, so only a child may have it.
  const auto refuses = [&] {
    dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL);
    _exit(is_refused([&] { x.run(); }, {"two HIP runtimes", copy}, Error::Kind::runtime) ? 0 : 1);
  };
  EXPECT_EXIT(refuses(), testing::ExitedWithCode(0), "");
  std::filesystem::remove(copy);
}

TEST_F(Emulated, DevicesAreDescribed) {
  const std::string lines = describe_devices();
  for (const char* part :
       {"\nhip:      hip:0 A stand-in, gfx942, 6 multiprocessors, 1024 MiB\n",
        "gfx900, 6 multiprocessors, 1024 MiB; this build has no kernels for it\n",
        "never on hardware"}) {
    EXPECT_NE(lines.find(part), std::string::npos) << lines;
  }
  EXPECT_EQ(architectures(Device::Kind::hip), (std::vector{0x942, 0x1100, 0x90a, 0x1201, 0x900}));
}

/// The stand-in, under the real plug-in. No kernel runs.
class MachineCode : public WithStandIn {};

TEST_F(MachineCode, EachDeviceLoadsItsOwnImageAndFindsItsKernels) {
  for (int device = 0; device < usable_devices; ++device) {
    const int launches = controls->launches;
    const auto a = matrix<f16>(70, 96, device);
    matmul(a, matrix<f16>(96, 80, device), result(70, 80, device));
    matmul(a, matrix<float>(96, 2, device), result(70, 2, device));
    EXPECT_GE(controls->launches, launches + 3);
  }
  EXPECT_EQ(controls->modules, usable_devices);
}

TEST_F(MachineCode, AGridOfTooManyThreadsTakesSeveralLaunches) {
  const UsingAllocator scope(nullptr, Pointers::trusted);
  const auto operand = [](std::uintptr_t place) {
    return View{
        detail::bit_cast<float*>(place << 48), {Index{1} << 33, 4, 4}, {16, 4, 1}, Device::hip()};
  };
  const int launches = controls->launches;
  matmul(operand(1), operand(2), operand(3));
  EXPECT_GT(controls->launches, launches + 1);
}

TEST(RealRuntime, WithoutAGpuTheCauseIsNamed) {
  if (device_count(Device::Kind::hip) > 0) GTEST_SKIP() << "this machine has an AMD GPU";
  const char* const cause = access("/dev/kfd", R_OK | W_OK) == 0 ? "no AMD GPU" : "/dev/kfd";
  float x = 1;
  const View one{&x, {1, 1}, {1, 1}, Device::hip()};
  EXPECT_TRUE(is_refused([&] { matmul(one, one, one); }, {"cannot use hip:0", cause},
                         Error::Kind::runtime));
  const std::string lines = describe_devices();
  for (const char* part : {"hip:      none (", cause, "hip:      compiled for gfx"}) {
    EXPECT_NE(lines.find(part), std::string::npos) << lines;
  }
}

}  // namespace
}  // namespace matloom::stand_in
