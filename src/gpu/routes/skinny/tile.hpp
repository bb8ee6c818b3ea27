// A sub-group's sums in the skinny route's streaming kernel, and their way to C.
#pragma once

#include "gpu/device/store.hpp"
#include "gpu/routes/skinny/panel.hpp"
#include "gpu/routes/skinny/share.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A sub-group's 16 by 16 sums.
template <class T>
struct SkinnyTile {
  using Instruction = StreamEngine<T>;
  typename Instruction::Sum sums[lane_sums] = {};

  /// Where this thread's sum `i` is.
  static MATLOOM_DEVICE int row(int i) {
    return static_cast<int>(Instruction::lane_cell().row + Instruction::cell(i).row);
  }
  static MATLOOM_DEVICE int col(int i) {
    return static_cast<int>(Instruction::lane_cell().col + Instruction::cell(i).col);
  }
  [[nodiscard]] MATLOOM_DEVICE SumOf<T> sum(int i) const { return static_cast<SumOf<T>>(sums[i]); }

  /// Adds the fragments of a step at `k`, `k + k_step` and so on. `read(k, both_halves, a, b)`
  /// fetches one. Without `both_halves`, only the first 8 columns matter.
  template <class Read>
  MATLOOM_DEVICE void add(bool both_halves, int k, int k_step, int depth, Read read) {
    if (both_halves) return add_columns<true>(k, k_step, depth, read);
    add_columns<false>(k, k_step, depth, read);
  }

 private:
  template <bool BothHalves, class Read>
  MATLOOM_DEVICE void add_columns(int k, int k_step, int depth, Read read) {
    constexpr bool halves = sizeof(T) == 2;
    constexpr int words = Instruction::words;
    using Fragment = typename ElementLoads<Instruction, T, true>::Fragment;
    // In f16 and bf16 an engine may truncate its sums instead of rounding them. So it gets a new,
    // short chain for each step, and we add the chains.
    SkinnyTile fresh;
    const auto multiply = [&](const Fragment& a, const Fragment& b) {
      typename Instruction::Word x[words];
      typename Instruction::Word y[words];
#pragma unroll
      for (int i = 0; i < words; ++i) {
        x[i] = a[i];
        y[i] = b[i];
      }
      Instruction::template multiply<BothHalves ? 0 : left_half>(halves ? fresh.sums : sums, x, y);
    };
    Fragment a[2];
    Fragment b[2] = {};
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
      for (int i = 0; i < lane_sums; ++i) sums[i] += fresh.sums[i];
    }
  }
};

/// Stores tiles that one sub-group has summed alone, down the lines of a block.
template <class T>
class TileWriter {
  using Instruction = StreamEngine<T>;

 public:
  MATLOOM_DEVICE TileWriter(const SkinnyArguments& args, const Operands& operands,
                            const ProblemStore<SumOf<T>>& store, const SkinnyShare<T>& share,
                            int first_col)
      : args_(args),
        store_(store),
        share_(share),
        first_col_(first_col),
        cols_(static_cast<int>(args.problem.n) - first_col),
        first_(static_cast<T*>(operands.c) + share.item +
               (share.first_line + SkinnyTile<T>::row(0)) * args.problem.c.strides.row +
               (first_col + SkinnyTile<T>::col(0)) * args.problem.c.strides.col) {}

  MATLOOM_DEVICE void write(const SkinnyTile<T>& tile, int line) const {
    const SkinnyStores stores = args_.stream.stores;
    const int rows = share_.lines - line;
    if (stores == SkinnyStores::general) return put(tile, line, rows);
    const Strides strides = args_.problem.c.strides;
    const auto exists = [&](int i) { return tile.row(i) < rows && tile.col(i) < cols_; };
    const auto element = [&](int i) {
      const SumCell cell = Instruction::cell(i);
      return first_ + (line + static_cast<int>(cell.row)) * strides.row + cell.col * strides.col;
    };
    SumOf<T> values[lane_sums];
#pragma unroll
    for (int i = 0; i < lane_sums; ++i) values[i] = tile.sum(i);
    store_.template apply<T>(
        values, [&](int i) { return cell_of(line, i); },
        [&](auto& old, int) {
#pragma unroll
          for (int i = 0; i < lane_sums; ++i) {
            if (exists(i)) old[i] = *element(i);
          }
        });
    const auto elements = store_.template round<T, lane_sums>(values);

    if constexpr (requires { Instruction::template store_halves<true>(first_, 0, elements, 0); }) {
      if (stores == SkinnyStores::quads) {
        return Instruction::template store_halves<false>(element(0), strides.row, elements, rows);
      }
      if (stores == SkinnyStores::turned_quads) {
        return Instruction::template store_halves<true>(element(0), strides.col, elements, cols_);
      }
    }
    if (Instruction::sum_run == 2 && stores == SkinnyStores::pairs) {
#pragma unroll
      for (int i = 0; i < lane_sums; i += 2) {
        if (!exists(i)) continue;
        const SumCell cell = Instruction::cell(i);
        *reinterpret_cast<Pack<T, 2>*>(first_ + (line + static_cast<int>(cell.row)) * strides.row +
                                       cell.col) = {elements.at[i], elements.at[i + 1]};
      }
    } else {
#pragma unroll
      for (int i = 0; i < lane_sums; ++i) {
        if (exists(i)) *element(i) = elements.at[i];
      }
    }
  }

 private:
  [[nodiscard]] MATLOOM_DEVICE Cell cell_of(int line, int i) const {
    return {share_.first_line + line + SkinnyTile<T>::row(i), first_col_ + SkinnyTile<T>::col(i)};
  }

  MATLOOM_DEVICE void put(SkinnyTile<T> tile, int line, int rows) const {
#pragma unroll 1
    for (int i = 0; i < lane_sums; ++i) {
      if (tile.row(i) < rows && tile.col(i) < cols_)
        store_.put(share_.item, cell_of(line, i), tile.sum(0));
        // Registers cannot be indexed by a variable, so the sums move down instead.
#pragma unroll
      for (int j = 1; j < lane_sums; ++j) tile.sums[j - 1] = tile.sums[j];
    }
  }

  const SkinnyArguments& args_;
  const ProblemStore<SumOf<T>>& store_;
  const SkinnyShare<T>& share_;
  int first_col_;
  int cols_;
  T* first_;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
