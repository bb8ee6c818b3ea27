#include "core/sparse_results.hpp"

#include <algorithm>
#include <iomanip>
#include <limits>

#include "core/checks.hpp"
#include "core/overlap.hpp"

namespace matloom {
namespace {

constexpr Index largest_i32 = std::numeric_limits<std::int32_t>::max();

/// All but where C is.
Problem read_inputs(const Operand& a, const Operand& b, DType result, Device device,
                    const Options& options) {
  if (a.shape.size() != 2 || b.shape.size() != 2) {
    refuse("A and B must be matrices, but have the shapes ", a.shape, " and ", b.shape);
  }
  if (options.bias || options.activation != Activation::none || options.scale_a ||
      options.scale_b || options.triangle != Triangle::full) {
    refuse(
        "a sampled product, or one of two sparse matrices, takes no bias, activation, scale or "
        "triangle");
  }
  check_devices(a.device, b.device, device);
  const Dims shape = result_shape(a.shape, b.shape);
  Problem p;
  p.arithmetic = arithmetic_type(a.dtype, b.dtype, result, options.dtype);
  check_scalar("alpha", options.alpha, p.arithmetic, device);
  check_scalar("beta", options.beta, p.arithmetic, device);
  p.epilogue = {options.alpha, options.beta, result};
  p.device = device;
  p.stream = options.stream;
  p.m = shape[0];
  p.n = shape[1];
  p.k = p.epilogue.ignores_sums() ? 0 : a.shape[1];
  const auto input = [&](const Operand& x) {
    Matrix matrix =
        matrix_of(x, x.shape[0] == 1 ? 1 : x.strides[0], x.shape[1] == 1 ? 1 : x.strides[1]);
    if (options.dtype) apply_cast(matrix, *options.dtype, p.arithmetic);
    return matrix;
  };
  p.a = input(a);
  p.b = input(b);
  p.c = {nullptr, 1, 1, result, result, false};
  return p;
}

void read_result(Problem& p, const char* name, const Operand& c, const Dims& shape) {
  if (c.shape != shape) refuse(name, " has the shape ", c.shape, ", and must have ", shape);
  check_writable(c);
  if (c.conjugate && is_complex(c.dtype)) refuse(name, " cannot be a conjugated view");
  p.c = matrix_of(c, shape.size() == 1 || shape[0] == 1 ? 1 : c.strides[0],
                  shape.back() == 1 ? 1 : c.strides.back());
}

/// `p` has C's extents.
void refuse_overlap(const Problem& p, const char* name, const SparseOperand& s, bool reads_values) {
  if (p.n == 0) return;
  if (may_overlap_result(p, s.row_data, s.index_dtype, row_data_size(s)) ||
      may_overlap_result(p, s.col_indices, s.index_dtype, s.entries) ||
      (reads_values && may_overlap_result(p, s.values, s.dtype, s.entries))) {
    refuse("the result overlaps an array of ", name);
  }
}

SampledProblem read_sampled(const Operand& a, const Operand& b, const SparseOperand& pattern,
                            const Operand& values, const Options& options) {
  check_operand("the pattern", pattern);
  check_operand("the vector of values", values);
  SampledProblem problem{{}, {}, pattern, read_inputs(a, b, values.dtype, values.device, options)};
  Problem& p = problem.dense;
  if (pattern.device != p.device) {
    refuse("the pattern is on ", pattern.device, ", but the other operands are on ", p.device);
  }
  if (const Dims shape = outline(pattern).shape; shape != Dims{p.m, p.n}) {
    refuse("the pattern has the shape ", shape, ", but the product has ", Dims{p.m, p.n});
  }
  read_result(p, "the vector of values", values, {pattern.entries});
  refuse_overlap(as_row(p, pattern.entries), "the pattern", pattern, false);
  if (pattern.transpose) {
    const Matrix c = p.c;
    transpose(p);
    p.c = c;
    problem.pattern.transpose = false;
  }
  return problem;
}

std::string entries_of(const SparseOperand& s) {
  return text(s.transpose ? "transposed " : "",
              s.format == SparseOperand::Format::csr ? "CSR" : "COO", " with ", s.entries,
              " entries");
}

}  // namespace

PairProblem make_problem(const SparseOperand& a, const SparseOperand& b, DType result,
                         const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  if (!is_zero(options.beta)) refuse("beta must be 0 for a sparse result");
  if (is_fp8(result)) fail(Error::Kind::type, "a result cannot be ", result);
  return {a, b, read_inputs(outline(a), outline(b), result, a.device, options)};
}

PairProblem make_problem(const SparseOperand& a, const SparseOperand& b, const Operand& c,
                         const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  check_operand("C", c);
  PairProblem problem{a, b, read_inputs(outline(a), outline(b), c.dtype, c.device, options)};
  Problem& p = problem.dense;
  read_result(p, "C", c, {p.m, p.n});
  refuse_overlap(p, "A", a, true);
  refuse_overlap(p, "B", b, true);
  return problem;
}

SampledProblem make_problem(const Operand& a, const Operand& b, const SparseOperand& pattern,
                            const Operand& values, const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  return read_sampled(a, b, pattern, values, options);
}

SampledProblem make_problem(const SparseOperand& a, const SparseOperand& b,
                            const SparseOperand& pattern, const Operand& values,
                            const Options& options) {
  check_operand("A", a);
  check_operand("B", b);
  SampledProblem problem = read_sampled(outline(a), outline(b), pattern, values, options);
  refuse_overlap(as_row(problem.dense, pattern.entries), "A", a, true);
  refuse_overlap(as_row(problem.dense, pattern.entries), "B", b, true);
  problem.a = pattern.transpose ? transposed(b) : a;
  problem.b = pattern.transpose ? transposed(a) : b;
  return problem;
}

std::string describe(const PairProblem& problem) {
  return text(entries_of(problem.a), " times ", entries_of(problem.b), ", ",
              describe(problem.dense));
}

std::string describe(const SampledProblem& problem) {
  return text("sampled at ", entries_of(problem.pattern), ", ", describe(problem.dense));
}

bool is_square_of_one(const PairProblem& problem) {
  const auto facts = [](const SparseOperand& s, const Matrix& x) {
    return std::tie(s.format, s.dtype, s.index_dtype, s.rows, s.cols, s.entries, s.row_data,
                    s.col_indices, s.values, s.base, s.transpose, s.trusted, s.prepared, x.cast);
  };
  return facts(problem.a, problem.dense.a) == facts(problem.b, problem.dense.b);
}

DType sum_type_of_entries(const Problem& p) {
  if (kind_of(p.arithmetic) >= Kind::real) return p.arithmetic;
  // A bool is a count of true terms, which must not wrap to zero.
  const bool long_count = p.arithmetic == DType::boolean && p.k > largest_i32;
  return size_of(p.arithmetic) == 8 || long_count ? DType::u64 : DType::u32;
}

DType index_type_of(const PairProblem& problem, Index entries) {
  const bool narrow = problem.a.index_dtype == DType::i32 && problem.b.index_dtype == DType::i32 &&
                      std::max({entries, problem.dense.m, problem.dense.n}) <= largest_i32;
  return narrow ? DType::i32 : DType::i64;
}

double result_bytes(const PairProblem& problem, double entries) {
  const int index = size_of(index_type_of(problem, static_cast<Index>(std::min(entries, 0x1p62))));
  return entries * (index + size_of(problem.dense.c.type)) +
         static_cast<double>(problem.dense.m + 1) * index;
}

void refuse_size(const PairProblem& problem, double least_entries) {
  fail(Error::Kind::memory, std::fixed, std::setprecision(0), "this sparse product has at least ",
       least_entries, " entries, and the memory of ", problem.dense.device, " does not hold its ",
       result_bytes(problem, least_entries), " bytes");
}

}  // namespace matloom
