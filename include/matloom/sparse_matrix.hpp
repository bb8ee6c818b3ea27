// A sparse matrix that is checked and prepared once, and multiplied many times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>

#include "matloom/arrays.hpp"
#include "matloom/detail/export.hpp"
#include "matloom/sparse.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// Owns a copy of a view's arrays, on the view's device, and keeps whatever layouts make its
/// products fastest. Each layout, the transpose's among them, is made by the first product that
/// needs it. Copies share their state, and several threads may multiply one matrix at a time.
class MATLOOM_API SparseMatrix {
 public:
  /// Refuses an index out of range or a falling row pointer, naming the entry. On a GPU it reads
  /// the view in the order of `stream`, as `Options::stream` takes it, and waits for that.
  explicit SparseMatrix(const SparseOperand& view, void* stream = nullptr);
  template <detail::EigenSparse Matrix>
  explicit SparseMatrix(const Matrix& matrix) : SparseMatrix(view_of(matrix)) {}

  /// Replaces the values of this matrix and its copies, without a new analysis. `values` is a
  /// vector of the same type, length and order as those it was made from. No product may be using
  /// them. On a GPU it is ordered on `stream` and does not wait; a product on another stream must
  /// be ordered before or after it by the caller.
  void set_values(const Operand& values, void* stream = nullptr);
  /// The same from a container. That is host memory, so a matrix on a GPU refuses it.
  template <std::ranges::contiguous_range Values>
  void set_values(const Values& values) {
    set_values(View(std::ranges::data(values), {std::ranges::ssize(values)}));
  }
  /// The same from `entries()` values in the memory of the matrix's device.
  template <class Pointer>
  requires std::is_pointer_v<Pointer>
  void set_values(const Pointer& values, void* stream = nullptr) {
    set_values(View(values, {entries()}, {1}, device()), stream);
  }

  /// A new matrix with these values, of any type, in the order that `set_values` takes. It shares
  /// this one's indices and their analysis, and leaves this one as it is.
  [[nodiscard]] SparseMatrix with_values(const Operand& values, void* stream = nullptr) const;
  /// Copies the values, in that order, into a vector of the same type on the same device.
  void copy_values(const Output& to, void* stream = nullptr) const;

  [[nodiscard]] std::int64_t rows() const { return view_.transpose ? view_.cols : view_.rows; }
  [[nodiscard]] std::int64_t cols() const { return view_.transpose ? view_.rows : view_.cols; }
  [[nodiscard]] std::int64_t entries() const { return view_.entries; }
  [[nodiscard]] DType dtype() const { return view_.dtype; }
  [[nodiscard]] Device device() const { return view_.device; }

  /// Borrows this matrix, as a view borrows its arrays.
  operator const SparseOperand&() const { return view_; }

  friend SparseMatrix transposed(const SparseMatrix& matrix) {
    return {matrix.state_, transposed(matrix.view_)};
  }
  friend SparseMatrix conjugated(const SparseMatrix& matrix) {
    return {matrix.state_, conjugated(matrix.view_)};
  }

 private:
  SparseMatrix(std::shared_ptr<detail::PreparedSparse> state, const SparseOperand& view)
      : state_(std::move(state)), view_(view) {}

  std::shared_ptr<detail::PreparedSparse> state_;
  SparseOperand view_;
};

// So that a qualified call finds the friends too.
SparseMatrix transposed(const SparseMatrix& matrix);
SparseMatrix conjugated(const SparseMatrix& matrix);

}  // namespace matloom
