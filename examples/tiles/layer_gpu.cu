// The layer on a GPU's tensor cores.
//   nvcc -std=c++20 -arch=sm_80 -I include examples/tiles/layer_gpu.cu
#include <stdexcept>

#include "check.hpp"
#include "dense_layer.hpp"
#include "on_gpu.cuh"

using matloom::Arch;
using matloom::bf16;
using matloom::tf32;

void require(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// Host memory that the GPU can reach, which spares the example its copies.
template <class T>
struct Mapped {
  using value_type = T;

  T* allocate(std::size_t count) {
    T* memory = nullptr;
    require(cudaMallocHost(&memory, count * sizeof(T)));
    return memory;
  }
  void deallocate(T* memory, std::size_t /*count*/) { cudaFreeHost(memory); }
  bool operator==(const Mapped&) const = default;
};

template <class Input, class Sum>
bool check_on_gpu(const char* name) {
  using Layer = DenseLayer<matloom::TileParams<Arch::nvidia_gpu_sm_80, Input, Input, Sum>, 4, 4>;
  return check<Layer, Mapped>(name, [](const Layer& layer) {
    require(run_on_gpu(layer));
    require(cudaDeviceSynchronize());
  });
}

int main() {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::puts("There is no GPU.");
    return 77;
  }
  bool right = check_on_gpu<bf16, float>("nvidia_gpu_sm_80 in bf16");
  right &= check_on_gpu<tf32, float>("nvidia_gpu_sm_80 in tf32");
  right &= check_on_gpu<std::int8_t, std::int32_t>("nvidia_gpu_sm_80 in i8");
  return right ? 0 : 1;
}
