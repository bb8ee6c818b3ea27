// A warp's sums in the skinny route's streaming kernel. f32 is multiplied and summed as f64.
#pragma once

#include "gpu/device/store.hpp"
#include "gpu/routes/skinny/panel.hpp"
#include "gpu/routes/skinny/share.hpp"
#include "platforms/cuda/ptx/warps.cuh"

namespace matloom::cuda {

/// A warp's 16 by 16 sums.
template <class T>
struct SkinnyTile {
  static constexpr bool halves = sizeof(T) == 2;
  std::conditional_t<halves, float, double> sums[2][4] = {};

  /// Where this thread's sum `i` of 8 is.
  static __device__ int row(int i) { return static_cast<int>(threadIdx.x % 32 / 4) + (i & 2) * 4; }
  static __device__ int col(int i) {
    return static_cast<int>(threadIdx.x % 4 * 2) + (i & 4) * 2 + (i & 1);
  }
  [[nodiscard]] __device__ SumOf<T> sum(int i) const {
    return static_cast<SumOf<T>>(sums[i / 4][i % 4]);
  }

  /// Adds the slices of a step at `k`, `k + k_step` and so on. `read(k, both_halves, a, b)`
  /// fetches one. Without `both_halves`, only the first 8 columns matter.
  template <class Read>
  __device__ void add(bool both_halves, int k, int k_step, int depth, Read read) {
    if (both_halves) return add_columns<true>(k, k_step, depth, read);
    add_columns<false>(k, k_step, depth, read);
  }

 private:
  template <bool BothHalves, class Read>
  __device__ void add_columns(int k, int k_step, int depth, Read read) {
    using Word = typename PanelReader<T>::Word;
    // With halves the tensor cores cut sums off instead of rounding them, so they get short ones.
    SkinnyTile fresh;
    const auto multiply = [&](const Word(&a)[4], const Word(&b)[4]) {
#pragma unroll
      for (int j = 0; j < (BothHalves ? 2 : 1); ++j) {
        const Word column[] = {b[j], b[j + 2]};
        if constexpr (halves) {
          mma<T>(fresh.sums[j], a, column);
        } else {
          mma<8>(sums[j], a, column);
        }
      }
    };
    Word a[2][4];
    Word b[2][4];
#pragma unroll 1
    for (; k + k_step < depth; k += 2 * k_step) {
      read(k, BothHalves, a[0], b[0]);
      read(k + k_step, BothHalves, a[1], b[1]);
      multiply(a[0], b[0]);
      multiply(a[1], b[1]);
    }
    if (k < depth) {
      read(k, BothHalves, a[0], b[0]);
      multiply(a[0], b[0]);
    }
    if constexpr (halves) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] += fresh.sum(i);
    }
  }
};

/// Stores tiles that one warp has summed alone, down the lines of a block.
template <class T>
class TileWriter {
 public:
  __device__ TileWriter(const SkinnyArguments& args, const Operands& operands,
                        const Store<SumOf<T>>& store, const SkinnyShare<T>& share, int first_col)
      : args_(args),
        store_(store),
        share_(share),
        first_col_(first_col),
        cols_(static_cast<int>(args.product.n) - first_col),
        first_(static_cast<T*>(operands.c) + share.item +
               (share.first_line + SkinnyTile<T>::row(0)) * args.product.c.strides.row +
               (first_col + SkinnyTile<T>::col(0)) * args.product.c.strides.col) {}

  __device__ void write(const SkinnyTile<T>& tile, int line) const {
    const SkinnyStores stores = args_.stream.stores;
    const int rows = share_.lines - line;
    if (stores == SkinnyStores::general) return put(tile, line, rows);
    const auto exists = [&](int i) { return tile.row(i) < rows && tile.col(i) < cols_; };
    const auto [row_stride, col_stride] = args_.product.c.strides;
    T* const to[] = {first_ + line * row_stride, first_ + (line + 8) * row_stride};
    const auto element = [&](int i) { return to[i / 2 % 2] + (i / 4 * 8 + i % 2) * col_stride; };
    SumOf<T> values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = store_.scale(tile.sum(i));
    if (store_.reads_c()) {
      T old[8] = {};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (exists(i)) old[i] = *element(i);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if constexpr (sizeof(T) == 2) {
          values[i] = store_.add(widen(old[i]), values[i]);
        } else {
          values[i] = store_.add(old[i], values[i]);
        }
      }
    }
    Pack<T, 2> pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (sizeof(T) == 2) {
        pairs[i] = detail::bit_cast<Pack<T, 2>>(narrow_pair<T>(values[2 * i], values[2 * i + 1]));
      } else {
        pairs[i] = {values[2 * i], values[2 * i + 1]};
      }
    }
    if constexpr (sizeof(T) == 2) {
      const auto word = [&](int i) { return detail::bit_cast<unsigned>(pairs[i]); };
      if (stores == SkinnyStores::quads) {
        write_quad(to[0], word(0), word(2), tile.row(0) < rows);
        write_quad(to[1], word(1), word(3), tile.row(2) < rows);
        return;
      }
      if (stores == SkinnyStores::turned_quads) {
        const auto turn = [&](int i) { return transpose_halves(word(i)); };
        T* const turned = to[0] + (tile.row(0) - tile.col(0)) * (col_stride - 1);
        write_quad(turned, turn(0), turn(1), tile.row(0) < cols_);
        write_quad(turned + 8 * col_stride, turn(2), turn(3), tile.row(2) < cols_);
        return;
      }
    }
    if (stores == SkinnyStores::pairs) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (exists(2 * i)) *reinterpret_cast<Pack<T, 2>*>(to[i % 2] + i / 2 * 8) = pairs[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (exists(i)) *element(i) = pairs[i / 2].at[i % 2];
      }
    }
  }

 private:
  /// Four threads have a pair of halves at `to` and one 8 further on. Neighbours trade one, so that
  /// a single store fills the sector.
  static __device__ void write_quad(T* to, unsigned left, unsigned right, bool exists) {
    const bool odd = threadIdx.x % 2 != 0;
    const unsigned other = __shfl_xor_sync(~0U, odd ? left : right, 1);
    if (exists)
      *reinterpret_cast<uint2*>(to + (odd ? 6 : 0)) = {odd ? other : left, odd ? right : other};
  }

  __device__ void put(SkinnyTile<T> tile, int line, int rows) const {
#pragma unroll 1
    for (int i = 0; i < 8; ++i) {
      if (tile.row(i) < rows && tile.col(i) < cols_) {
        store_.put(share_.item, share_.first_line + line + tile.row(i), first_col_ + tile.col(i),
                   tile.sum(0));
      }
      // Registers cannot be indexed.
#pragma unroll
      for (int j = 0; j < 7; ++j) tile.sums[j / 4][j % 4] = tile.sums[(j + 1) / 4][(j + 1) % 4];
    }
  }

  const SkinnyArguments& args_;
  const Store<SumOf<T>>& store_;
  const SkinnyShare<T>& share_;
  int first_col_;
  int cols_;
  T* first_;
};

}  // namespace matloom::cuda
