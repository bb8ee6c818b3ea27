// For a short row of A. Each lane of a team walks one row of B, and in each step those with the
// least column add their terms. The result's row comes out sorted, and needs no memory on the way.
#pragma once

#include "gpu/routes/results/methods.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A team without work has a negative `row`.
template <class T>
MATLOOM_INLINE void merge_row(const RowArguments& args, int row, int team) {
  const Rows& b = args.b;
  const int member = static_cast<int>(lane_id()) & (team - 1);
  int next = 0, last = 0;
  T factor{}, kept{};
  if (row >= 0 && member < args.a.length(row)) {
    const int entry = args.a.starts[row] + member, k = args.a.cols[entry];
    next = b.starts[k];
    last = b.starts[k + 1];
    if constexpr (!counts<T>) factor = conjugate_if(args.sink.flips_a, args.a.value<T>(entry));
  }
  int col = next < last ? b.cols[next] : no_column, count = 0, kept_col = no_column;
  for (int step = 0;; ++step) {
    const int least = team_min(col, team);
    const bool goes_on = ballot(least != no_column) != 0;
    count += least != no_column ? 1 : 0;
    T sum{};
    for (; col == least && col != no_column; col = ++next < last ? b.cols[next] : no_column) {
      if constexpr (!counts<T>) sum = add_term(factor, b.value<T>(next), sum);
    }
    if constexpr (!counts<T>) {
      // Each member keeps one entry, and they store those together.
      sum = team_sum(sum, team);
      const int turn = step & (team - 1);
      if (turn == member) {
        kept = sum;
        kept_col = least;
      }
      if ((turn == team - 1 || !goes_on) && kept_col != no_column) {
        args.sink.put_entry(args.starts[row] + step - turn + member, kept_col, kept);
        kept_col = no_column;
      }
    }
    if (!goes_on) break;
  }
  if (counts<T> && row >= 0 && member == 0) args.starts[row] = count;
}

template <class T>
MATLOOM_KERNEL(row_threads)
merge_rows(const Given<RowArguments> args, const Operands /*operands*/, const Index first_block) {
  wait_for_earlier_kernel();
  if (args.team_log == subgroup_log) {
    return for_each_row(args, Method::merge, first_block,
                        [&](int row) { merge_row<T>(args, row, subgroup_lanes); });
  }
  const Index row = ((first_block + block_id()) * row_threads + thread_id()) >> args.team_log;
  const bool is_own = row < args.m && args.methods[row] == Method::team_merge;
  merge_row<T>(args, is_own ? static_cast<int>(row) : -1, 1 << args.team_log);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
