// Cutting a pass over arrays into work for threads.
#pragma once

#include <algorithm>

#include "cpu/costs.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {

/// The first number from `low` up to `high` for which `before` is false, or `high`.
template <class Predicate>
Index first_not(Index low, Index high, Predicate before) {
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    before(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

/// Where share `share` of `shares` equal ones starts.
inline Index share_start(Index total, Index share, Index shares) {
  return total / shares * share + total % shares * share / shares;
}

/// The most cycles between reports to a `Watch`. An entry that misses every cache takes tens of
/// times its estimate.
inline constexpr double longest_task = 1e7;

/// Calls `body(first, last)` for runs that cover `count` items, which take `cycles` in all.
template <class Body>
void for_each_share(Index count, double cycles, const Machine& machine, const Body& body) {
  const int threads = useful_threads(cycles, machine);
  const auto rounds = static_cast<Index>(cycles / threads / longest_task) + 1;
  const Index tasks = std::min(count, threads * rounds);
  parallel_for({threads, tasks, 0}, [&](Index task, std::byte*) {
    body(share_start(count, task, tasks), share_start(count, task + 1, tasks));
    if (rounds > 1) Watch::stay_alert();
  });
}

}  // namespace matloom::cpu
