#include "gpu/sparse/product.hpp"

#include "core/fail.hpp"
#include "gpu/routes/segments/steps.hpp"
#include "gpu/sparse/indices.hpp"
#include "gpu/sparse/prepared.hpp"

namespace matloom::gpu {
namespace {

/// A product that only scales C reads no index.
void drop_unread_matrix(SparseProblem& problem) {
  if (problem.dense.k != 0) return;
  SparseOperand none;
  none.dtype = problem.matrix.dtype;
  none.rows = problem.dense.m;
  none.device = problem.matrix.device;
  none.trusted = true;
  problem.matrix = none;
}

/// A batch of vectors is a matrix, whose product reads the entries once.
void fold_vectors(Problem& p) {
  if (p.n != 1 || p.batch.empty() || !p.epilogue.is_uniform()) return;
  p.n = p.batch.back().extent;
  p.b.col = p.batch.back().b;
  p.c.col = p.batch.back().c;
  p.batch.erase(p.batch.size() - 1);
}

std::optional<BundlePlan> plan_for(const SparseProblem& problem, const Strips& strips,
                                   const Gpu& gpu, const Force& force) {
  if (problem.matrix.prepared == nullptr) return {};
  return plan_bundles(problem, strips, gpu, force);
}

}  // namespace

void multiply_sparse(SparseProblem problem, const Gpu& gpu, const Force& force,
                     const Stream& stream) {
  const Problem& p = problem.dense;
  stream.check_memory_but_a(p);
  SparseOperand& s = problem.matrix;
  if (s.prepared == nullptr && !p.epilogue.ignores_sums()) {
    stream.check_memory(s);
    if (!s.trusted) s.trusted = check_indices(s, stream).is_sorted_by_row();
  }
  if (s.prepared != nullptr) {
    stream.platform.check_context("the SparseMatrix", s.row_data, stream);
    s.prepared->note_use(stream.handle);
  }
  drop_unread_matrix(problem);
  fold_vectors(problem.dense);
  const auto [copy_b, strips] = plan_strips(p, s.entries, gpu);
  const auto plan = plan_for(problem, strips, gpu, force);
  const auto* const prepared = static_cast<const PreparedMatrix*>(s.prepared);
  const Layout* const layout = plan ? &prepared->layout(plan->key, stream) : nullptr;
  const int stretches = plan ? layout->bundles.stretches : 0;

  Launcher launch(stream);
  Operands operands = operands_of(p);
  const Buffer copy = stream.allocate_workspace(copy_b ? copy_b->bytes : 0);
  const Buffer sums = stream.allocate_workspace(partial_sums_bytes(strips, stretches));
  if (copy_b) {
    launch(*copy_b, {.a = p.b.data, .c = copy.get()});
    operands.b = copy.get();
  }
  if (!plan) return multiply_segments(problem, strips, operands, gpu, force, launch);
  launch(bundle_arguments(*plan, strips, layout->bundles, sums.get()), operands);
  if (sums)
    launch(StretchArguments{layout->cut_rows, stretches, sums.get(), batch_count(p.batch), strips},
           operands);
}

PlanSummary summarize_sparse(SparseProblem problem, const Gpu& gpu, const Force& force,
                             const Kernels& kernels) {
  drop_unread_matrix(problem);
  fold_vectors(problem.dense);
  const auto [copy_b, strips] = plan_strips(problem.dense, problem.matrix.entries, gpu);
  const auto plan = plan_for(problem, strips, gpu, force);
  PlanSummary summary = plan ? summarize(problem, strips, *plan)
                             : summarize_segments(problem, strips, gpu, force, kernels);
  if (copy_b) {
    summary.text += "; the dense operand is repacked";
    summary.workspace_bytes += copy_b->bytes;
  }
  return summary;
}

}  // namespace matloom::gpu
