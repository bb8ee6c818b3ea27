// Launches the portable kernels and those of the hopper route.

#include <algorithm>

#include "core/slots.hpp"
#include "platforms/cuda/hopper/launch.hpp"
#include "platforms/cuda/hopper/plan_route.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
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

/// A `cluster` of more than one block needs Hopper.
void start(const Kernel& kernel, int cluster, const void* args, const Operands& operands,
           const Stream& stream, bool follows) {
  const DeviceState& state = state_of(stream.device);
  const Setup setup{kernel.entry, stream.device.index, kernel.shared_bytes > max_shared_bytes,
                    state.overlaps && kernel.makes_room};
  if (setup.large || setup.makes_room) set_up_once(setup, state.gpu);
  for (Index first = 0; first < kernel.blocks; first += max_grid) {
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(std::min(kernel.blocks - first, max_grid)));
    config.blockDim = dim3(kernel.threads);
    config.dynamicSmemBytes = kernel.shared_bytes;
    config.stream = as_stream(stream.handle);
    config.attrs = attributes;
    if (cluster > 1) {
      cudaLaunchAttribute& size = attributes[config.numAttrs++];
      size.id = cudaLaunchAttributeClusterDimension;
      size.val.clusterDim = {static_cast<unsigned>(cluster), 1, 1};
    }
    if (state.overlaps && follows) {
      cudaLaunchAttribute& early = attributes[config.numAttrs++];
      early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      early.val.programmaticStreamSerializationAllowed = 1;
    }
    void* parameters[] = {const_cast<void*>(args), const_cast<Operands*>(&operands), &first};
    const auto attempt = [&] {
      const cudaError_t status = cudaLaunchKernelExC(&config, kernel.entry, parameters);
      if (!failed(status) || !setup.large) return status;
      // The program may have reset the device, or made a context of its own, since the setup.
      set_up(setup, state.gpu);
      return cudaLaunchKernelExC(&config, kernel.entry, parameters);
    };
    check_loading(attempt, "launch a kernel");
    follows = true;
  }
}

}  // namespace

const Kernels& CudaPlatform::kernels(Device /*device*/) const { return cuda::kernels(); }

void CudaPlatform::launch(const Kernel& kernel, const void* arguments, const Operands& operands,
                          const Stream& stream, bool follows) const {
  start(kernel, 1, arguments, operands, stream, follows);
}

void CudaPlatform::launch(const NativeStep& step, const Operands& operands, const Stream& stream,
                          bool follows) const {
  const auto& arguments = static_cast<const HopperStep&>(step).arguments;
  if (const auto* slices = std::get_if<SliceArguments>(&arguments)) {
    return start(kernel_for(*slices), 1, slices, operands, stream, follows);
  }
  const HopperLaunch mapped = map_operands(std::get<HopperArguments>(arguments), operands);
  start(kernel_for(mapped), mapped.args.tile.cluster * mapped.args.tile.depth, &mapped, operands,
        stream, follows);
}

}  // namespace matloom::gpu::cuda
