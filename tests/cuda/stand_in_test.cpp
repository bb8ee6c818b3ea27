// Which calls the back end makes to CUDA, on the machine of stand_in.hpp.
#include "stand_in.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "core/allocator.hpp"
#include "matloom/matloom.hpp"
#include "platforms/cuda/runtime.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu::cuda::stand_in {
namespace {

using Names = std::vector<std::string>;
constexpr Device second = Device::cuda(1);

/// Hands out the host's memory. Releasing its cache ends the stand-in's lack of memory.
struct Recorder final : Allocator {
  Buffer allocate(std::size_t bytes, Device, void* stream) override {
    streams.push_back(stream);
    constexpr std::align_val_t alignment{256};
    return {new (alignment) std::byte[bytes],
            [=](std::byte* memory) { operator delete[](memory, alignment); }};
  }
  void release_cache(Device device) override {
    released.push_back(device);
    if (helps) starved.clear();
  }

  std::vector<void*> streams;
  std::vector<Device> released;
  bool helps = true;
};

class StandIn : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_FALSE(opened[0]) << "no test here names the first GPU";
    current = -1;
    capturing = false;
    starved.clear();
  }

  /// No kernel runs, so a dense operand needs only an address of its own.
  static Output matrix(int number, Device device, DType type = DType::bf16) {
    return {reinterpret_cast<void*>(std::uintptr_t(number + 1) << 32),
            type,
            {1024, 1024},
            {1024, 1},
            device};
  }
  static void multiply(Device device) {
    matmul(matrix(0, device), matrix(1, device), matrix(2, device));
  }
  /// A must be converted first.
  static void multiply_with_workspace(Device device, void* stream = nullptr) {
    matmul(matrix(0, device, DType::i8), matrix(1, device), matrix(2, device), {.stream = stream});
  }
  [[nodiscard]] SparseOperand sparse() const {
    SparseOperand s = CsrView{1, 1, 1, indices_, indices_, &value_};
    s.device = second;
    return s;
  }

  template <class Action>
  static Names calls_of(Action action) {
    calls.clear();
    action();
    return calls;
  }
  static auto count(const Names& names, const char* name) {
    return std::ranges::count(names, name);
  }
  /// Without the calls that only concern the thread, or ask a question.
  template <class Action>
  static Names work_of(Action action) {
    Names names = calls_of(action);
    std::erase_if(names, [](const std::string& name) {
      return name.find("Get") != name.npos || name.find("Captur") != name.npos ||
             name == "cudaSetDevice";
    });
    return names;
  }

  const int indices_[2] = {0, 1};
  alignas(16) const float value_ = 2;
};

TEST_F(StandIn, TheThreadGetsItsContextBack) {
  for (const int before : {-1, 1, 2}) {
    current = before;
    multiply_with_workspace(second);
    EXPECT_EQ(current, before);
  }
  EXPECT_TRUE(opened[1]);
}

TEST_F(StandIn, AQueueAndItsEventsOpenOnlyTheirGpu) {
  std::optional<Queue> queue(second);
  std::optional event = queue->matmul(matrix(0, second), matrix(1, second), matrix(2, second));
  std::thread([&] { event->wait(); }).join();
  const auto drop = [&] {
    queue.reset();
    event.reset();
  };
  std::thread([&] { EXPECT_EQ(count(calls_of(drop), "cudaStreamDestroy"), 1); }).join();
}

TEST_F(StandIn, ASparseMatrixOpensOnlyItsGpu) {
  std::optional<SparseMatrix> s(sparse());
  s->set_values(View{&value_, {1}, {1}, second});
  std::thread([&] {
    EXPECT_EQ(count(calls_of([&] { s.reset(); }), "cudaEventDestroy"), 1);
  }).join();
}

TEST_F(StandIn, ASparseMatrixTakesOneLaunchAndWaitsBeforeItsMemoryIsUsedAgain) {
  std::optional<SparseMatrix> s(sparse());
  EXPECT_EQ(work_of([&] { s.reset(); }),
            (Names{"cudaMalloc", "cudaFree", "cudaFree", "cudaMemPoolTrimTo"}));
  EXPECT_EQ(work_of([&] { s.emplace(sparse()); }),
            (Names{"cudaMallocFromPoolAsync", "cudaLaunchKernelExC", "cudaStreamSynchronize"}));
  starved = "cudaMalloc";
  EXPECT_EQ(work_of([&] { s.reset(); }),
            (Names{"cudaMalloc", "cudaDeviceSynchronize", "cudaFree", "cudaMemPoolTrimTo"}));
  was_reset = true;
  EXPECT_EQ(count(calls_of([&] { s.emplace(sparse()); }), "cudaHostRegister"), 1);
}

