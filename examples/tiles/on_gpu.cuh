// Runs a layer's tasks on a GPU, one to a warp.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

/// The warps of a thread block form a square, so that each block of A and B serves two from the L1.
inline constexpr int warps_each_way = 2;
inline constexpr int warps = warps_each_way * warps_each_way;

template <class Layer>
__global__ void __launch_bounds__(32 * warps) pack_kernel(const Layer layer) {
  const std::ptrdiff_t task = std::ptrdiff_t{blockIdx.x} * warps + threadIdx.y;
  const std::ptrdiff_t block = task / layer.steps(), step = task % layer.steps();
  if (block < layer.row_blocks()) {
    layer.pack_a(block, step);
  } else if (block - layer.row_blocks() < layer.column_blocks()) {
    layer.pack_b(block - layer.row_blocks(), step);
  }
}

template <class Layer>
__global__ void __launch_bounds__(32 * warps, 2) multiply_kernel(const Layer layer) {
  const std::ptrdiff_t row = blockIdx.x * warps_each_way + threadIdx.y / warps_each_way;
  const std::ptrdiff_t column = blockIdx.y * warps_each_way + threadIdx.y % warps_each_way;
  if (row < layer.row_blocks() && column < layer.column_blocks()) layer.multiply(row, column, 1);
}

template <class Layer>
cudaError_t run_on_gpu(const Layer& layer, cudaStream_t stream = nullptr) {
  const auto groups = [](std::ptrdiff_t tasks, int size) {
    return static_cast<unsigned>((tasks + size - 1) / size);
  };
  const dim3 threads(32, warps);
  const unsigned packers =
      groups((layer.row_blocks() + layer.column_blocks()) * layer.steps(), warps);
  const dim3 grid(groups(layer.row_blocks(), warps_each_way),
                  groups(layer.column_blocks(), warps_each_way));
  if (packers > 0) pack_kernel<<<packers, threads, 0, stream>>>(layer);
  if (grid.x > 0 && grid.y > 0) multiply_kernel<<<grid, threads, 0, stream>>>(layer);
  return cudaGetLastError();
}
