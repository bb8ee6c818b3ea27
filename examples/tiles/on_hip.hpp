// Runs a layer's tasks on an AMD GPU, one to a wavefront.
#pragma once

#include <hip/hip_runtime.h>

#include <cstddef>

// A thread block is a single wavefront. Clang's builtin stands for `blockIdx.x`, which would need
// ROCm's device libraries.

template <class Layer>
__global__ void __launch_bounds__(64) pack_kernel(const Layer layer) {
  const std::ptrdiff_t task = __builtin_amdgcn_workgroup_id_x();
  const std::ptrdiff_t block = task / layer.steps(), step = task % layer.steps();
  const std::ptrdiff_t rows = layer.row_blocks();
  block < rows ? layer.pack_a(block, step) : layer.pack_b(block - rows, step);
}

template <class Layer>
__global__ void __launch_bounds__(64) multiply_kernel(const Layer layer) {
  const std::ptrdiff_t task = __builtin_amdgcn_workgroup_id_x();
  layer.multiply(task / layer.column_blocks(), task % layer.column_blocks(), 1);
}

template <class Layer>
hipError_t run_on_hip(const Layer& layer, hipStream_t stream = nullptr) {
  int device = 0, lanes = 0;
  hipError_t status = hipGetDevice(&device);
  if (status == hipSuccess)
    status = hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, device);
  if (status != hipSuccess) return status;
  const std::ptrdiff_t rows = layer.row_blocks(), columns = layer.column_blocks();
  const auto packers = static_cast<unsigned>((rows + columns) * layer.steps());
  const auto blocks = static_cast<unsigned>(rows * columns);
  if (packers > 0) pack_kernel<<<packers, lanes, 0, stream>>>(layer);
  if (blocks > 0) multiply_kernel<<<blocks, lanes, 0, stream>>>(layer);
  return hipGetLastError();
}
