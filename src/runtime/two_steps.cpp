#include "runtime/two_steps.hpp"

namespace matloom {
namespace {

/// Makes an operand the sums: row-major matrices, one after another in the batch's order.
void point_at_sums(Problem& p, Matrix& x, Index BatchAxis::*stride, std::byte* sums) {
  x = {sums, p.m == 1 ? 1 : p.n, 1, p.arithmetic, p.arithmetic, false};
  Index elements = p.m * p.n;
  for (int i = p.batch.size() - 1; i >= (p.groups ? 1 : 0); --i) {
    p.batch[i].*stride = elements;
    elements *= p.batch[i].extent;
  }
}

}  // namespace

std::size_t sums_bytes(const Problem& p) {
  const Index items = p.groups ? p.epilogue.items_per_result() : batch_count(p.batch);
  return static_cast<std::size_t>(items * p.m * p.n * size_of(p.arithmetic));
}

Problem first_step(Problem p, std::byte* sums) {
  point_at_sums(p, p.c, &BatchAxis::c, sums);
  if (p.epilogue.has_gate() && is_encoded(p)) {
    // A back end that reads these accepts only halves that start on a panel and a block of scales.
    BatchAxis& halves = p.batch.back();
    halves.scale_b = (p.n >> p.scale_b.col_shift) * p.scale_b.values.col;
    if (p.packed)
      halves.b = p.n / PackedLayout::panel_cols * p.packed->panel_bytes / size_of(p.b.type);
  }
  p.epilogue.beta = 0;
  p.epilogue.output = p.arithmetic;
  p.epilogue.activation = Activation::none;
  p.epilogue.bias.data = nullptr;  // its type stays, so that a device that lacks it refuses at once
  return p;
}

SparseProblem first_step(const SparseProblem& problem, std::byte* sums) {
  Problem p = problem.dense;
  // No stride can cut a sparse matrix in halves, so it is multiplied whole. The sums lie the same.
  if (p.epilogue.has_gate() && p.transposed) {
    p.m *= 2;
    p.batch.erase(p.batch.size() - 1);
  }
  return {problem.matrix, first_step(p, sums)};
}

Problem second_step(Problem p, std::byte* sums) {
  point_at_sums(p, p.a, &BatchAxis::a, sums);
  p.k = 1;
  p.symmetry = Symmetry::none;
  p.epilogue.alpha = 1;
  return p;
}

}  // namespace matloom
