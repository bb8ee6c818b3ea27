#include "cpu/dense/partition.hpp"

#include <algorithm>
#include <limits>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

constexpr double most_tasks_per_thread = 8;

/// Into how many tasks of at least `least` cycles a thread's work is cut, so that cores that run at
/// different speeds finish together. An engine's speed falls by up to four times when the other
/// thread of its core is busy, so its tasks are shorter.
Index tasks_in(double cycles, double least, const Format& format) {
  return static_cast<Index>(
      std::clamp(cycles / least * (is_engine(format) ? 3 : 1), 1.0, most_tasks_per_thread));
}

/// The size of the fewest equal cuts, a multiple of `cuts` of them, that are not above `most`.
Index cut_size(Index extent, Index cuts, Index most, Index step) {
  if (cuts == 1 && extent <= most) return extent;
  cuts = round_up(ceil_div(extent, std::max(round_down(most, step), step)), cuts);
  return std::min(extent, round_up(ceil_div(extent, cuts), step));
}

/// Cycles for each step of K. Reading A in place overlaps the arithmetic; packing does not.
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
  // Half of a triangle's tasks are empty and the diagonal ones are short.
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
