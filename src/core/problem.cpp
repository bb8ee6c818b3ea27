// From three checked operands to a canonical `Problem`.
#include "core/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/checks.hpp"
#include "core/fail.hpp"

namespace matloom {
namespace {

/// The stride of the axis `from_end` places from the end; 0 if it is absent or has extent 1.
Index stride_at(const Operand& x, int from_end) {
  const int axis = x.shape.size() - from_end;
  return axis < 0 || x.shape[axis] == 1 ? 0 : x.strides[axis];
}

Matrix matrix_of(const Operand& x, Index row, Index col) {
  auto* data = static_cast<std::byte*>(const_cast<void*>(x.data));
  return {data, row, col, x.dtype, x.dtype, x.conjugate && is_complex(x.dtype)};
}

/// Records a cast only if it changes a value. Most do not, or are done anyway when the element is
/// read in the arithmetic type.
void apply_cast(Matrix& x, DType cast, DType arithmetic) {
  if (cast != arithmetic && !holds(cast, x.type)) x.cast = cast;
}

void set_unit_axes(Problem& p) {
  if (p.m == 1) p.a.row = p.c.row = 1;
  if (p.n == 1) p.b.col = p.c.col = 1;
  if (p.k == 1) p.a.col = p.b.row = 1;
}

/// The problem as it was given, with vectors promoted and axes of extent 1 left out of the batch.
void read_call(Problem& p, const Operand& a, const Operand& b, const Operand& c,
               const Options& options) {
  check_operand("C", c);
  check_devices(a.device, b.device, c.device);
  check_result(a.shape, b.shape, c, options.activation);
  if (options.activation != Activation::none) check_activation(options, c.dtype);
  if (options.bias) check_bias(*options.bias, c, options.activation);
  p.arithmetic = arithmetic_type(a.dtype, b.dtype, c.dtype, options.dtype);
  check_scalar("alpha", options.alpha, p.arithmetic, c.device);
  check_scalar("beta", options.beta, p.arithmetic, c.device);
  p.epilogue = {options.alpha, options.beta, c.dtype, options.triangle, options.activation};
  p.precision = options.precision;
  p.batch_invariant = options.batch_invariant;
  p.device = c.device;
  p.stream = options.stream;

  const bool has_rows = a.shape.size() > 1;
  const bool has_cols = b.shape.size() > 1;
  const int matrix_rank = (has_rows ? 1 : 0) + (has_cols ? 1 : 0);
  p.m = has_rows ? a.shape[a.shape.size() - 2] : 1;
  p.n = has_cols ? c.shape.back() : 1;
  p.k = p.epilogue.ignores_sums() ? 0 : a.shape.back();
  if (p.epilogue.triangle != Triangle::full && p.m != p.n) {
    refuse("a triangle needs a square C, not ", p.m, " x ", p.n);
  }
  p.a = matrix_of(a, stride_at(a, 2), stride_at(a, 1));
  p.b = matrix_of(b, stride_at(b, has_cols ? 2 : 1), has_cols ? stride_at(b, 1) : 0);
  const auto like_result = [&](const Operand& x) {
    return matrix_of(x, has_rows ? stride_at(x, matrix_rank) : 0, has_cols ? stride_at(x, 1) : 0);
  };
  p.c = like_result(c);
  if (options.dtype) {
    apply_cast(p.a, *options.dtype, p.arithmetic);
    apply_cast(p.b, *options.dtype, p.arithmetic);
  }
  if (is_empty(c.shape)) {
    p.m = 0;
    return;
  }
  if (options.bias) p.epilogue.bias = like_result(*options.bias);
  // The strides of an empty operand are unchecked.
  if (p.k == 0) p.a.row = p.a.col = p.b.row = p.b.col = 0;
  for (int depth = c.shape.size() - matrix_rank; depth > 0; --depth) {
    const Index extent = c.shape[c.shape.size() - matrix_rank - depth];
    if (extent == 1) continue;
    p.batch.push_back({extent, p.k == 0 ? 0 : stride_at(a, depth + 2),
                       p.k == 0 ? 0 : stride_at(b, depth + 2), stride_at(c, depth + matrix_rank),
                       options.bias ? stride_at(*options.bias, depth + matrix_rank) : 0});
  }
  if (p.epilogue.has_gate()) p.batch.push_back({2, 0, p.n * p.b.col, 0, p.n * p.epilogue.bias.col});
  set_unit_axes(p);
}

bool steps_over(Index outer, Index inner, Index extent) {
  Index span = 0;
  return !__builtin_mul_overflow(inner, extent, &span) && span == outer;
}

/// Orders the batch as C lies in memory, then joins neighbours that one axis can walk.
void merge_batch(Batch& batch) {
  if (batch.size() < 2) return;
  std::ranges::sort(batch, std::greater{}, [](const BatchAxis& axis) { return std::abs(axis.c); });
  for (int i = batch.size() - 1; i > 0; --i) {
    const BatchAxis outer = batch[i - 1];
    BatchAxis& inner = batch[i];
    if (steps_over(outer.a, inner.a, inner.extent) && steps_over(outer.b, inner.b, inner.extent) &&
        steps_over(outer.c, inner.c, inner.extent) &&
        steps_over(outer.bias, inner.bias, inner.extent)) {
      inner.extent *= outer.extent;
      batch.erase(i - 1);
    }
  }
}

/// Where B is shared along a batch axis that continues the rows of A, C and the bias, that axis is
/// more rows. The halves of a gate stay apart.
void fold_into_rows(Problem& p) {
  Matrix& bias = p.epilogue.bias;
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    const BatchAxis axis = p.batch[i];
    if (axis.b != 0 || axis.c == 0) continue;
    if (p.m == 1 ||
        (steps_over(p.a.row, axis.a, axis.extent) && steps_over(p.c.row, axis.c, axis.extent) &&
         steps_over(bias.row, axis.bias, axis.extent))) {
      p.a.row = axis.a;
      p.c.row = axis.c;
      bias.row = axis.bias;
    } else if (!steps_over(axis.a, p.a.row, p.m) || !steps_over(axis.c, p.c.row, p.m) ||
               !steps_over(axis.bias, bias.row, p.m)) {
      continue;
    }
    p.m *= axis.extent;
    p.batch.erase(i);
  }
}

Symmetry find_symmetry(const Problem& p) {
  const bool mirrored =
      p.a.data == p.b.data && p.a.type == p.b.type && p.m == p.n && p.m > 1 && p.k > 0 &&
      p.a.row == p.b.col && p.a.col == p.b.row &&
      std::ranges::all_of(p.batch, [](const BatchAxis& axis) { return axis.a == axis.b; });
  if (!mirrored) return Symmetry::none;
  return p.a.conjugate == p.b.conjugate ? Symmetry::symmetric : Symmetry::hermitian;
}

/// Reversing an axis in both operands that have it changes no element's value. Reversing K changes
/// the order of each sum, so a batch-invariant product, whose order may not depend on M, keeps it.
void turn_forward(Problem& p) {
  if (p.c.row < 0) {
    p.a.reverse_rows(p.m);
    p.c.reverse_rows(p.m);
    p.epilogue.bias.reverse_rows(p.m);
  }
  if (p.c.col < 0) {
    p.b.reverse_cols(p.n);
    p.c.reverse_cols(p.n);
    p.epilogue.bias.reverse_cols(p.n);
  }
  if (!p.batch_invariant && (p.m >= p.n ? p.a.col : p.b.row) < 0) {
    p.a.reverse_cols(p.k);
    p.b.reverse_rows(p.k);
  }
}

/// A sparse matrix as an operand with a shape and no memory, for the checks on shapes and types.
Operand outline(const SparseOperand& x) {
  const Dims shape = x.transpose ? Dims{x.cols, x.rows} : Dims{x.rows, x.cols};
  Operand operand{nullptr, x.dtype, shape, {0, 0}, x.device};
  operand.conjugate = x.conjugate;
  return operand;
}

void finish(SparseProblem& problem) {
  if (problem.dense.epilogue.triangle != Triangle::full)
    refuse("a sparse product takes no triangle");
  merge_batch(problem.dense.batch);
}

}  // namespace

