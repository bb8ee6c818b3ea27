// Plans the route for batches of small matrices, and for tall products with a small B.
#include <algorithm>

#include "cpu/costs.hpp"
#include "cpu/dense/pack.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/formats.hpp"
#include "cpu/scratch.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

/// No side of a matrix on this route is longer, apart from M in a tall one.
constexpr Index small_side = 32;
/// The route takes sides up to this long if no operand needs packing.
constexpr Index direct_side = 64;
/// The most rows of a batch's item. Only a single tall product is cut into runs of rows, so an item
/// must fit the stage whole.
constexpr Index tallest_item = 512;
/// A single product on this route has one thread, so it must be too short to gain much from more.
constexpr double most_unshared_cycles = 12000;
/// Staged runs stay in the L1 cache.
constexpr Index staged_run_bytes = l1_budget;
/// Streamed runs are short, so that reading, arithmetic and writing overlap.
constexpr Index streamed_run_bytes = 3 * KiB;
/// Working out the shuffles takes time, which fewer items than this do not repay.
constexpr Index least_shuffled_items = 16;

/// Whether each item's elements are consecutive, in either order, and the items follow one another
/// or are all the same.
bool is_dense(const Matrix& x, Index rows, Index cols, Index next) {
  const bool by_rows = x.col == 1 && (rows == 1 || x.row == cols);
  const bool by_cols = x.row == 1 && (cols == 1 || x.col == rows);
  return (by_rows || by_cols) && (next == 0 || next == rows * cols);
}

/// Shuffles pay where they fill more of a vector than a row of C does.
bool suits_shuffles(const Problem& p, const Format& format, Index rows, const BatchAxis& axis) {
  const Index largest = std::max({rows * p.k, axis.b == 0 ? 0 : p.k * p.n, rows * p.n});
  return p.k <= max_shuffled_k && format.shuffled[p.k - 1] != nullptr &&
         axis.extent >= least_shuffled_items && std::max(largest, p.k * p.n) <= format.lanes &&
         format.lanes / largest * rows > 2;
}

/// Whether the blocked route would only run the same tiles, after more planning.
bool suits_direct_tiles(const Problem& p, const Format& format) {
  return p.m <= direct_side && std::min(p.m, p.n) > max_dot_cols &&
         p.n <= 8 * Index{format.tile_vectors} * format.lanes && p.symmetry == Symmetry::none &&
         reads_as(p.a, format.a) && reads_as(p.b, format.b) && p.b.col == 1 &&
         writes_in_place(p, format.sum) &&
         std::max(std::abs(p.a.col), std::abs(p.b.row)) <= 2 * direct_side &&
         (!p.batch.empty() || estimate_cycles(p, format) < most_unshared_cycles);
}

}  // namespace

Index panel_cols(const Format& format, Index cols) {
  // If one tile wider than the main one takes all the columns, it avoids a last panel that would be
  // only one vector wide.
  const Index last = (cols - 1) / format.lanes;
  const bool all_fit = last < max_tile_vectors && format.tile_rows[last] > 0;
  return all_fit ? cols : Index{format.tile_vectors} * format.lanes;
}

