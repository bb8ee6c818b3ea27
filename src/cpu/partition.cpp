#include "cpu/partition.hpp"

#include <algorithm>
#include <limits>

#include "cpu/store.hpp"
#include "cpu/tune.hpp"

namespace matloom::cpu {
namespace {

/// What a core reads from the L2 cache or beyond, and packs, in a cycle.
constexpr double bytes_per_cycle = 16;

/// Handing a task to a spinning worker and hearing back takes about 2,000 cycles.
#define cycles_per_thread TUNE(CPT, 2500)

/// Tasks this long lose little to packing, so there may be several to a thread. Cores that run at
/// different speeds then finish together.
#define cycles_per_spare_task TUNE(SPARE, 700000)
#define most_tasks_per_thread TUNE(ROUNDS, 8)

/// The size of the fewest equal pieces, at least `pieces` of them, that are not above `most`.
Index piece_size(Index extent, Index pieces, Index most, Index step) {
  if (pieces == 1 && extent <= most) return extent;
  pieces = round_up(ceil_div(extent, std::max(round_down(most, step), step)), pieces);
  return std::min(extent, round_up(ceil_div(extent, pieces), step));
}

}  // namespace

double estimate_cycles(const Problem& p, const Format& format) {
  const auto m = static_cast<double>(p.m);
  const auto n = static_cast<double>(p.n);
  const auto k = static_cast<double>(p.k);
  const double share = computed_triangle(p) == Triangle::full ? 1 : 0.5;
  const double bytes =
      m * k * size_of(p.a.type) + k * n * size_of(p.b.type) + m * n * size_of(p.c.type);
  return static_cast<double>(batch_count(p.batch)) *
         (share * m * n * k / format.rate + bytes / bytes_per_cycle);
}

int useful_threads(double cycles, const Machine& machine) {
  return static_cast<int>(
      std::clamp<double>(cycles / cycles_per_thread, 1, std::min(machine.threads, max_threads)));
}

void partition(BlockedPlan& plan, const Problem& p, const Machine& machine, Index most_rows,
               Index most_cols) {
  const Format& format = *plan.format;
  const double cycles = estimate_cycles(p, format);
  const int threads = useful_threads(cycles, machine);
  const Index items = batch_count(p.batch);
  const bool triangular = computed_triangle(p) != Triangle::full;
  Index wanted = 1;
  if (threads > 1) {
    wanted = threads * static_cast<Index>(std::clamp<double>(
                           cycles / threads / cycles_per_spare_task, 1, most_tasks_per_thread));
  }
  const Index sums = items * plan.k_parts;
  plan.task_items = std::max<Index>(1, items / wanted / (threads > 1 ? 4 : 1));
  Index pieces = sums >= wanted ? 1 : ceil_div(wanted, sums);
  // Half of a triangle's tasks are empty and the diagonal ones are short.
  if (triangular && pieces > 1)
    pieces = std::max(2 * pieces, TUNE(TRI, 6) * ceil_div(threads, sums));

  const Index row_step = plan.dots ? plan.tile_rows : format.block;
  const Index col_step = plan.dots                        ? p.n
                         : p.n >= pieces * plan.tile_cols ? plan.tile_cols
                                                          : format.lanes;
  double best = std::numeric_limits<double>::infinity();
  for (Index across = 1; across <= pieces; ++across) {
    if (pieces % across != 0) continue;
    const Index rows = piece_size(p.m, pieces / across, most_rows, row_step);
    const Index cols = piece_size(p.n, across, most_cols, col_step);
    const Index tasks = ceil_div(p.m, rows) * ceil_div(p.n, cols);
    // Per step of K. Reading A in place overlaps the arithmetic; packing does not.
    const double traffic =
        (static_cast<double>(cols) + (plan.pack_a ? 1 : TUNE(AW, 5) / 10.0) * static_cast<double>(rows)) *
        size_of(format.a);
    const double each = static_cast<double>(rows) *
                            static_cast<double>(round_up(cols, plan.dots ? 1 : format.lanes)) /
                            format.rate +
                        2 * traffic / bytes_per_cycle;
    const double time = each * static_cast<double>(ceil_div(tasks * sums, threads));
    if (time < best) {
      best = time;
      plan.task_rows = rows;
      plan.task_cols = cols;
    }
  }
  plan.work.threads = threads;
}

void split_rows(BlockedPlan& plan, const Problem& p) {
  if (plan.work.threads == 1 || plan.task_items > 1) return;
  const double cycles = static_cast<double>(plan.task_rows) * static_cast<double>(plan.task_cols) * static_cast<double>(p.k) / plan.format->rate;
  const auto runs = static_cast<Index>(std::min<double>(cycles / TUNE(RUNC, 40000), most_tasks_per_thread));
  if (runs > 1) plan.task_rows = round_up(ceil_div(plan.task_rows, runs), plan.tile_rows);
}

}  // namespace matloom::cpu
