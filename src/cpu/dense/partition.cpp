#include "cpu/dense/partition.hpp"

#include <algorithm>
#include <limits>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

constexpr double most_tasks_per_thread = 8;

/// How many tasks one thread's `cycles` of work are cut into, so that cores of different speeds
/// finish together. A task takes at least `least` cycles, or a third of that on a matrix engine,
/// which slows by up to four times when the other thread of its core is busy.
Index tasks_in(double cycles, double least, const Format& format) {
  return static_cast<Index>(
      std::clamp(cycles / least * (is_engine(format) ? 3 : 1), 1.0, most_tasks_per_thread));
}

/// Cuts `extent` evenly, and returns the size of one range, in whole `step`s. The number of ranges
/// is the smallest multiple of `cuts` that keeps their size within `most`.
Index cut_size(Index extent, Index cuts, Index most, Index step) {
  if (cuts == 1 && extent <= most) return extent;
  cuts = round_up(ceil_div(extent, std::max(round_down(most, step), step)), cuts);
  return std::min(extent, round_up(ceil_div(extent, cuts), step));
}

/// The cycles that a task takes for each step of K. A counts twice if it is packed, since only
/// reading it in place overlaps the arithmetic.
double task_cost(const BlockedPlan& plan, Index rows, Index cols) {
  const Format& format = *plan.format;
  const double traffic =
      bytes_of(2, cols, format.b) + bytes_of(plan.pack_a ? 2 : 1, rows, format.a);
  return area(rows, plan.dots ? cols : round_up(cols, format.lanes)) / format.rate +
         traffic / bytes_per_cycle;
}

}  // namespace

void partition(BlockedPlan& plan, const Problem& p, const Machine& machine, Index most_rows,
               Index most_cols) {
  constexpr double least_cycles = 700'000;  // a task this long loses little to its own packing
  const Format& format = *plan.format;
  const double cycles = estimate_cycles(p, format);
  const int threads = useful_threads(cycles, machine);
  const Index wanted =
      threads == 1 ? 1 : threads * tasks_in(cycles / threads, least_cycles, format);
  const Index items = batch_count(p.batch);
  const Index products = items * plan.k_parts;
  plan.work.threads = threads;
  plan.task_items = threads == 1 ? items : std::max<Index>(1, items / (4 * wanted));

  Index cuts = ceil_div(wanted, products);
  // Half of a triangle's tasks are empty and those on the diagonal are short, so it needs more of
  // them to keep the threads equally busy.
  if (computed_triangle(p) != Triangle::full && cuts > 1) {
    cuts = std::max(2 * cuts, 6 * ceil_div(threads, products));
  }
  const Index row_step = plan.dots ? plan.tile_rows : format.block;
  const Index col_step = plan.dots || p.n >= cuts * plan.tile_cols ? plan.tile_cols : format.lanes;
  double best = std::numeric_limits<double>::infinity();
  for (Index across = 1; across <= cuts; ++across) {
    if (cuts % across != 0) continue;
    const Index rows = cut_size(p.m, cuts / across, most_rows, row_step);
    const Index cols = cut_size(p.n, across, most_cols, col_step);
    const Index rounds = ceil_div(ceil_div(p.m, rows) * ceil_div(p.n, cols) * products, threads);
    const double time = task_cost(plan, rows, cols) * static_cast<double>(rounds);
    if (time < best) {
      best = time;
      plan.task_rows = rows;
      plan.task_cols = cols;
    }
  }
}

void split_rows(BlockedPlan& plan, const Problem& p) {
  constexpr double least_cycles = 40'000;  // a run this long loses little to its edges
  if (plan.work.threads == 1 || plan.task_items > 1) return;
  const double cycles =
      area(plan.task_rows, plan.task_cols) * static_cast<double>(p.k) / plan.format->rate;
  const Index runs = tasks_in(cycles, least_cycles, *plan.format);
  if (runs > 1) plan.task_rows = round_up(ceil_div(plan.task_rows, runs), plan.tile_rows);
}

}  // namespace matloom::cpu
