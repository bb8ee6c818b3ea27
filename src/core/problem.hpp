// The canonical form of a call: all that a back end ever sees of a call.
#pragma once

#include <cstddef>
#include <string>

#include "core/dtype.hpp"
#include "core/epilogue.hpp"
#include "core/integers.hpp"
#include "matloom/options.hpp"
#include "matloom/sparse.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// The first matrix of an operand. Strides count elements; that of an axis of extent 1 is 1.
struct Matrix {
  std::byte* data;
  Index row;  ///< from one row to the next
  Index col;  ///< from one column to the next
  DType type;
  DType cast;      ///< elements are rounded to this type as they are read; usually `type`
  bool conjugate;  ///< only set for complex types

  [[nodiscard]] std::byte* at(Index i, Index j) const {
    return data + (i * row + j * col) * size_of(type);
  }
  [[nodiscard]] Matrix from(Index i, Index j) const {
    return {at(i, j), row, col, type, cast, conjugate};
  }
  [[nodiscard]] Matrix shifted(Index elements) const {
    return {data + elements * size_of(type), row, col, type, cast, conjugate};
  }
  [[nodiscard]] Matrix transposed() const { return {data, col, row, type, cast, conjugate}; }

  void reverse_rows(Index rows) {
    data = at(rows - 1, 0);
    row = -row;
  }
  void reverse_cols(Index cols) {
    data = at(0, cols - 1);
    col = -col;
  }
};

/// A batch axis, with each operand's stride along it; 0 for a broadcast operand.
struct BatchAxis {
  Index extent;
  Index a;
  Index b;
  Index c;
};

/// Where one product of a batch starts in each operand, in elements.
struct BatchOffset {
  Index a = 0;
  Index b = 0;
  Index c = 0;
};

/// Outermost axis first. Every extent is above 1.
using Batch = detail::InlineVector<BatchAxis>;

Index batch_count(const Batch& batch);
BatchOffset batch_offset(const Batch& batch, Index item);

/// How B relates to A. When it is A's transpose, the product is its own (conjugate) transpose, and
/// must be so bit for bit.
enum class Symmetry : std::uint8_t { none, symmetric, hermitian };

/// C (m x n) = alpha * A (m x k) @ B (k x n) + beta * C, for each item of `batch`.
///
/// All checks have passed. `m` is 0 if C is empty. `k` is 0 if alpha is a host zero, and then A and
/// B must not be read and alpha must not be used. C shares no memory with itself, and back ends are
/// only given problems where it shares none with A or B.
struct Problem {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Matrix a{};
  Matrix b{};
  Matrix c{};
  DType arithmetic = DType::f32;       ///< see `arithmetic_type`
  Symmetry symmetry = Symmetry::none;  ///< only with `Triangle::full`
  Precision precision = Precision::full;
  bool batch_invariant = false;
  bool transposed = false;  ///< `a` is the transpose of the call's B, and `b` of its A
  Epilogue epilogue;
  Device device;
  void* stream = nullptr;
  Batch batch;
};

/// Checks a call and simplifies it: batch axes are merged, and folded into M or N where the other
/// operand is shared; the problem is transposed where that gives C its smaller stride along N;
/// reversed axes are turned forward where they can be; and `A @ A.T` is recognised.
Problem make_problem(const Operand& a, const Operand& b, const Operand& c, const Options& options);

/// Rewrites the problem as C^T = B^T @ A^T.
void transpose(Problem& problem);

/// C = alpha * S @ B + beta * C. Dense times sparse is transposed into this form.
struct SparseProblem {
  SparseOperand matrix;  ///< S, with its `transpose` flag still to apply; indices are unchecked
  Problem dense;         ///< everything else; `a` has S's value type and no data
};

/// The length of `row_data`.
constexpr Index row_data_size(const SparseOperand& s) {
  return s.format == SparseOperand::Format::csr ? s.rows + 1 : s.entries;
}

SparseProblem make_problem(const SparseOperand& a, const Operand& b, const Operand& c,
                           const Options& options);
SparseProblem make_problem(const Operand& a, const SparseOperand& b, const Operand& c,
                           const Options& options);

/// The shape of `a @ b`. Refuses shapes that do not multiply.
Dims result_shape(const Dims& a, const Dims& b);

/// One line: types, sizes, batch and device.
std::string describe(const Problem& problem);
std::string describe(const SparseProblem& problem);

}  // namespace matloom
