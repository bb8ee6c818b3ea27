#include "core/contraction.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/checks.hpp"
#include "core/fail.hpp"
#include "core/overlap.hpp"
#include "core/subscripts.hpp"

namespace matloom {
namespace {

constexpr BatchAxis unit_axis{1, 0, 0, 0, 0, 0, 0};

Operand first_element(const Operand& x) {
  Operand element{x.data, x.dtype, {}, {}, x.device};
  element.conjugate = x.conjugate;
  return element;
}

/// An index that an operand has twice walks along its diagonal.
Index stride_of(const Operand& x, const Labels& labels, Label label) {
  Index stride = 0;
  for (int axis = 0; axis < labels.size(); ++axis) {
    if (labels[axis] == label && x.shape[axis] > 1) stride += x.strides[axis];
  }
  return stride;
}

void check_call(const Operand& a, const Operand& b, const Operand& c, const Options& options,
                const Dims& shape) {
  check_operand("C", c);
  if (c.shape != shape) refuse("C has shape ", c.shape, " but the contraction has ", shape);
  check_writable(c);
  check_devices(a.device, b.device, c.device);
  if (options.triangle != Triangle::full) refuse("a contraction takes no triangle");
  if (options.activation == Activation::swiglu) refuse("a contraction takes no swiglu");
  if (options.scale_a || options.scale_b) refuse("a contraction takes no scales: use alpha");
  if (options.bias) check_bias(*options.bias, c, options.activation);
}

/// Removes the axis that makes the best side of a matrix: a long one, along which an operand is
/// consecutive if that can be had.
BatchAxis take_side(Batch& axes) {
  if (axes.empty()) return unit_axis;
  const auto worth = [](const BatchAxis& x) {
    constexpr Index a_vector = 16;
    const bool consecutive = std::abs(x.a) == 1 || std::abs(x.b) == 1 || std::abs(x.c) == 1;
    return std::pair(consecutive && x.extent >= a_vector, x.extent);
  };
  const BatchAxis* const best = std::ranges::max_element(axes, {}, worth);
  const BatchAxis side = *best;
  axes.erase(static_cast<int>(best - axes.begin()));
  return side;
}

std::string extents_of(const Batch& axes) {
  std::string all;
  for (const BatchAxis& axis : axes) all += text(all.empty() ? "" : "*", axis.extent);
  return all.empty() ? "1" : all;
}

Problem with_axes(const Contraction& x, const Batch& batch, const BatchAxis& m, const BatchAxis& n,
                  const BatchAxis& k) {
  const auto matrices = [&](Operand operand, Index BatchAxis::*stride, const BatchAxis& rows,
                            const BatchAxis& cols) {
    for (const BatchAxis& axis : batch) {
      operand.shape.push_back(axis.*stride == 0 ? 1 : axis.extent);
      operand.strides.push_back(axis.*stride);
    }
    for (const BatchAxis* axis : {&rows, &cols}) {
      operand.shape.push_back(axis->extent);
      operand.strides.push_back(axis->*stride);
    }
    return operand;
  };
  Options options = x.options;
  if (options.bias) options.bias = matrices(*options.bias, &BatchAxis::bias, m, n);
  return make_problem(matrices(x.a, &BatchAxis::a, m, k), matrices(x.b, &BatchAxis::b, k, n),
                      matrices(x.c, &BatchAxis::c, m, n), options);
}

}  // namespace

double elements_of(const Contraction& x, Index BatchAxis::*stride) {
  double count = 1;
  for (const Batch* axes : {&x.rows, &x.cols, &x.sums, &x.items}) {
    for (const BatchAxis& axis : *axes) {
      if (axis.*stride != 0) count *= static_cast<double>(axis.extent);
    }
  }
  return count;
}

Contraction make_contraction(std::string_view subscripts, const Operand& a, const Operand& b,
                             const Operand& c, const Options& options) {
  check_operand("A", a, Forms::fp8);
  check_operand("B", b, Forms::fp8);
  Term terms[2];
  terms[0].shape = &a.shape;
  terms[1].shape = &b.shape;
  const Subscripts read = read_subscripts(subscripts, terms);
  check_call(a, b, c, options, read.result_shape());

  Contraction x{first_element(a), first_element(b), first_element(c), options, {}, {}, {}, {}};
  if (options.bias) x.options.bias = first_element(*options.bias);
  const bool has_terms =
      !is_empty(a.shape) && !is_empty(b.shape) && !is_empty(c.shape) && !is_zero(options.alpha);
  if (!has_terms) x.sums.push_back({0, 0, 0, 0, 0, 0, 0});
  if (is_empty(c.shape)) {
    x.rows = x.sums;
    return x;
  }
  const auto axis_of = [&](Label label) {
    BatchAxis axis = unit_axis;
    axis.extent = read.extents[label];
    if (has_terms) axis.a = stride_of(a, terms[0].labels, label);
    if (has_terms) axis.b = stride_of(b, terms[1].labels, label);
    return axis;
  };
  std::array<bool, label_count> placed{};
  for (int i = 0; i < c.shape.size(); ++i) {
    placed[read.result[i]] = true;
    if (c.shape[i] == 1) continue;
    BatchAxis axis = axis_of(read.result[i]);
    axis.c = c.strides[i];
    const int in_bias = options.bias ? i + options.bias->shape.size() - c.shape.size() : -1;
    if (in_bias >= 0 && options.bias->shape[in_bias] != 1)
      axis.bias = options.bias->strides[in_bias];
    (axis.b == 0 ? x.rows : axis.a == 0 ? x.cols : x.items).push_back(axis);
  }
  Index depth = 1;
  for (const Term& term : terms) {
    for (const Label label : term.labels) {
      if (!has_terms || std::exchange(placed[label], true)) continue;
      x.sums.push_back(axis_of(label));
      if (__builtin_mul_overflow(depth, read.extents[label], &depth))
        refuse("the sums of \"", subscripts, "\" have more than 2^63 terms");
    }
  }
  // The order of the summed axes is that of each sum, which `batch_invariant` must keep.
  if (x.sums.size() > 1 && !options.batch_invariant) {
    const bool by_a = elements_of(x, &BatchAxis::a) >= elements_of(x, &BatchAxis::b);
    sort_axes(x.sums, by_a ? &BatchAxis::a : &BatchAxis::b);
  }
  for (int i = x.sums.size() - 1; i >= 0; --i) {
    if (x.sums[i].extent == 1) x.sums.erase(i);
  }
  merge_axes(x.sums);
  for (Batch* axes : {&x.rows, &x.cols, &x.items}) {
    sort_axes(*axes, &BatchAxis::c);
    merge_axes(*axes);
  }
  return x;
}

Contraction exchanged(Contraction x) {
  std::swap(x.a, x.b);
  std::swap(x.rows, x.cols);
  for (Batch* axes : {&x.rows, &x.cols, &x.sums, &x.items}) {
    for (BatchAxis& axis : *axes) std::swap(axis.a, axis.b);
  }
  return x;
}

Problem problem_of(const Contraction& x) {
  Batch rows = x.rows, cols = x.cols, batch = x.items;
  const BatchAxis m = take_side(rows), n = take_side(cols);
  for (const BatchAxis& axis : rows) batch.push_back(axis);
  for (const BatchAxis& axis : cols) batch.push_back(axis);
  return with_axes(x, batch, m, n, x.sums.empty() ? unit_axis : x.sums[0]);
}

Problem first_term_of(const Contraction& x) {
  return with_axes(x, {}, unit_axis, unit_axis, unit_axis);
}

bool may_overlap_result(const Contraction& x) {
  Problem p = first_term_of(x);
  for (const Batch* axes : {&x.rows, &x.cols, &x.sums, &x.items}) {
    for (const BatchAxis& axis : *axes) p.batch.push_back(axis);
  }
  return find_overlap(p).any();
}

std::string describe(const Contraction& x) {
  return text(x.a.dtype, " @ ", x.b.dtype, " -> ", x.c.dtype, ", M=", extents_of(x.rows),
              " N=", extents_of(x.cols), " K=", extents_of(x.sums),
              x.items.empty() ? "" : ", batch " + extents_of(x.items), ", on ", x.c.device);
}

}  // namespace matloom
