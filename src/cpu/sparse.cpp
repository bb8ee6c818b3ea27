// Threads take runs of whole rows with equal shares of the entries, so each sum has one order.
#include "cpu/sparse.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "cpu/costs.hpp"
#include "cpu/formats.hpp"
#include "cpu/pool.hpp"
#include "cpu/sparse_rows.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

/// Of sums that wait for their store to C, and of a B that must be converted: the latter is cut
/// into strips of columns, but never narrower than a cache line.
constexpr Index buffer_bytes = Index{128} << 10;
constexpr Index strip_bytes = Index{16} << 20;

struct SparsePlan {
  const PlainKernels* kernels;
  DType type;
  bool copy_b;
  bool buffered;
  Index strip_cols;
  Index buffer_rows;
  Index b_bytes;
  Work work;
};

SparsePlan plan_sparse(const SparseProblem& problem, const Machine& machine) {
  const Problem& p = problem.dense;
  SparsePlan plan{};
  plan.kernels = &plain_kernels(*machine.isa, p, problem.matrix.entries);
  plan.type = plan.kernels->format.sum;
  const Index size = size_of(plan.type);
  plan.copy_b = !reads_as(p.b, plan.type) || p.b.col != 1;
  plan.buffered = !writes_in_place(p, plan.type);
  plan.strip_cols = p.n;
  if (plan.copy_b) {
    plan.strip_cols =
        std::min(p.n, std::max<Index>(1, strip_bytes / cache_line / std::max<Index>(p.k, 1)) *
                          cache_line / size);
  }
  if (plan.buffered) plan.strip_cols = std::min(plan.strip_cols, buffer_bytes / size / 16);
  plan.buffer_rows = plan.buffered ? buffer_bytes / size / plan.strip_cols : p.m;
  if (plan.copy_b && __builtin_mul_overflow(p.k, plan.strip_cols * size, &plan.b_bytes)) {
    fail(Error::Kind::memory, "cannot hold ", p.k, " converted rows of the dense operand");
  }
  constexpr double cycles_per_vector = 3;
  const int threads =
      useful_threads(cycles_per_vector * static_cast<double>(problem.matrix.entries + p.m) *
                         static_cast<double>(ceil_div(plan.strip_cols, plan.kernels->format.lanes)),
                     machine);
  plan.work = {threads, threads == 1 ? 1 : Index{4} * threads, plan.buffered ? buffer_bytes : 0};
  return plan;
}

/// The first row of a task. An empty row counts as one entry, since its part of C is written too.
Index first_row(const CompressedRows& matrix, Index rows, Index task, Index tasks) {
  const Index goal =
      std::min(ceil_div(matrix.start(rows) + rows, tasks) * task, matrix.start(rows) + rows);
  Index low = 0;
  for (Index high = rows; low < high;) {
    const Index middle = (low + high) / 2;
    matrix.start(middle) + middle < goal ? low = middle + 1 : high = middle;
  }
  return low;
}

void copy_strip(const Isa& isa, const SparsePlan& plan, const Matrix& b, Index k, Index cols,
                std::byte* to) {
  const Converter convert(isa, b.type, b.cast, plan.type);
  constexpr Index task_rows = 256;
  parallel_for({plan.work.threads, ceil_div(k, task_rows), plan.work.scratch_bytes},
               [&](Index task, std::byte*) {
                 const Index row = task * task_rows;
                 for_each_line(
                     {{{1, 0, 0}, {std::min(task_rows, k - row), b.row, cols}, {cols, b.col, 1}}},
                     [&](Index from, Index at, const Copy::Axis& line) {
                       convert(b.from(row, 0).shifted(from).data, line.from,
                               to + (row * cols + at) * size_of(plan.type), line.to, line.extent);
                     });
               });
}

}  // namespace

void multiply_sparse(const SparseProblem& problem, const Machine& machine) {
  const Isa& isa = *machine.isa;
  const Problem& p = problem.dense;
  if (is_zero(p.alpha)) return scale_result(isa, p, machine.threads);
  const SparsePlan plan = plan_sparse(problem, machine);
  const CompressedRows matrix = compress_rows(isa, problem, plan.type);
  if (p.k == 0) return scale_result(isa, p, machine.threads);
  const Memory b_copy = allocate_memory(plan.b_bytes);
  const Store store(isa, p, plan.type);
  const Index size = size_of(plan.type);

  SparseRows job{};
  job.cols = matrix.cols;
  job.values = matrix.values;
  job.base = matrix.base;
  job.conjugate_a = p.a.conjugate;
  job.conjugate_b = p.b.conjugate;
  job.scaling =
      plan.buffered ? scaling_of(1, 0, plan.type) : scaling_of(p.alpha, p.beta, plan.type);
  for (Index item = 0, items = batch_count(p.batch); item < items; ++item) {
    const BatchOffset offset = batch_offset(p.batch, item);
    for (Index col = 0; col < p.n; col += plan.strip_cols) {
      const Matrix b = p.b.shifted(offset.b).from(0, col);
      const Matrix c = p.c.shifted(offset.c).from(0, col);
      job.n = std::min(plan.strip_cols, p.n - col);
      job.b = plan.copy_b ? b_copy.get() : b.data;
      job.b_row = (plan.copy_b ? job.n : b.row) * size;
      job.c_row = (plan.buffered ? job.n : c.row) * size;
      if (plan.copy_b) copy_strip(isa, plan, b, p.k, job.n, b_copy.get());
      parallel_for(plan.work, [&](Index task, std::byte* scratch) {
        SparseRows part = job;
        const Index last = first_row(matrix, p.m, task + 1, plan.work.tasks);
        for (Index row = first_row(matrix, p.m, task, plan.work.tasks); row < last;
             row += part.rows) {
          part.rows = std::min(plan.buffer_rows, last - row);
          part.starts = static_cast<const std::byte*>(matrix.starts) + row * (matrix.wide ? 8 : 4);
          part.c = plan.buffered ? scratch : c.at(row, 0);
          plan.kernels->sparse[matrix.wide ? 1 : 0](part);
          if (plan.buffered) store.write(scratch, job.n, c, {row, 0, part.rows, job.n});
        }
      });
    }
  }
}

Route sparse_route(const SparseProblem& problem, const Machine& machine) {
  const SparsePlan plan = plan_sparse(problem, machine);
  return {text(machine.isa->name, " ", plan.kernels->format.name, " sparse rows, dense operand ",
               plan.copy_b ? "converted" : "in place", plan.buffered ? ", buffered, " : ", ",
               plan.work.threads, plan.work.threads == 1 ? " thread" : " threads"),
          static_cast<std::size_t>(compress_rows_bytes(problem, plan.type) +
                                   allocation_size(plan.b_bytes) +
                                   plan.work.threads * plan.work.scratch_bytes)};
}

}  // namespace matloom::cpu
