#include "platforms/cuda/launcher.hpp"

#include <algorithm>

#include "core/slots.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::cuda {
namespace {

/// Within the limit of a grid, and a whole number of clusters.
constexpr Index max_grid = Index{1} << 30;

/// What a kernel must be told before a launch. The driver remembers it.
struct Setup {
  const void* entry;
  int device;
  bool large;  ///< whether it may ask for all of the shared memory
  bool makes_room;

  bool operator==(const Setup&) const = default;
};

void set_up(const Setup& setup, const Gpu& gpu) {
  const auto set = [&](cudaFuncAttribute name, int value) {
    check(cudaFuncSetAttribute(setup.entry, name, value), "give a kernel its shared memory");
  };
  cudaFuncAttributes attributes{};
  check_loading([&] { return cudaFuncGetAttributes(&attributes, setup.entry); }, "load a kernel");
  // Always the most, so that threads that launch one kernel with different sizes do not compete.
  if (setup.large) {
    set(cudaFuncAttributeMaxDynamicSharedMemorySize,
        gpu.shared_bytes - static_cast<int>(attributes.sharedSizeBytes));
  }
  if (setup.makes_room) {
    set(cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
  }
}

void set_up_once(const Setup& setup, const Gpu& gpu) {
  static Slots<Setup, 1021> done;
  done.with(reinterpret_cast<std::uintptr_t>(setup.entry) + setup.device, [&](Setup& last) {
    if (last != setup) set_up(setup, gpu);
    last = setup;
  });
}

}  // namespace

Launcher::Launcher(Device device, void* stream)
    : device_(device.index), gpu_(find_gpu(device)), stream_(stream) {}

void Launcher::launch(const Kernel& kernel, const void* args, const Operands& operands) {
  const Setup setup{kernel.entry, device_, kernel.shared_bytes > max_shared_bytes,
                    gpu_.overlaps && kernel.makes_room};
  if (setup.large || setup.makes_room) set_up_once(setup, gpu_);
  for (Index first = 0; first < kernel.blocks; first += max_grid) {
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(std::min(kernel.blocks - first, max_grid)));
    config.blockDim = dim3(kernel.threads);
    config.dynamicSmemBytes = kernel.shared_bytes;
    config.stream = static_cast<cudaStream_t>(stream_);
    config.attrs = attributes;
    if (kernel.cluster > 1) {
      cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
      cluster.id = cudaLaunchAttributeClusterDimension;
      cluster.val.clusterDim = {static_cast<unsigned>(kernel.cluster), 1, 1};
    }
    if (gpu_.overlaps && follows_) {
      cudaLaunchAttribute& early = attributes[config.numAttrs++];
      early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      early.val.programmaticStreamSerializationAllowed = 1;
    }
    void* parameters[] = {const_cast<void*>(args), const_cast<Operands*>(&operands), &first};
    const auto attempt = [&] {
      const cudaError_t status = cudaLaunchKernelExC(&config, kernel.entry, parameters);
      if (!failed(status) || !setup.large) return status;
      // The program may have reset the device, or made a context of its own, since the setup.
      set_up(setup, gpu_);
      return cudaLaunchKernelExC(&config, kernel.entry, parameters);
    };
    check_loading(attempt, "launch a kernel");
    follows_ = true;
  }
}

}  // namespace matloom::cuda
