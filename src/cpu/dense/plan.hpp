// What the CPU planner decides, and the drivers that carry it out.
#pragma once

#include <optional>
#include <span>
#include <variant>

#include "core/backend.hpp"
#include "cpu/backend.hpp"
#include "cpu/executor.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// For a problem whose K is 0, where only the epilogue is left to apply.
struct ScalePlan {
  const Isa* isa;
  int threads;
};

/// Whole small matrices, many to a kernel call. See small.cpp.
struct SmallPlan {
  const Isa* isa;
  const Format* format;
  enum class Kernel : std::uint8_t { shuffled, b_in_registers, tiles } kernel;
  bool stage_a;  ///< converted to a dense copy, a run of items at a time
  bool stage_b;
  bool stage_c;
  bool streams;   ///< the operands are larger than the caches
  bool bypasses;  ///< C is written around the caches
  Index rows;     ///< the rows of one item; fewer than M if a tall product is cut into a batch
  Index run;      ///< items to a kernel call
  Index task_items;
  Index a_offset, b_offset, c_offset;  ///< in a thread's scratch
  Work work;
};

/// Cache blocks of register tiles or dot products. See blocked.cpp.
struct BlockedPlan {
  const Isa* isa;
  const Format* format;

  // These decide the order of each sum, so they never depend on the number of threads.
  bool transpose;     ///< C^T = B^T @ A^T is computed
  bool reverse_cols;  ///< then the columns of B and C are reversed
  bool dots;
  bool streams;      ///< a B too large for the cache is read once, a few long rows at a time
  bool buffered;     ///< sums are gathered in scratch and then stored to C
  bool narrows;      ///< the kernels round the sums and write C themselves; see `Tile::narrows`
  bool scales_sums;  ///< see the function of that name
  Index k_block;
  Index k_parts;  ///< summed apart, then added in order
  Index k_part;
  /// If not 0, the longest chain. After so many terms the sums are added to totals in scratch, and
  /// start again from zero.
  Index k_chain;

  /// For a packed matrix that is multiplied where it lies: by these kernels, or else by an engine.
  const WeightKernels* weights;
  bool reads_panels;
  bool pack_a;
  bool pack_b;
  /// How many prefetches the main kernel's list holds; 0 for no list.
  Index ahead_capacity;
  bool prefetch_b;  ///< the list has B's next block as well as A's and C's next rows
  Index a_ahead;    ///< see `Tile`
  Index b_ahead;
  int tile_rows;
  int tile_cols;
  int panel_cols;    ///< of packed B: a tile's width, or a matrix engine's register's
  Index block_rows;  ///< of A, packed at a time
  Index block_cols;  ///< of B, packed at a time and kept in the L2 cache
  Index task_rows;
  Index task_cols;
  Index task_items;
  bool share_b;    ///< a task's items are worked on together, against each packed block of B
  bool keep_a;     ///< all of a task's rows stay packed
  bool keep_sums;  ///< the buffer holds all of a task's sums, and not just one block's

  Index a_row;                                                        ///< bytes, in packed A
  Index panel_next;                                                   ///< bytes, in packed B
  Index sums_row;                                                     ///< elements, in the buffer
  Index a_offset, b_offset, stage_offset, sums_offset, ahead_offset;  ///< in a thread's scratch
  Index totals_offset;  ///< also in scratch, with the same layout as the buffer
  Index part_bytes;     ///< the size of one part's sums, in scratch that all threads share
  Index part_row;       ///< elements, in those
  Work work;
};

using Plan = std::variant<ScalePlan, SmallPlan, BlockedPlan>;

/// A pure function: no timing, no allocation, and no memory of earlier calls.
Plan make_plan(const Problem& problem, const Machine& machine, Force force);

/// K is not 0.
BlockedPlan plan_blocked(const Problem& problem, const Machine& machine, Force force,
                         bool may_cut_k);

/// For a product that is one step of another route's task. K is not 0, and is not cut.
Plan plan_alone(const Problem& problem, const Machine& machine, Force force);
Index scratch_bytes(const Plan& plan);
/// Runs all its tasks on this thread. They report to the `Watch`, which must expect them.
void run_alone(const Plan& plan, const Problem& problem, std::byte* scratch);

/// Whether the matrix engine must be requested before it runs.
bool uses_engine(const Plan& plan);

PlanSummary summarize(const Plan& plan);

/// Empty where the problem is not one for the small route.
std::optional<SmallPlan> plan_small(const Problem& problem, const Machine& machine, Force force);

/// How many of `cols` columns the small route's next panel of tiles takes.
Index panel_cols(const Format& format, Index cols);

/// Whether A is rounded to bytes, as `Precision::int8` allows.
inline bool rounds_a(const BlockedPlan& plan) {
  return plan.weights != nullptr && plan.weights->round_rows != nullptr;
}

/// The size of the numbers that the plan's kernels write.
inline Index written_bytes(const BlockedPlan& plan) {
  return size_of(plan.narrows ? plan.format->a : plan.format->sum);
}

/// How many items a task works on side by side, each with sums of its own.
inline Index items_together(const BlockedPlan& plan, const Problem& p) {
  return plan.share_b ? plan.task_items : p.epilogue.items_per_result();
}

/// Transposes and reverses the problem as the plan says.
void arrange(Problem& problem, const BlockedPlan& plan);

void run(const SmallPlan& plan, const Problem& problem);
void run_task(const SmallPlan& plan, const Problem& problem, Index task, std::byte* scratch);
void run(const BlockedPlan& plan, const Problem& problem);

struct Planned {
  BlockedPlan plan;
  Problem problem;
};

/// Shares the tasks of several products among the threads. None has its K in parts.
void run(std::span<const Planned> products, int threads);

}  // namespace matloom::cpu
