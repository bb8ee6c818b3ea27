// The layer on an AMD GPU's MFMA or WMMA instructions.
//   clang++-19 -x hip -std=c++20 -O3 -nogpulib --offload-arch=gfx90a -I include
//       examples/tiles/layer_hip.cpp -lamdhip64
#include <stdexcept>

#include "check.hpp"
#include "dense_layer.hpp"
#include "on_hip.hpp"

void require(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

/// Host memory that the GPU can reach, which spares the example its copies.
template <class T>
struct Mapped {
  using value_type = T;

  T* allocate(std::size_t count) {
    void* memory = nullptr;
    require(hipHostMalloc(&memory, count * sizeof(T), hipHostMallocDefault));
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) { static_cast<void>(hipHostFree(memory)); }
  bool operator==(const Mapped&) const = default;
};

/// These tiles use the instructions of whichever chip they are compiled for.
template <class Input, class Sum>
bool check_on_hip(const char* name) {
  using P = matloom::TileParams<matloom::Arch::amd_gpu_gfx942, Input, Input, Sum>;
  using Layer = DenseLayer<P, 2, 2>;
  return check<Layer, Mapped>(name, [](const Layer& layer) {
    require(run_on_hip(layer));
    require(hipDeviceSynchronize());
  });
}

int main() {
  if (int count = 0; hipGetDeviceCount(&count) != hipSuccess || count == 0) {
    std::puts("There is no AMD GPU.");
    return 77;
  }
  bool right = check_on_hip<matloom::bf16, float>("amd_gpu_gfx942 in bf16");
  right &= check_on_hip<std::int8_t, std::int32_t>("amd_gpu_gfx942 in i8");
  return right ? 0 : 1;
}
