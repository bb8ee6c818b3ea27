#include "cpu/sparse/plan.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "cpu/costs.hpp"
#include "cpu/formats.hpp"
#include "cpu/shares.hpp"
#include "cpu/sparse/in_place.hpp"
#include "cpu/sparse/scatter.hpp"
#include "cpu/sparse/sliced.hpp"

namespace matloom::cpu {
namespace {

/// The size of a thread's buffer for sums on their way to the store.
constexpr Index buffer_bytes = 128 * KiB;
/// The budget for B's copy, and again for the pieces' sums. It limits a strip's width, but never
/// below a minimum.
constexpr Index strip_bytes = 8 * MiB;
/// The widest kernel's strip.
constexpr Index kernel_bytes = 1024;

bool rows_are_aligned(const Matrix& x, const Batch& batch, Index BatchAxis::*stride, Index bytes) {
  Index strides = x.row;
  for (const BatchAxis& axis : batch) strides |= axis.*stride;
  return (reinterpret_cast<std::uintptr_t>(x.data) | strides * size_of(x.type)) % bytes == 0;
}

}  // namespace

const SparseFormat& format_for(const SparseKernels& kernels, DType type) {
  switch (type) {
    case DType::f32: return kernels.f32;
    case DType::f64: return kernels.f64;
    case DType::c64: return kernels.c64;
    case DType::c128: return kernels.c128;
    default: return size_of(type) == 4 ? kernels.i32 : kernels.i64;
  }
}

SparsePlan plan_sparse(const SparseProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  const Index entries = problem.matrix.entries;
  SparsePlan plan{};
  const Format& dense = plain_format(*machine.isa, p, entries);
  plan.type = dense.sum;
  // A real value scales both components of B's elements alike. So the kernels for real numbers
  // serve, and take a strip of complex columns for twice as many real ones.
  plan.value_type = is_complex(p.a.cast) || p.b.conjugate ? plan.type : component_of(plan.type);
  plan.format = &format_for(*machine.isa->vector->sparse, plan.value_type);
  plan.piece_format = &format_for(*machine.isa->vector->sparse, piece_type(plan.type));
  plan.sliced = problem.matrix.prepared != nullptr && SlicedPattern::can_hold(problem);
  plan.buffered = !writes_in_place(p, plan.type) ||
                  (plan.value_type != plan.type && !has_real_factors(p.epilogue));
  plan.buffer_bytes = plan.buffered ? buffer_bytes : 0;
  if (!plan.sliced && !reads_as(p.a, plan.value_type))
    plan.value_bytes = InPlaceRows::most_converted * size_of(plan.value_type);
  const Index size = size_of(plan.type);
  const auto piece_length = plan.sliced ? SlicedPattern::piece_length : InPlaceRows::piece_length;
  const Index pieces = most_pieces(entries, piece_length(entries, p));

  // The kernels for a vector need it consecutive, and add in an order of their own. So that the
  // vector's stride does not change the bits, a strided one is copied for them. Where that copy
  // would cost more than the product, they are not used at any stride.
  constexpr Index copies_per_entry = 4;
  const bool vector = p.n == 1;
  plan.in_order = p.batch_invariant || (vector && p.k / copies_per_entry > entries);
  plan.copy_b =
      !reads_as(p.b, plan.type) || p.b.col != 1 || (vector && !plan.in_order && p.b.row != 1);
  plan.b_rows = p.b.row == 0 ? 1 : p.k;

  const auto columns_for = [&](Index rows, Index least) {
    return std::max(least, strip_bytes / std::max<Index>(rows, 1) / least * least) / size;
  };
  plan.strip_cols = std::min(p.n, columns_for(pieces, kernel_bytes));
  if (plan.copy_b)
    plan.strip_cols = std::min(plan.strip_cols, columns_for(plan.b_rows, cache_line));
  if (plan.buffered) {
    plan.strip_cols = std::min(plan.strip_cols, buffer_bytes / RowSource::largest_group / size);
  }
  const Index width = plan.strip_cols * size;
  plan.strip_row = width < cache_line ? width : round_up(width, cache_line);
  // A load that crosses a cache line costs as much as two, so a B whose rows are read this often is
  // copied to aligned memory. This depends on B's address, which must not change any bits. So it is
  // decided after the strips' width, which affects the order of a sum.
  constexpr Index reads_to_repay = 24;
  plan.copy_b |= width >= cache_line && entries / reads_to_repay > p.k &&
                 p.k <= strip_bytes / plan.strip_row &&
                 !rows_are_aligned(p.b, p.batch, &BatchAxis::b, cache_line);
  // If a strip needs several kernels, rows are taken in short runs, whose entries stay in the cache
  // while one kernel after another passes over them.
  plan.run_items = plan.buffered                                    ? buffer_bytes / plan.strip_row
                   : kernels_for(*plan.format, width).bytes < width ? RowSource::largest_group
                                                                    : p.m + pieces;
  plan.piece_bytes = (pieces + pieces / 2) * plan.strip_row;
  if (plan.copy_b && __builtin_mul_overflow(plan.b_rows, plan.strip_row, &plan.b_bytes)) {
    fail(Error::Kind::memory, "cannot hold ", p.k, " converted rows of the dense operand");
  }

  plan.fetch_b = exceeds(bytes_of(p.k, plan.strip_cols, plan.type), 2 * machine.l2_bytes);
  // On CPUs before those with AMX, microcode that guards against a leak can make gathers slow.
  const bool has_amx = machine.isa->bf16 != nullptr && is_engine(*machine.isa->bf16);
  plan.gather = has_amx && p.k < std::numeric_limits<std::int32_t>::max();
  // A C that cannot stay in the threads' own caches is not worth reading just to overwrite it.
  const Index caches = machine.l2_bytes * machine.threads;
  plan.bypass = !plan.buffered && p.epilogue.only_scales() && p.n * size % cache_line == 0 &&
                rows_are_aligned(p.c, p.batch, &BatchAxis::c, cache_line) &&
                exceeds(bytes_of(p.m, p.n, plan.type), caches / 2) &&
                exceeds(bytes_of(p.m + p.k, p.n, plan.type), caches);
  // Checking the columns in a separate pass would read a large array of indices from memory twice.
  // So they are checked during the product, and C waits in scratch until they are known to be good.
  const SparseOperand& s = problem.matrix;
  const double col_bytes = bytes_of(entries, 1, s.index_dtype);
  plan.staged = vector && p.batch.empty() && !plan.buffered && p.epilogue.only_scales() &&
                !s.trusted && s.prepared == nullptr && !s.transpose &&
                exceeds(col_bytes / 2, caches) && col_bytes > 4 * bytes_of(p.m, 1, plan.type);
  plan.c_bytes = plan.staged ? p.m * size : 0;
  plan.cycles_per_entry = 1 + static_cast<double>(width) / 32;
  return plan;
}

Work sparse_work(const SparsePlan& plan, Index entries, Index rows, const Machine& machine) {
  const double cycles = plan.cycles_per_entry * static_cast<double>(entries + 2 * rows);
  const int threads = useful_threads(cycles, machine);
  // Extra tasks even out the threads' loads, but a task that moves to another thread finds its data
  // in the wrong core's cache. So a thread's share is cut into several tasks only if it is long.
  constexpr double long_share = 4e4;
  const Index each = cycles / threads < long_share ? 1 : 8;
  const auto least =
      static_cast<Index>(std::min(cycles / longest_task, static_cast<double>(rows + entries)));
  return {threads, std::max(least, threads == 1 ? 1 : each * threads),
          plan.buffer_bytes + plan.value_bytes};
}

PlanSummary summarize_sparse(const SparseProblem& problem, const Machine& machine) {
  if (scatters(problem)) return summarize_scattering(problem);
  const SparsePlan plan = plan_sparse(problem, machine);
  const Work work = sparse_work(plan, problem.matrix.entries, problem.dense.m, machine);
  const Index sorting = plan.sliced ? 0 : compress_rows_bytes(problem.matrix, plan.value_type);
  return {
      text(machine.isa->name, " ", plan.type, plan.sliced ? " sparse slices" : " sparse rows",
           plan.value_type != plan.type ? " of real values" : "", ", dense operand ",
           plan.copy_b ? "converted" : "in place",
           plan.buffered ? ", buffered, "
           : plan.bypass ? ", C streamed, "
                         : ", ",
           work.threads, work.threads == 1 ? " thread" : " threads"),
      static_cast<std::size_t>(sorting +
                               allocation_size(plan.b_bytes + round_up(plan.c_bytes, cache_line) +
                                               cache_line + plan.piece_bytes) +
                               work.threads * work.scratch_bytes)};
}

}  // namespace matloom::cpu
