// What the tests that call the CUDA runtime share.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <vector>

#include "gpu/backend.hpp"
#include "platforms/cuda/platform.hpp"
#include "runtime/devices.hpp"

namespace matloom::gpu::cuda {

inline constexpr Device gpu = Device::cuda();

inline const Backend& backend() { return backend_for(gpu); }

/// A vector's copy on the GPU.
template <class T>
class OnGpu {
 public:
  explicit OnGpu(const std::vector<T>& values)
      : size_(values.size()), buffer_(backend().allocate(size_ * sizeof(T), gpu, nullptr)) {
    transfer(data(), values.data(), size_ * sizeof(T), gpu);
  }

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(buffer_.get()); }
  [[nodiscard]] View<T> matrix(Index rows, Index cols) const {
    return {data(), {rows, cols}, {cols, 1}, gpu};
  }
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_);
    transfer(values.data(), data(), size_ * sizeof(T), gpu);
    return values;
  }

 private:
  std::size_t size_;
  Buffer buffer_;
};

class GpuRuntime : public testing::Test {
 protected:
  void SetUp() override {
    if (platform().device_count() == 0) GTEST_SKIP() << "no GPU";
  }

  static std::size_t free_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
    return free;
  }

  const std::vector<float> input_{1, 2, 3, 4};
  const std::vector<float> squared_{7, 10, 15, 22};
};

}  // namespace matloom::gpu::cuda