Index batch_count(const Batch& batch) {
  Index count = 1;
  for (const BatchAxis& axis : batch) count *= axis.extent;
  return count;
}

BatchOffset batch_offset(const Batch& batch, Index item) {
  BatchOffset offset;
  for (int i = batch.size() - 1; i >= 0 && item != 0; --i) {
    const BatchAxis& axis = batch[i];
    const Index at = item % axis.extent;
    item /= axis.extent;
    offset = {offset.a + at * axis.a, offset.b + at * axis.b, offset.c + at * axis.c,
              offset.bias + at * axis.bias};
  }
  return offset;
}

void transpose(Problem& p) {
  p.transposed = !p.transposed;
  std::swap(p.m, p.n);
  p.a = std::exchange(p.b, p.a.transposed()).transposed();
  p.c = p.c.transposed();
  for (BatchAxis& axis : p.batch) std::swap(axis.a, axis.b);
  p.epilogue.transpose();
}

Problem make_problem(const Operand& a, const Operand& b, const Operand& c, const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  Problem p;
  read_call(p, a, b, c, options);
  if (p.m == 0) return p;
  merge_batch(p.batch);
  const bool whole = p.epilogue.triangle == Triangle::full;
  if (whole && !p.epilogue.has_gate()) p.symmetry = find_symmetry(p);
  // Folding and reversing would move the diagonal.
  if (whole && p.symmetry == Symmetry::none) {
    if (!p.batch.empty()) {
      fold_into_rows(p);
      transpose(p);
      fold_into_rows(p);
      transpose(p);
    }
    turn_forward(p);
  }
  if (p.m > 1 && p.n > 1 && std::abs(p.c.row) < std::abs(p.c.col)) transpose(p);
  return p;
}

SparseProblem make_problem(const SparseOperand& a, const Operand& b, const Operand& c,
                           const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  SparseProblem problem{a, {}};
  read_call(problem.dense, outline(a), b, c, options);
  finish(problem);
  return problem;
}

SparseProblem make_problem(const Operand& a, const SparseOperand& b, const Operand& c,
                           const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  SparseProblem problem{transposed(b), {}};
  read_call(problem.dense, a, outline(b), c, options);
  if (problem.dense.m != 0) transpose(problem.dense);
  finish(problem);
  return problem;
}

}  // namespace matloom
