// Tries cuts of C into tasks, and takes the one that a model expects to end first. The model's
// constants were fitted to random shapes on 16 virtual CPUs of Xeons with AMX.
#include "cpu/dense/partition.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

/// What a task costs, in cycles of a core that shares its silicon with another thread.
struct Costs {
  double term;  ///< as a multiple of the format's least
  /// A tile also loads its operands. That takes as long as if it had so many more rows and vectors.
  double tile_rows = 0, tile_vectors = 0;
  /// For each byte that a kernel takes from beyond the L1 cache, and that it updates in C.
  double a_byte = 0.1, b_byte = 0.03, c_byte = 0.085;
  /// What a byte costs besides if it is packed. `far_b_byte` is for a B in place that does not stay
  /// in the L2 cache.
  double packed_a_byte = 0.125, packed_b_byte = 0.125, far_b_byte = 0.125;
  /// For each row of C that other tasks write too, and besides if they share a cache line of it.
  double cut_row = 0, shared_line = 30;
  double task = 1500;
  /// The slowest thread ends late by this share of a task, for each doubling of the threads.
  double lateness = 0.11;
  /// And by this much more if threads take tasks from each other, whose data is in another's cache.
  double stealing = 0.15;
};
constexpr Costs engine_costs{.term = 4};
/// Of dot products, and of a B that is streamed or was packed beforehand.
constexpr Costs reading_costs{.term = 1.5};
constexpr Costs tile_costs{.term = 0.44,
                           .tile_rows = 8.2,
                           .tile_vectors = 0.5,
                           .a_byte = 0.015,
                           .b_byte = 0.019,
                           .c_byte = 0.143,
                           .packed_b_byte = 0.076,
                           .far_b_byte = 0,
                           .cut_row = 9,
                           .shared_line = 49,
                           .task = 350,
                           .lateness = 0.005,
                           .stealing = 0.04};

const Costs& costs_of(const BlockedPlan& plan, const Problem& p) {
  if (is_engine(*plan.format)) return engine_costs;
  return plan.dots || plan.streams || p.packed ? reading_costs : tile_costs;
}

/// A shorter task is not worth its start.
constexpr double least_task_cycles = 1500;
constexpr Index most_tasks_per_thread = 8;

/// Cuts `extent` evenly, and returns the size of one range, in whole `step`s. The number of ranges
/// is the smallest multiple of `cuts` that keeps their size within `most`.
Index cut_size(Index extent, Index cuts, Index most, Index step) {
  if (extent > most)
    cuts = round_up(ceil_div(extent, std::max(round_down(most, step), step)), cuts);
  return cuts == 1 ? extent : std::min(extent, round_up(ceil_div(extent, cuts), step));
}

/// Keeps the best of the cuts that it is given, in the plan.
class Search {
 public:
  Search(BlockedPlan& plan, const Problem& p, const Machine& machine, const TaskLimits& limits)
      : plan_(plan),
        p_(p),
        format_(*plan.format),
        costs_(costs_of(plan, p)),
        limits_(limits),
        l2_budget_(l2_budget(machine)),
        threads_(plan.work.threads),
        doublings_(std::bit_width(static_cast<unsigned>(plan.work.threads - 1))),
        // Half of a triangle's tasks are empty.
        products_(area(ceil_div(batch_count(p.batch), plan.task_items), plan.k_parts) /
                  (computed_triangle(p) == Triangle::full ? 1 : 2)),
        k_blocks_(static_cast<double>(ceil_div(plan.k_part, plan.k_block))) {}

  void consider(Index down, Index across) {
    // A short tile is slow, so rows are cut finer than tiles only to give each thread one equal
    // task.
    const bool whole_rows = plan_.dots || p_.m >= 4 * down * plan_.tile_rows ||
                            (!is_engine(format_) && area(down, across) * products_ >= 2 * threads_);
    const Index rows =
        cut_size(p_.m, down, limits_.rows, whole_rows ? plan_.tile_rows : format_.block);
    const Index tiles = cut_size(p_.n, across, limits_.cols, plan_.tile_cols);
    // These kernels take as long for part of a tile as for all of it.
    if (plan_.dots || plan_.weights != nullptr) return weigh(rows, tiles);
    const Index vectors = cut_size(p_.n, across, limits_.cols, format_.lanes);
    // Only a model that knows what a narrow tile costs can choose between the two.
    if (costs_.tile_vectors == 0)
      return weigh(rows, p_.n >= down * across * plan_.tile_cols ? tiles : vectors);
    weigh(rows, tiles);
    if (vectors != tiles) weigh(rows, vectors);
  }

