// The tensor cores' part of a split product; see plan_split.hpp.
#pragma once

#include "gpu/device/common.hpp"
#include "platforms/cuda/hopper/plan_split.hpp"
#include "platforms/cuda/hopper/schedule.cuh"

namespace matloom::gpu::cuda {

/// The exponents of a tile's lines.
class Exponents {
 public:
  __device__ Exponents(const HopperArguments& args, const Operands& operands, const Tile& tile)
      : rows_(find(operands.a, args.a, tile.a_plane) + tile.top),
        cols_(find(operands.b, args.b, tile.b_plane) + tile.left),
        row_count_(static_cast<int>(args.problem.m) - tile.top),
        col_count_(static_cast<int>(args.problem.n) - tile.left) {}

  /// For a whole warp.
  [[nodiscard]] __device__ bool all_sliced() const {
    bool sliced = true;
#pragma unroll
    for (int i = 0; i < redo_tile; i += 32) {
      const int line = i + static_cast<int>(threadIdx.x % 32);
      sliced &= (row(line) != unsliced) & (col(line) != unsliced);
    }
    return __all_sync(~0U, sliced);
  }

  /// Undoes the scaling in two halves, since the whole may lie outside the range of f32.
  template <int Sums>
  __device__ __forceinline__ void unscale(std::uint32_t (&sums)[Sums], int first_row) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const auto power = [](int exponent) { return __int_as_float((127 + exponent) << 23); };
#pragma unroll
    for (int i = 0; i < Sums; ++i) {
      const int exponent =
          row(first_row + i / 2 % 2 * 8 + lane / 4) + col(i / 4 * 8 + lane % 4 * 2 + i % 2);
      const int half = exponent >> 1;
      sums[i] = __float_as_uint(__uint_as_float(sums[i]) * power(half) * power(exponent - half));
    }
  }

 private:
  static __device__ const std::int16_t* find(const void* slices, const Mapping& x, int plane) {
    const Index lines = x.across ? x.length : x.rows;
    // They follow the last plane, and an f16 is as large as an exponent.
    return static_cast<const std::int16_t*>(slices) + x.planes * x.plane_stride +
           plane / 2 * ((lines + redo_tile - 1) / redo_tile * redo_tile);
  }
  [[nodiscard]] __device__ int row(int i) const { return i < row_count_ ? rows_[i] : 0; }
  [[nodiscard]] __device__ int col(int j) const { return j < col_count_ ? cols_[j] : 0; }

  const std::int16_t* rows_;
  const std::int16_t* cols_;
  int row_count_;
  int col_count_;
};

}  // namespace matloom::gpu::cuda
