#include "cuda/launcher.hpp"

#include <algorithm>

#include "cuda/runtime.hpp"

namespace matloom::cuda {
namespace {

/// Within the limit of a grid, and a whole number of clusters.
constexpr Index max_grid = Index{1} << 30;

}  // namespace

void Launcher::launch(const Kernel& kernel, const void* args, const Operands& operands) {
  if (kernel.shared_bytes > max_shared_bytes) allow_shared_memory(kernel.entry);
  if (overlaps_ && kernel.makes_room) {
    check(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributePreferredSharedMemoryCarveout,
                               cudaSharedmemCarveoutMaxShared),
          "give a kernel its shared memory");
  }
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
    if (overlaps_ && follows_) {
      cudaLaunchAttribute& early = attributes[config.numAttrs++];
      early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      early.val.programmaticStreamSerializationAllowed = 1;
    }
    void* parameters[] = {const_cast<void*>(args), const_cast<Operands*>(&operands), &first};
    check(cudaLaunchKernelExC(&config, kernel.entry, parameters), "launch a kernel");
    follows_ = true;
  }
}

}  // namespace matloom::cuda
