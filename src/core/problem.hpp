// The canonical form of a call: all that a back end ever sees of a call.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/dtype.hpp"
#include "core/encoding.hpp"
#include "core/epilogue.hpp"
#include "core/integers.hpp"
#include "core/matrix.hpp"
#include "matloom/options.hpp"
#include "matloom/sparse.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// A batch axis, with each operand's stride along it; 0 for a broadcast operand.
struct BatchAxis {
  Index extent;
  Index a;
  Index b;
  Index c;
  Index bias;
  Index scale_a;
  Index scale_b;
};

/// Where one product of a batch starts in each operand, in elements.
struct BatchOffset {
  Index a = 0;
  Index b = 0;
  Index c = 0;
  Index bias = 0;
  Index scale_a = 0;
  Index scale_b = 0;
};

/// Outermost axis first. Every extent is above 1, but perhaps that of `Groups`.
using Batch = detail::InlineVector<BatchAxis>;

Index batch_count(const Batch& batch);
BatchOffset batch_offset(const Batch& batch, Index item);

/// In the order of `Precision`.
inline constexpr const char* precision_names[] = {"full", "tf32", "split", "int8"};

inline const char* name_of(Precision x) { return precision_names[static_cast<int>(x)]; }

/// How B relates to A. When it is A's transpose, the product is its own (conjugate) transpose, and
/// must be so bit for bit.
enum class Symmetry : std::uint8_t { none, symmetric, hermitian };

/// The items of the outermost batch axis share A and C, and each has a range of their rows.
struct Groups {
  const std::byte* ends;  ///< of the ranges, in the device's memory; they are unchecked
  DType type;             ///< i32 or i64
  Index stride;
  Index count;  ///< the axis's extent, which is 1 if this is 0
};

/// C (m x n) = `epilogue` of A (m x k) @ B (k x n), for each item of `batch`.
///
/// A problem that is packed, scaled or grouped is never made transposed. With a gate, B's scales
/// and a packed B have 2n columns, and their strides along the halves are 0.
///
/// With a gate, the two halves of the product are the innermost batch axis, along which C's stride
/// is 0. If the halves are rows of a sparse A, the matrix has 2m rows and no stride says so.
///
/// All checks have passed. `m` is 0 if C is empty. `k` is 0 if alpha is a host zero, and then A and
/// B must not be read and alpha must not be used. C shares no memory with itself, and back ends are
/// only given problems where it shares none with A, B or the bias.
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
  Scales scale_a, scale_b;
  /// If it is set, `b` has only its address, its types and its strides along the batch.
  std::optional<PackedLayout> packed;
  std::optional<Groups> groups;
  Batch batch;
};

inline bool is_scaled(const Problem& p) { return p.scale_a.given || p.scale_b.given; }
inline bool is_encoded(const Problem& p) { return p.packed || is_scaled(p); }
/// Whether an operand is packed, scaled or fp8.
inline bool has_encodings(const Problem& p) {
  return is_encoded(p) || is_fp8(p.a.type) || is_fp8(p.b.type);
}
/// Whether it is more than `alpha * A @ B + beta * C` of plain operands.
inline bool is_layer(const Problem& p) {
  return has_encodings(p) || p.groups || !p.epilogue.is_linear();
}

/// Checks a call and simplifies it: batch axes are merged, and folded into M or N where the other
/// operand is shared; the problem is transposed where that gives C its smaller stride along N;
/// reversed axes are turned forward where they can be; and `A @ A.T` is recognised.
Problem make_problem(const Operand& a, const Operand& b, const Operand& c, const Options& options);

Problem make_grouped_problem(const Operand& x, const Operand& w, const Operand& offsets,
                             const Operand& c, const Options& options);

/// The ordinary problem of one group, which has these rows.
Problem group_of(Problem problem, Index group, Index first_row, Index rows);

/// Rewrites the problem as C^T = B^T @ A^T. B is not packed.
void transpose(Problem& problem);

/// C = alpha * S @ B + beta * C. Dense times sparse is transposed into this form.
struct SparseProblem {
  SparseOperand matrix;  ///< S, with its `transpose` flag still to apply; indices are unchecked
  Problem dense;         ///< everything else; `a` has S's value type and no data
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
inline const Problem& dense_part(const Problem& problem) { return problem; }
inline const Problem& dense_part(const SparseProblem& problem) { return problem.dense; }

/// Records a cast only if it changes a value. Most do not, or are done anyway when the element is
/// read in the arithmetic type.
void apply_cast(Matrix& x, DType cast, DType arithmetic);

/// A sparse matrix as an operand with a shape and no memory, for the checks on shapes and types.
Operand outline(const SparseOperand& x);

/// The length of `row_data`.
constexpr Index row_data_size(const SparseOperand& s) {
  return s.format == SparseOperand::Format::csr ? s.rows + 1 : s.entries;
}

SparseProblem make_problem(const SparseOperand& a, const Operand& b, const Operand& c,
                           const Options& options);
SparseProblem make_problem(const Operand& a, const SparseOperand& b, const Operand& c,
                           const Options& options);

/// The shape of `activation(a @ b)`. Refuses shapes that do not multiply.
Dims result_shape(const Dims& a, const Dims& b, Activation activation = Activation::none);

/// The same for `grouped_matmul`.
Dims grouped_shape(const Dims& x, const Dims& w, Activation activation);

/// One line: types, sizes, batch and device.
std::string describe(const Problem& problem);
std::string describe(const SparseProblem& problem);

}  // namespace matloom
