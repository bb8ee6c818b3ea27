// From three checked operands to a canonical `Problem`.
#include "core/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/axes.hpp"
#include "core/checks.hpp"
#include "core/fail.hpp"

namespace matloom {
namespace {

/// The stride of the axis `from_end` places from the end; 0 if it is absent or has extent 1.
Index stride_at(const Operand& x, int from_end) {
  const int axis = x.shape.size() - from_end;
  return axis < 0 || x.shape[axis] == 1 ? 0 : x.strides[axis];
}

void set_unit_axes(Problem& p) {
  if (p.m == 1) p.a.row = p.c.row = 1;
  if (p.n == 1) p.b.col = p.c.col = 1;
  if (p.k == 1) p.a.col = p.b.row = 1;
}

/// Like `stride_at`, for an array that may be absent.
Index stride_at(const OptionalArray& x, int from_end) { return x ? stride_at(*x, from_end) : 0; }

/// The same along B's batch.
Index batch_stride_of_b(const Problem& p, const Operand& b, int from_end) {
  const Index stride = p.k == 0 ? 0 : stride_at(b, from_end);
  return stride != 0 && p.packed ? p.packed->matrix_bytes / size_of(b.dtype) : stride;
}

void read_encodings(Problem& p, const Operand& a, const Operand& b, const Operand& c,
                    const Options& options, const Dims& batch_of_b) {
  const Index k = a.shape.back();
  if (options.scale_a) {
    const Dims& batch = p.groups ? Dims{} : batch_of_b;
    p.scale_a = read_scales("scale_a", options.scale_a, p.m, k, batch, c);
  }
  if (options.scale_b) {
    const Index n = b.shape.size() > 1 ? b.shape.back() : 1;
    p.scale_b = read_scales("scale_b", options.scale_b, k, n, batch_of_b, c);
  }
  if (b.encoding.bits == 0) return;
  p.packed = layout_of(b);
  p.b.row = p.b.col = 0;
  // Quantised weights are rounded to bf16 beside an A of that type, for its faster kernels.
  const bool in_bf16 = p.a.cast == DType::bf16 && p.arithmetic == DType::f32;
  if (b.encoding.group != 0) p.b.cast = in_bf16 ? DType::bf16 : DType::f32;
}

/// For a K of 0. The strides of an empty operand are unchecked.
void forget_inputs(Problem& p) {
  p.a.row = p.a.col = p.b.row = p.b.col = 0;
  for (Matrix* x : {&p.a, &p.b}) {
    if (is_fp8(x->type)) x->type = x->cast;
  }
  p.packed.reset();
  p.scale_a = p.scale_b = {};
}

/// The problem as it was given, with vectors promoted and axes of extent 1 left out of the batch.
/// With groups, `b` is the first of their matrices.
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
  if (options.scale_a || options.scale_b || b.encoding.bits != 0) {
    read_encodings(
        p, a, b, c, options,
        p.groups ? Dims{p.groups->count} : Dims(c.shape.begin(), c.shape.end() - matrix_rank));
  }
  if (is_empty(c.shape)) {
    p.m = 0;
    return;
  }
  if (options.bias) p.epilogue.bias = like_result(*options.bias);
  if (p.k == 0) forget_inputs(p);
  for (int depth = c.shape.size() - matrix_rank; depth > 0; --depth) {
    const Index extent = c.shape[c.shape.size() - matrix_rank - depth];
    if (extent == 1) continue;
    const auto of_input = [&](const auto& x) { return p.k == 0 ? 0 : stride_at(x, depth + 2); };
    p.batch.push_back({extent, of_input(a), batch_stride_of_b(p, b, depth + 2),
                       stride_at(c, depth + matrix_rank),
                       stride_at(options.bias, depth + matrix_rank),
                       of_input(options.scale_a.array), of_input(options.scale_b.array)});
  }
  if (p.epilogue.has_gate()) {
    p.batch.push_back({2, 0, p.n * p.b.col, 0, p.n * p.epilogue.bias.col, 0, 0});
  }
  set_unit_axes(p);
}

/// Orders the batch as C lies in memory, then joins neighbours that one axis can walk.
void merge_batch(Batch& batch) {
  if (batch.size() < 2) return;
  sort_axes(batch, &BatchAxis::c);
  merge_axes(batch);
}

/// Where B is shared along a batch axis that continues the rows of all else, that axis is more
/// rows. The halves of a gate stay apart.
void fold_into_rows(Problem& p) {
  if (p.scale_a.row_shift != 0) return;
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    const BatchAxis axis = p.batch[i];
    if (axis.b != 0 || axis.scale_b != 0 || axis.c == 0) continue;
    struct Strides {
      Index& row;
      Index item;
    };
    const Strides all[] = {{p.a.row, axis.a},
                           {p.c.row, axis.c},
                           {p.epilogue.bias.row, axis.bias},
                           {p.scale_a.values.row, axis.scale_a}};
    const auto is_inside = [&](const Strides& x) { return steps_over(x.row, x.item, axis.extent); };
    const auto is_outside = [&](const Strides& x) { return steps_over(x.item, x.row, p.m); };
    if (p.m == 1 || std::ranges::all_of(all, is_inside)) {
      for (const Strides& x : all) x.row = x.item;
    } else if (!std::ranges::all_of(all, is_outside)) {
      continue;
    }
    p.m *= axis.extent;
    p.batch.erase(i);
  }
}

