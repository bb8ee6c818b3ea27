// The tile example on tensor cores, and the same loops written in `mma`.
#include <cstdint>

#include "layer.hpp"
#include "on_gpu.cuh"

namespace bench {
namespace {

constexpr int down = 4, across = 4;
using Tiled = Example<matloom::Arch::nvidia_gpu_sm_80, down, across>;

/// Takes from the example only its sizes and pointers, and handles only whole blocks.
struct Direct : Tiled {
  static constexpr int height = 16 * down, width = 16 * across, depth = 16;

  /// This lane's registers for the first tile of a packed block; the next tile's are 32 further on.
  __device__ uint4* registers(A* packed, int tiles, Index block, Index step) const {
    return reinterpret_cast<uint4*>(packed) + (block * steps() + step) * tiles * 32 + threadIdx.x;
  }

  __device__ void pack_a(Index row_block, Index step) const {
    const A* from =
        a + (row_block * height + threadIdx.x / 4) * k + step * depth + threadIdx.x % 4 * 2;
    const auto at = [&](int i, int p) {
      return __ldg(reinterpret_cast<const std::uint32_t*>(from + i * k + p));
    };
#pragma unroll
    for (int i = 0; i < height; i += 16) {
      registers(packed_a, down, row_block, step)[2 * i] = {at(i, 0), at(i + 8, 0), at(i, 8),
                                                           at(i + 8, 8)};
    }
  }

  __device__ void pack_b(Index column_block, Index step) const {
    const B* from =
        b + (step * depth + threadIdx.x % 4 * 2) * n + column_block * width + threadIdx.x / 4;
    const auto at = [&](int p, int j) {
      return __ldg(&from[p * n + j].bits) | std::uint32_t{__ldg(&from[(p + 1) * n + j].bits)} << 16;
    };
#pragma unroll
    for (int j = 0; j < width; j += 16) {
      registers(packed_b, across, column_block, step)[2 * j] = {at(0, j), at(8, j), at(0, j + 8),
                                                                at(8, j + 8)};
    }
  }

  __device__ static void mma(float4& sum, const uint4& x, std::uint32_t y0, std::uint32_t y1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
        : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(y0), "r"(y1));
  }

  __device__ void multiply(Index row_block, Index column_block, Index /*always_one*/) const {
    const uint4* next_a = registers(packed_a, down, row_block, 0);
    const uint4* next_b = registers(packed_b, across, column_block, 0);
    const Index column = column_block * width + threadIdx.x % 4 * 2;
    float4 sums[down][2 * across];
#pragma unroll
    for (int j = 0; j < 2 * across; ++j) {
      const float2 offsets = *reinterpret_cast<const float2*>(bias + column + 8 * j);
#pragma unroll
      for (auto& line : sums) line[j] = {offsets.x, offsets.y, offsets.x, offsets.y};
    }
#pragma unroll 2
    for (Index step = steps(); step > 0; --step, next_a += down * 32, next_b += across * 32) {
      uint4 left[down], right[across];
#pragma unroll
      for (int i = 0; i < down; ++i) left[i] = next_a[32 * i];
#pragma unroll
      for (int j = 0; j < across; ++j) right[j] = next_b[32 * j];
#pragma unroll
      for (int i = 0; i < down; ++i) {
#pragma unroll
        for (int j = 0; j < across; ++j) {
          mma(sums[i][2 * j], left[i], right[j].x, right[j].y);
          mma(sums[i][2 * j + 1], left[i], right[j].z, right[j].w);
        }
      }
    }
    float* to = c + (row_block * height + threadIdx.x / 4) * n + column;
    const auto put = [&](int i, int j, float x, float y) {
      *reinterpret_cast<float2*>(to + i * n + j) = {x < 0 ? 0 : x, y < 0 ? 0 : y};
    };
#pragma unroll
    for (int i = 0; i < down; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * across; ++j) {
        put(16 * i, 8 * j, sums[i][j].x, sums[i][j].y);
        put(16 * i + 8, 8 * j, sums[i][j].z, sums[i][j].w);
      }
    }
  }
};

}  // namespace

BENCH_EXPORT int with_tiles(const LayerJob* job) {
  return run_on_gpu(job->as<Tiled>(), static_cast<cudaStream_t>(job->stream));
}

BENCH_EXPORT int direct(const LayerJob* job) {
  return run_on_gpu(Direct{job->as<Tiled>()}, static_cast<cudaStream_t>(job->stream));
}

}  // namespace bench
