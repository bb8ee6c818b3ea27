// For a dense result. A sub-group keeps the sums of a window of a row in shared memory, and adds
// one row of B after the other to them.
#pragma once

#include "gpu/routes/results/methods.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class T>
struct Window {
  static constexpr int cols = 3072 / sizeof(T);

  T sums[cols];
  T totals[cols];  ///< of earlier entries of A, so that no chain of additions is long
  // Each lane's part of a row of B, and its factor.
  int first[subgroup_lanes];
  int last[subgroup_lanes];
  T factor[subgroup_lanes];

  /// Adds the terms of these entries of A that lie in `width` columns from `low` on.
  MATLOOM_INLINE void add(const RowArguments& args, Index entry, Index end, int low, int width) {
    const Rows& b = args.b;
    const auto lane = static_cast<int>(lane_id());
    for (; entry < end; entry += subgroup_lanes) {
      int from = 0, to = 0;
      if (entry + lane < end) {
        const int own = static_cast<int>(entry) + lane, k = args.a.cols[own];
        from = b.find(b.starts[k], b.starts[k + 1], low);
        to = b.find(from, b.starts[k + 1], Index{low} + width);
        factor[lane] = conjugate_if(args.sink.flips_a, args.a.value<T>(own));
      }
      first[lane] = from;
      last[lane] = to;
      sync_lanes();
      for (LaneMask left = ballot(to > from); left != 0;) {
        const int source = highest_bit(left);
        left ^= LaneMask{1} << source;
        add_part(b, source, low);
        sync_lanes();
      }
    }
  }

 private:
  /// The lane that has the first of several duplicates adds them all.
  MATLOOM_INLINE void add_part(const Rows& b, int source, int low) {
    const int from = first[source], to = last[source];
    for (Index at = Index{from} + lane_id(); at < to; at += subgroup_lanes) {
      auto i = static_cast<int>(at);
      const int col = b.cols[i];
      if (b.has_duplicates && i > from && b.cols[i - 1] == col) continue;
      do {
        sums[col - low] = add_term(factor[source], b.value<T>(i), sums[col - low]);
        ++i;
      } while (b.has_duplicates && i < to && b.cols[i] == col);
    }
  }
};

template <class T>
MATLOOM_KERNEL(row_threads)
write_windows(const Given<RowArguments> args, const Operands /*operands*/,
              const Index first_block) {
  constexpr int cols = Window<T>::cols;
  struct Windows {
    Window<T> of[row_subgroups];
  };
  wait_for_earlier_kernel();
  Index row = (first_block + block_id()) * row_subgroups + subgroup_id();
  const auto low = static_cast<int>(take_digit(row, (Index{args.n} + cols - 1) / cols) * cols);
  if (row >= args.m) return;
  const int width = min(+cols, args.n - low), lane = static_cast<int>(lane_id());
  Window<T>& window = shared_object<Windows>().of[subgroup_id()];
  for (int i = lane; i < width; i += subgroup_lanes) window.sums[i] = window.totals[i] = {};
  const Index end = args.a.starts[row + 1];
  for (Index entry = args.a.starts[row]; entry < end; entry += longest_row_chain) {
    window.add(args, entry, min(entry + longest_row_chain, end), low, width);
    for (int i = lane; i < width; i += subgroup_lanes) {
      window.totals[i] = window.totals[i] + window.sums[i];
      window.sums[i] = {};
    }
  }
  const Strides strides = args.sink.c.strides;
  for (int i = lane; i < width; i += subgroup_lanes)
    args.sink.put(row * strides.row + (low + i) * strides.col, window.totals[i]);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