TEST_F(StandIn, LastingMemoryLeavesThePoolItsRoomForWorkspace) {
  const DeviceScope scope(platform(), second);
  const auto allocate = [](std::size_t bytes) {
    return platform().allocate_lasting(bytes, {platform(), second, nullptr});
  };
  Buffer memory = allocate(kept_bytes);
  EXPECT_EQ(pool_limit, 2 * kept_bytes);
  memory.reset();
  EXPECT_EQ(pool_limit, kept_bytes);
  EXPECT_EQ(work_of([&] { allocate(kept_bytes + 1); }), (Names{"cudaMalloc", "cudaFree"}));
}

TEST_F(StandIn, WithoutPoolsWorkspaceIsFreedOnceTheStreamIsDone) {
  const Device plain = Device::cuda(gpu_without_pools);
  Names names = calls_of([&] { multiply_with_workspace(plain); });
  std::erase_if(names, [](const std::string& name) {
    return !name.starts_with("cudaMalloc") && !name.starts_with("cudaLaunch") &&
           !name.starts_with("cudaFree") && name != "cudaStreamSynchronize";
  });
  EXPECT_EQ(names, (Names{"cudaMalloc", "cudaLaunchKernelExC", "cudaLaunchKernelExC",
                          "cudaStreamSynchronize", "cudaFree"}));
  capturing = true;
  multiply(plain);
  EXPECT_TRUE(test::is_refused([&] { multiply_with_workspace(plain); }, {"captured", "pools"},
                               Error::Kind::runtime));
}

TEST_F(StandIn, AWarmLaunchMakesOnlyTheCallsThatItNeeds) {
  current = 1;
  EXPECT_EQ(count(calls_of([] { matmul(matrix(3, second), matrix(4, second), matrix(5, second)); }),
                  "cuTensorMapEncodeTiled"),
            3);
  multiply(second);
  const std::string look_up = "cudaPointerGetAttributes";
  EXPECT_EQ(calls_of([] { multiply(second); }),
            (Names{"cuCtxGetDevice", look_up, look_up, look_up, "cudaLaunchKernelExC"}));
  const UsingAllocator scope(nullptr, Pointers::trusted);
  EXPECT_EQ(calls_of([] { multiply(second); }), (Names{"cuCtxGetDevice", "cudaLaunchKernelExC"}));
}

TEST_F(StandIn, AKernelIsSetUpAgainAfterAReset) {
  multiply(second);
  was_reset = true;
  EXPECT_EQ(count(calls_of([] { multiply(second); }), "cudaLaunchKernelExC"), 1);
}

TEST_F(StandIn, AllWorkspaceComesFromTheInnermostAllocator) {
  Recorder outer;
  Recorder inner;
  void* const stream = &outer;
  const UsingAllocator scope(&outer);
  starved = "cudaMallocFromPoolAsync";
  {
    const UsingAllocator nested(&inner);
    multiply_with_workspace(second, stream);
    matmul(matrix(0, second), matrix(1, second), matrix(0, second), {.stream = stream});
  }
  EXPECT_EQ(inner.streams, (std::vector{stream, stream}));
  EXPECT_TRUE(outer.streams.empty());
  matmul(transposed(sparse()), View{&value_, {1}, {1}, second},
         Output{const_cast<void*>(matrix(2, second).data), DType::f32, {1}, {1}, second});
  EXPECT_FALSE(outer.streams.empty());
  std::thread([] { EXPECT_EQ(UsingAllocator::allocator(), nullptr); }).join();
}

TEST_F(StandIn, TheAllocatorMakesRoomOnceForWhatMustBeOurOwn) {
  Recorder allocator;
  const UsingAllocator scope(&allocator);
  starved = "cudaMallocFromPoolAsync";
  const SparseMatrix s(sparse());
  starved = "cudaLaunchKernelExC";  // as when a kernel's code finds no room
  multiply(second);
  EXPECT_EQ(allocator.released, (std::vector{second, second}));

  allocator.helps = false;
  starved = "cudaMallocFromPoolAsync";
  EXPECT_TRUE(test::is_refused([&] { SparseMatrix{sparse()}; }, {"allocate"}, Error::Kind::memory));
  EXPECT_EQ(allocator.released.size(), 3U);
}

}  // namespace
}  // namespace matloom::gpu::cuda::stand_in