 private:
  void weigh(Index rows, Index cols) {
    const auto tasks_down = static_cast<double>(ceil_div(p_.m, rows));
    const double even =
        tasks_down * static_cast<double>(ceil_div(p_.n, cols)) * products_ / threads_;
    const double turns =
        even <= 1 ? 1 : std::max(std::ceil(even), even + costs_.stealing * doublings_);
    // A thread's tasks lie one below the other, and a single block of B serves them all.
    const bool keeps_b = k_blocks_ == 1 && cols <= limits_.block_cols && plan_.task_items == 1;
    const double uses = keeps_b ? std::max(std::min(tasks_down, even) * 2 / 3, 1.0) : 1;
    const bool packs_b =
        uses * static_cast<double>(rows) > static_cast<double>(limits_.in_place_rows);
    const double time = cycles(rows, cols, packs_b, uses) * (turns + costs_.lateness * doublings_);
    if (time >= best_) return;
    best_ = time;
    plan_.task_rows = rows;
    plan_.task_cols = cols;
    plan_.pack_b = packs_b;
  }

  /// `extent` in whole `unit`s, a power of two, and `extra` more of those for each `tile`.
  static double padded(Index extent, Index unit, Index tile, double extra) {
    return static_cast<double>((extent + unit - 1) & -unit) +
           extra * area(unit, ceil_div(extent, tile));
  }

  /// Of one task. `uses` tasks share the cost of fetching B.
  [[nodiscard]] double cycles(Index rows, Index cols, bool packs_b, double uses) const {
    const double terms =
        padded(rows, format_.block, plan_.tile_rows, costs_.tile_rows) *
        padded(cols, plan_.dots ? 1 : format_.lanes, plan_.tile_cols, costs_.tile_vectors);
    const bool far_b = exceeds(bytes_of(plan_.k_part, cols, format_.b), l2_budget_);
    const double fetch_b = packs_b ? costs_.packed_b_byte : far_b ? costs_.far_b_byte : 0;
    const double step =
        terms * costs_.term / format_.rate +
        bytes_of(1, rows, format_.a) * (costs_.a_byte + (plan_.pack_a ? costs_.packed_a_byte : 0)) +
        bytes_of(1, cols, format_.b) * (costs_.b_byte + fetch_b) / uses;
    const bool shares_lines =
        !plan_.buffered && plan_.k_parts == 1 && p_.c.row * written_bytes(plan_) % cache_line != 0;
    const double row = cols == p_.n ? 0 : costs_.cut_row + (shares_lines ? costs_.shared_line : 0);
    const double update =
        bytes_of(rows, cols, format_.sum) * costs_.c_byte + static_cast<double>(rows) * row;
    return (static_cast<double>(plan_.k_part) * step + k_blocks_ * update) *
               static_cast<double>(plan_.task_items) +
           costs_.task;
  }

  BlockedPlan& plan_;
  const Problem& p_;
  const Format& format_;
  const Costs& costs_;
  const TaskLimits& limits_;
  Index l2_budget_;
  double threads_;
  double doublings_;
  double products_;  ///< that each have tasks of their own
  double k_blocks_;
  double best_ = std::numeric_limits<double>::infinity();
};

/// A large batch is cut into tasks of several items: a few for each thread, and more if each is
/// then still long beside its start.
Index choose_task_items(Index items, double cycles, int threads) {
  if (threads == 1) return items;
  constexpr double fewest = 4, most = 32, long_task = 100 * least_task_cycles;
  const auto tasks = static_cast<Index>(std::clamp(cycles / threads / long_task, fewest, most));
  return std::max<Index>(1, items / (threads * tasks));
}

}  // namespace

void partition(BlockedPlan& plan, const Problem& p, const Machine& machine,
               const TaskLimits& limits) {
  const double cycles = estimate_cycles(p, *plan.format);
  const int threads = plan.work.threads = useful_threads(cycles, machine);
  // A gate and its factors are in one task.
  const Index step = p.epilogue.items_per_result(), items = batch_count(p.batch) / step;
  plan.task_items = step * choose_task_items(items, cycles, threads);
  if (threads == 1) {
    plan.task_rows = cut_size(p.m, 1, limits.rows, plan.dots ? plan.tile_rows : plan.format->block);
    plan.task_cols = cut_size(p.n, 1, limits.cols, plan.tile_cols);
    plan.pack_b = plan.task_rows > limits.in_place_rows;
    return;
  }
  // A triangle's tasks are uneven, so it needs more of them to keep the threads equally busy.
  const Index fewest = computed_triangle(p) == Triangle::full ? 1 : 6;
  const Index products = items * plan.k_parts;
  Search search(plan, p, machine, limits);
  // Beyond this square, starting more tasks costs more than it evens out.
  const double most_squared = cycles / threads / least_task_cycles;
  Index tried = 0;
  for (Index each = 1;
       each == 1 || (each <= most_tasks_per_thread && area(each, each) < most_squared);
       each += each < 4 ? 1 : 2) {
    const Index cuts = ceil_div(threads * std::max(fewest, fewest > 1 ? 2 * each : each), products);
    if (std::exchange(tried, cuts) == cuts) continue;
    for (Index few = 1; few * few <= cuts; ++few) {
      search.consider(cuts / few, few);
      if (few != cuts / few) search.consider(few, cuts / few);
    }
  }
}

}  // namespace matloom::cpu
