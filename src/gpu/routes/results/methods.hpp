// Each row of a product of two sparse matrices takes one of several methods.
#pragma once

#include "gpu/routes/results/rows.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

enum class Method : std::uint8_t {
  none,        ///< the row has no terms
  team_merge,  ///< see merge.hpp
  merge,       ///< the same by a whole sub-group
  ranks,       ///< see ranks.hpp
  sorting,     ///< see sorted_terms.hpp
};

inline constexpr int row_subgroups = 4;
inline constexpr int row_threads = row_subgroups * subgroup_lanes;
/// So many entries of A may add to one sum in single precision.
inline constexpr int longest_row_chain = 4096;

/// A kernel whose `T` is this only counts each row's entries.
struct Counting {};
template <class T>
inline constexpr bool counts = std::is_same_v<T, Counting>;

struct RowArguments {
  Rows a;
  Rows b;  ///< with sorted columns
  int m;
  int n;
  const Method* methods;
  Index* starts;  ///< of the result's rows; their lengths at first
  Sink sink;
  int team_log = subgroup_log;
  const int* ranked_rows = nullptr;
};

/// So many sub-groups look for the rows of a method. Each looks at one row for each lane at most.
MATLOOM_HOST_DEVICE constexpr Index seeking_subgroups(Index rows) {
  constexpr Index plenty = 1 << 14;
  const Index fewest = (rows + subgroup_lanes - 1) / subgroup_lanes;
  return rows <= plenty ? rows : fewest > plenty ? fewest : plenty;
}

/// Calls `body(row)`, with all lanes, for each of the sub-group's rows that has this method.
template <class Body>
MATLOOM_INLINE void for_each_row(const RowArguments& args, Method method, Index first_block,
                                 Body body) {
  const Index subgroup = (first_block + block_id()) * row_subgroups + subgroup_id();
  const Index apart = seeking_subgroups(args.m), own = subgroup + lane_id() * apart;
  LaneMask found = ballot(subgroup < apart && own < args.m && args.methods[own] == method);
  while (found != 0) {
    const int lane = highest_bit(found);
    found ^= LaneMask{1} << lane;
    body(static_cast<int>(subgroup + lane * apart));
  }
}

template <auto Function>
void launch_rows(const RowArguments& args, Index subgroups, const Stream& stream) {
  if (subgroups == 0) return;
  const Kernel kernel{entry_of<Function>(), ceil_div(subgroups, row_subgroups), row_threads};
  stream.platform.launch(kernel, &args, {}, stream, false);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