/// Of the axes that share B and do not fold, the longest becomes the rows, so that a CPU passes
/// over a large B fewer times. Returns whether that changed anything.
bool lengthen_rows(Problem& p) {
  constexpr Index enough_rows = 128, cached_bytes = 32 << 10;
  if (p.batch.empty() || p.m >= enough_rows || p.device != Device::cpu() || p.epilogue.has_gate() ||
      p.k <= cached_bytes / size_of(p.b.type) / p.n)
    return false;
  const auto length = [&](const BatchAxis& x) {
    return x.b == 0 && std::abs(x.c) > std::abs(p.c.col) ? x.extent : 0;
  };
  BatchAxis& axis = *std::ranges::max_element(p.batch, {}, length);
  if (length(axis) < 2 * p.m) return false;
  std::swap(p.m, axis.extent);
  std::swap(p.a.row, axis.a);
  std::swap(p.c.row, axis.c);
  std::swap(p.epilogue.bias.row, axis.bias);
  merge_batch(p.batch);
  return true;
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

void finish(SparseProblem& problem, const Options& options) {
  if (problem.dense.epilogue.triangle != Triangle::full)
    refuse("a sparse product takes no triangle");
  if (options.scale_a || options.scale_b) refuse("a sparse product takes no scales: use alpha");
  merge_batch(problem.dense.batch);
}

}  // namespace

void apply_cast(Matrix& x, DType cast, DType arithmetic) {
  if (cast != arithmetic && !holds(cast, x.type)) x.cast = cast;
}

Operand outline(const SparseOperand& x) {
  const Dims shape = x.transpose ? Dims{x.cols, x.rows} : Dims{x.rows, x.cols};
  Operand operand{nullptr, x.dtype, shape, {0, 0}, x.device};
  operand.conjugate = x.conjugate;
  return operand;
}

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
    offset = {offset.a + at * axis.a,
              offset.b + at * axis.b,
              offset.c + at * axis.c,
              offset.bias + at * axis.bias,
              offset.scale_a + at * axis.scale_a,
              offset.scale_b + at * axis.scale_b};
  }
  return offset;
}

void transpose(Problem& p) {
  p.transposed = !p.transposed;
  std::swap(p.m, p.n);
  p.a = std::exchange(p.b, p.a.transposed()).transposed();
  p.c = p.c.transposed();
  if (is_scaled(p)) p.scale_a = std::exchange(p.scale_b, p.scale_a.transposed()).transposed();
  for (BatchAxis& axis : p.batch) {
    std::swap(axis.a, axis.b);
    std::swap(axis.scale_a, axis.scale_b);
  }
  p.epilogue.transpose();
}

Problem make_problem(const Operand& a, const Operand& b, const Operand& c, const Options& options) {
  check_operand("A", a, Forms::fp8);
  check_operand("B", b, Forms::packed);
  Problem p;
  read_call(p, a, b, c, options);
  if (p.m == 0) return p;
  merge_batch(p.batch);
  const bool whole = p.epilogue.triangle == Triangle::full;
  // A back end that decodes fp8 first finds a gate's halves side by side.
  if (is_encoded(p) || (p.epilogue.has_gate() && (is_fp8(p.a.type) || is_fp8(p.b.type)))) {
    if (whole) fold_into_rows(p);
    return p;
  }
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
  if (whole && p.symmetry == Symmetry::none && lengthen_rows(p)) turn_forward(p);
  return p;
}

Problem make_grouped_problem(const Operand& x, const Operand& w, const Operand& offsets,
                             const Operand& c, const Options& options) {
  check_operand("x", x, Forms::fp8);
  check_operand("w", w, Forms::packed);
  check_groups(x, w, offsets, c, options);
  const Index count = w.shape[0];
  const auto first_of = [](Operand array) {
    array.shape.erase(0);
    array.strides.erase(0);
    return array;
  };
  Options of_first = options;
  const bool has_own_bias = options.bias && options.bias->shape.size() == 3;
  if (has_own_bias) of_first.bias = first_of(*options.bias);
  if (count == 0)
    of_first = {.alpha = 0, .stream = options.stream, .activation = options.activation};

  Problem p;
  p.groups = {static_cast<const std::byte*>(offsets.data), offsets.dtype, offsets.strides[0],
              count};
  read_call(p, x, first_of(w), c, of_first);
  if (p.scale_a.row_shift != 0) refuse("a grouped product takes no scale_a by blocks of rows");
  p.batch.push_back({std::max<Index>(count, 1), 0, batch_stride_of_b(p, w, 3), 0,
                     stride_at(options.bias, 3), 0,
                     p.k == 0 ? 0 : stride_at(options.scale_b.array, 3)});
  std::ranges::reverse(p.batch);  // the halves of a gate are innermost
  return p;
}

Problem group_of(Problem p, Index group, Index first_row, Index rows) {
  const BatchAxis axis = p.batch[0];
  p.batch.erase(0);
  p.groups.reset();
  p.m = rows;
  p.a = p.a.from(first_row, 0);
  p.b = p.b.shifted(group * axis.b);
  p.c = p.c.from(first_row, 0);
  p.epilogue.bias = p.epilogue.bias.from(first_row, 0).shifted(group * axis.bias);
  p.scale_a.values = p.scale_a.values.from(first_row, 0);
  p.scale_b.values = p.scale_b.values.shifted(group * axis.scale_b);
  set_unit_axes(p);
  return p;
}

SparseProblem make_problem(const SparseOperand& a, const Operand& b, const Operand& c,
                           const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  SparseProblem problem{a, {}};
  read_call(problem.dense, outline(a), b, c, options);
  finish(problem, options);
  return problem;
}

SparseProblem make_problem(const Operand& a, const SparseOperand& b, const Operand& c,
                           const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  SparseProblem problem{transposed(b), {}};
  read_call(problem.dense, a, outline(b), c, options);
  if (problem.dense.m != 0) transpose(problem.dense);
  finish(problem, options);
  return problem;
}

}  // namespace matloom