std::optional<SmallPlan> plan_small(const Problem& p, const Machine& machine, Force force) {
  if (p.n > direct_side || p.k > direct_side || p.epilogue.triangle != Triangle::full ||
      p.epilogue.has_gate()) {
    return {};
  }
  const Format& format = plain_format(*machine.isa, p, p.k);
  const bool larger = p.n > small_side || p.k > small_side;
  if ((larger || order_is_fixed(p, format)) && &tile_format(machine, p) != &format) return {};
  if (larger && !suits_direct_tiles(p, format)) return {};
  if (!larger && p.m > small_side) {
    if (force != Force::small && p.k > 1 && !lies_along_rows(p.a, p.m, p.k)) return {};
    if (!p.batch.empty() && p.m > tallest_item) return {};
  }
  const bool tall = !larger && p.m > small_side && p.batch.empty();

  SmallPlan plan{};
  plan.isa = machine.isa;
  plan.format = &format;
  plan.rows = tall ? 1 : p.m;
  BatchAxis axis = tall              ? BatchAxis{p.m, p.a.row, 0, p.c.row, 0, 0, 0}
                   : p.batch.empty() ? BatchAxis{1, 1, 0, 1, 0, 0, 0}
                                     : p.batch.back();
  plan.stage_a = !reads_as(p.a, format.a);
  plan.stage_b = !reads_as(p.b, format.b);
  plan.stage_c = !kernels_can_apply(p.epilogue, format.sum);
  if (suits_shuffles(p, format, plan.rows, axis) &&
      (plan.stage_a || is_dense(p.a, plan.rows, p.k, axis.a))) {
    plan.kernel = SmallPlan::Kernel::shuffled;
    plan.stage_b |= !is_dense(p.b, p.k, p.n, axis.b);
    plan.stage_c |= p.c.col != 1 || !is_dense(p.c, plan.rows, p.n, axis.c);
  } else {
    plan.stage_b |= p.b.col != 1;
    plan.stage_c |= p.c.col != 1;
    const bool fits =
        p.n <= format.lanes && p.k <= format.small_k && (plan.stage_a || p.a.col == 1);
    plan.kernel = fits ? SmallPlan::Kernel::b_in_registers : SmallPlan::Kernel::tiles;
    if (tall) {
      plan.rows = fits ? 4 * std::min<Index>(p.k, 8)
                       : format.tile_rows[(panel_cols(format, p.n) - 1) / format.lanes];
      axis = {ceil_div(p.m, plan.rows), plan.rows * p.a.row, 0, plan.rows * p.c.row, 0, 0, 0};
    }
  }

  const Index a_bytes = plan.rows * p.k * format.word_bytes;
  const Index b_bytes = p.k * p.n * format.word_bytes;
  const Index c_bytes = plan.rows * p.n * format.word_bytes;
  const Index items = tall ? axis.extent : batch_count(p.batch);
  plan.run = plan.task_items = 1;
  plan.work = {1, 1, 0};
  if (items > 1) {
    const Index item_bytes = (axis.a == 0 ? 0 : a_bytes) + (axis.b == 0 ? 0 : b_bytes) + c_bytes;
    plan.work.threads = useful_threads(estimate_cycles(p, format), machine);
    plan.streams =
        std::min(items / plan.work.threads, axis.extent * 16) > machine.l2_bytes / item_bytes;
    plan.bypasses = plan.streams && machine.isa->vector->stream != nullptr && !plan.stage_c &&
                    p.epilogue.only_scales() && is_dense(p.c, plan.rows, p.n, axis.c) &&
                    items >= machine.last_cache_bytes / c_bytes;
    plan.task_items = ceil_div(
        items, plan.streams && plan.work.threads > 1 ? plan.work.threads * 8 : plan.work.threads);
    constexpr Index item_overhead = 128;  // in multiply-adds
    plan.task_items =
        std::min(plan.task_items, longest_stretch / (plan.rows * p.n * p.k + item_overhead));
    plan.work.tasks = ceil_div(items, plan.task_items);
    plan.run = plan.task_items;
    if (plan.streams || plan.stage_a || plan.stage_b || plan.stage_c) {
      plan.run = std::clamp<Index>(
          (plan.streams ? streamed_run_bytes : staged_run_bytes) / item_bytes, 1, plan.run);
      // A run of shuffled items is rounded up to fill whole vectors.
      const Index group =
          format.lanes /
          (std::max({axis.a == 0 ? 0 : a_bytes, axis.b == 0 ? 0 : b_bytes, c_bytes}) /
           format.word_bytes);
      if (plan.kernel == SmallPlan::Kernel::shuffled) plan.run = round_up(plan.run, group);
    }
  }
  Layout layout;
  plan.a_offset = layout.add(plan.stage_a ? (axis.a == 0 ? 1 : plan.run) * a_bytes : 0);
  plan.b_offset = layout.add(plan.stage_b ? (axis.b == 0 ? 1 : plan.run) * b_bytes : 0);
  plan.c_offset = layout.add(plan.stage_c    ? plan.run * c_bytes
                             : plan.bypasses ? plan.run * c_bytes + 2 * cache_line
                                             : 0);
  plan.work.scratch_bytes = layout.size();
  return plan;
}

}  // namespace matloom::cpu
