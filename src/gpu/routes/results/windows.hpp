// For a row whose terms crowd into few ranges of columns, and for a dense result. A sub-group keeps
// the sums of a window of columns in shared memory, and adds one row of B after the other to them.
#pragma once

#include "gpu/routes/results/methods.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int window_bytes = 6144;

MATLOOM_HOST_DEVICE constexpr int window_cols(int sum_bytes) { return window_bytes / sum_bytes; }

template <class T>
struct Window {
  static constexpr int cols = window_cols(sizeof(T) < 4 ? 4 : sizeof(T));

  T sums[cols];
  bool seen[cols];
  // Each lane's part of a row of B, and its factor.
  int first[subgroup_lanes];
  int last[subgroup_lanes];
  T factor[subgroup_lanes];

  static MATLOOM_INLINE Window& own() {
    struct All {
      Window of[row_subgroups];
    };
    return shared_object<All>().of[subgroup_id()];
  }

  MATLOOM_INLINE void clear(int width) {
    sync_lanes();
    for (auto i = static_cast<int>(lane_id()); i < width; i += subgroup_lanes) {
      sums[i] = {};
      seen[i] = false;
    }
  }

  /// Adds the terms of these entries of A that lie in `width` columns from `low` on. Returns the
  /// least column after those that this lane has met.
  MATLOOM_INLINE int add(const RowArguments& args, Index entry, Index end, int low, int width) {
    const Rows& b = args.b;
    const auto lane = static_cast<int>(lane_id());
    int after = no_column;
    for (; entry < end; entry += subgroup_lanes) {
      int from = 0, to = 0;
      if (entry + lane < end) {
        const int k = args.a.cols[entry + lane], stop = b.starts[k + 1];
        from = b.find(b.starts[k], stop, low);
        to = b.find(from, stop, Index{low} + width);
        if (to < stop) after = min(after, b.cols[to]);
        if constexpr (!counts<T>)
          factor[lane] =
              conjugate_if(args.sink.flips_a, args.a.value<T>(static_cast<int>(entry) + lane));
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
    return after;
  }

 private:
  /// The lane that has the first of several duplicates adds them all.
  MATLOOM_INLINE void add_part(const Rows& b, int source, int low) {
    const int from = first[source], to = last[source];
    for (Index at = Index{from} + lane_id(); at < to; at += subgroup_lanes) {
      auto i = static_cast<int>(at);
      const int col = b.cols[i];
      if (b.has_duplicates && i > from && b.cols[i - 1] == col) continue;
      seen[col - low] = true;
      if constexpr (!counts<T>) {
        do {
          sums[col - low] = add_term(factor[source], b.value<T>(i), sums[col - low]);
        } while (b.has_duplicates && ++i < to && b.cols[i] == col);
      }
    }
  }
};

template <class T>
MATLOOM_KERNEL(row_threads)
sum_in_windows(const Given<RowArguments> args, const Operands /*operands*/,
               const Index first_block) {
  wait_for_earlier_kernel();
  Window<T>& window = Window<T>::own();
  const auto lane = static_cast<int>(lane_id());
  for_each_row(args, Method::windows, first_block, [&](int row) {
    Index at = counts<T> ? 0 : args.starts[row];
    // The first window is empty, and only finds where the next one starts.
    for (int low = 0, width = 0; low != no_column; width = min(+Window<T>::cols, args.n - low)) {
      window.clear(width);
      const int after = window.add(args, args.a.starts[row], args.a.starts[row + 1], low, width);
      for (int first = 0; first < width; first += subgroup_lanes) {
        const int i = first + lane;
        const bool has_entry = i < width && window.seen[i];
        const LaneMask entries = ballot(has_entry);
        if constexpr (!counts<T>) {
          const int before = count_bits(entries & ((LaneMask{1} << lane) - 1));
          if (has_entry) args.sink.put_entry(at + before, low + i, window.sums[i]);
        }
        at += count_bits(entries);
      }
      low = team_min(after, subgroup_lanes);
    }
    if (counts<T> && lane == 0) args.starts[row] = at;
  });
}

/// A window of a dense result is half as wide. The other half of the sums holds those of earlier
/// entries of A, so that no chain of additions is long.
template <class T>
inline constexpr int dense_window_cols = Window<T>::cols / 2;

template <class T>
MATLOOM_KERNEL(row_threads)
write_windows(const Given<RowArguments> args, const Operands /*operands*/,
              const Index first_block) {
  constexpr int cols = dense_window_cols<T>, chain = 4096;
  wait_for_earlier_kernel();
  Index row = (first_block + block_id()) * row_subgroups + subgroup_id();
  const auto low = static_cast<int>(take_digit(row, (Index{args.n} + cols - 1) / cols) * cols);
  if (row >= args.m) return;
  const int width = min(+cols, args.n - low), lane = static_cast<int>(lane_id());
  Window<T>& window = Window<T>::own();
  window.clear(2 * cols);
  T* const totals = window.sums + cols;
  const Index end = args.a.starts[row + 1];
  for (Index entry = args.a.starts[row]; entry < end; entry += chain) {
    window.add(args, entry, min(entry + chain, end), low, width);
    for (int i = lane; i < width; i += subgroup_lanes) {
      totals[i] = totals[i] + window.sums[i];
      window.sums[i] = {};
    }
  }
  sync_lanes();
  const Strides strides = args.sink.c.strides;
  for (int i = lane; i < width; i += subgroup_lanes)
    args.sink.put(row * strides.row + (low + i) * strides.col, totals[i]);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
