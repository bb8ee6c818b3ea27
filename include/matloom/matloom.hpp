// matloom: C = alpha * A @ B + beta * C for any strides, batch shape, element type and sparsity.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "matloom/arrays.hpp"
#include "matloom/detail/export.hpp"
#include "matloom/error.hpp"
#include "matloom/options.hpp"
#include "matloom/packed_matrix.hpp"
#include "matloom/queue.hpp"
#include "matloom/sparse.hpp"
#include "matloom/sparse_matrix.hpp"
#include "matloom/to_blas.hpp"
#include "matloom/types.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// Multiplies over the last two axes; the others broadcast as in NumPy, and a 1-D operand is a
/// vector. On the CPU it returns when C is complete. On a GPU it is ordered on `options.stream` and
/// does not wait. A refused call throws `Error` and leaves C untouched.
MATLOOM_API void matmul(const Operand& a, const Operand& b, const Output& c,
                        const Options& options = {});
MATLOOM_API void matmul(const SparseOperand& a, const Operand& b, const Output& c,
                        const Options& options = {});
MATLOOM_API void matmul(const Operand& a, const SparseOperand& b, const Output& c,
                        const Options& options = {});

/// Two sparse matrices into a dense one, which must not overlap their arrays. On a GPU it waits for
/// the check of their indices. There is no bias, activation, scale or triangle.
MATLOOM_API void matmul(const SparseOperand& a, const SparseOperand& b, const Output& c,
                        const Options& options = {});

/// The same with an Eigen sparse matrix, which is borrowed.
template <detail::EigenSparse Matrix>
void matmul(const Matrix& a, const Operand& b, const Output& c, const Options& options = {}) {
  matmul(view_of(a), b, c, options);
}
template <detail::EigenSparse Matrix>
void matmul(const Operand& a, const Matrix& b, const Output& c, const Options& options = {}) {
  matmul(a, view_of(b), c, options);
}

/// `alpha * a @ b` as CSR whose rows are sorted and have no duplicates. An entry that cancels to
/// zero is kept. Its type is `options.dtype`, or else that of the operand whose type holds the
/// other's. On a GPU it waits for the result.
MATLOOM_API SparseMatrix sparse_matmul(const SparseOperand& a, const SparseOperand& b,
                                       const Options& options = {});

/// `alpha * a @ b + beta * values`, only at the entries of `pattern`, whose own values are not
/// read. `values` is a vector with an element for each entry, in their stored order.
MATLOOM_API void sampled_matmul(const Operand& a, const Operand& b, const SparseOperand& pattern,
                                const Output& values, const Options& options = {});
MATLOOM_API void sampled_matmul(const SparseOperand& a, const SparseOperand& b,
                                const SparseOperand& pattern, const Output& values,
                                const Options& options = {});

/// Multiplies each group of the rows of `x`, T x K, by its own matrix of `w`, G x K x N, into the
/// same rows of `c`. `offsets` holds the G ends of the groups, as i32 or i64 on the operands'
/// device. Rows after the last end become zero. Offsets that fall or pass T are refused on a CPU,
/// and on a GPU, where the call does not wait for them, make all of `c` NaN.
///
/// A bias broadcasts to the product's T x N, or is G x 1 x N. There is no beta and no triangle.
MATLOOM_API void grouped_matmul(const Operand& x, const Operand& w, const Operand& offsets,
                                const Output& c, const Options& options = {});

/// The product that `subscripts` describes in the notation of NumPy's `einsum`, such as
/// "abk,kc->acb". `c` has the result's shape, with any strides, and a bias broadcasts to it. There
/// is no triangle, scale or `swiglu`.
MATLOOM_API void contract(std::string_view subscripts, const Operand& a, const Operand& b,
                          const Output& c, const Options& options = {});

/// A dense product whose checks and choices are made once. Copies share their state, and several
/// threads may run one plan at a time.
class MATLOOM_API Plan {
 public:
  /// Runs the product, with the options it was planned with, on operands that have the planned
  /// shapes, strides, types and device. Any others are refused.
  void run(const Operand& a, const Operand& b, const Output& c) const;

  /// The problem, the route and the workspace, one to a line. The wording is for people.
  [[nodiscard]] std::string describe() const;

  /// The extra memory that a run needs, over all threads.
  [[nodiscard]] std::size_t workspace_bytes() const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  friend Plan plan(const Operand&, const Operand&, const Output&, const Options&);

  std::shared_ptr<const State> state_;
};

/// Plans what `matmul` would do with these arguments. No element is read or written.
MATLOOM_API Plan plan(const Operand& a, const Operand& b, const Output& c,
                      const Options& options = {});

/// Caps the CPU threads of later products, the caller included. Results do not depend on it.
MATLOOM_API void set_num_threads(int count);
MATLOOM_API int get_num_threads();

/// The version, the CPU's features, the threads and the GPUs, one to a line, for people.
MATLOOM_API std::string describe_machine();

}  // namespace matloom
