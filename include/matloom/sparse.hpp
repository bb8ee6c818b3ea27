// Borrowed sparse matrices in coordinate (COO) and compressed-row (CSR) form. Entries may come in
// any order and duplicates add. A compressed-column matrix is `transposed` of a `CsrView`.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "matloom/detail/any_integer.hpp"
#include "matloom/types.hpp"

namespace matloom {
namespace detail {
class PreparedSparse;
}

template <class I>
concept SparseIndex = std::signed_integral<I> &&(sizeof(I) == 4 || sizeof(I) == 8);

/// Entry `e` is `values[e]` at `(row_indices[e], col_indices[e])`.
template <Element T, SparseIndex I>
struct CooView {
  detail::AnyInteger rows;
  detail::AnyInteger cols;
  detail::AnyInteger entries;
  const I* row_indices;
  const I* col_indices;
  const T* values;
  int base = 0;  ///< the first index: 0 or 1
  Device device{};
  /// Vouches that the indices are valid and sorted by row, so that they are not checked.
  bool trusted = false;
};

/// Row `r` holds the entries from `row_starts[r]` up to `row_starts[r + 1]`.
template <Element T, SparseIndex I>
struct CsrView {
  detail::AnyInteger rows;
  detail::AnyInteger cols;
  detail::AnyInteger entries;
  const I* row_starts;  ///< `rows + 1` of them, from `base` to `entries + base`
  const I* col_indices;
  const T* values;
  int base = 0;  ///< the first index: 0 or 1
  Device device{};
  /// Vouches that the indices are valid and sorted by row, so that they are not checked.
  bool trusted = false;
};

template <class T, class I, class... Rest>
CooView(detail::AnyInteger, detail::AnyInteger, detail::AnyInteger, const I*, const I*, const T*,
        Rest...) -> CooView<T, I>;
template <class T, class I, class... Rest>
CsrView(detail::AnyInteger, detail::AnyInteger, detail::AnyInteger, const I*, const I*, const T*,
        Rest...) -> CsrView<T, I>;

/// A sparse view whose types are run-time values. `CooView` and `CsrView` convert to one.
struct SparseOperand {
  enum class Format : std::uint8_t { coo, csr };

  Format format = Format::coo;
  DType dtype = DType::f64;
  DType index_dtype = DType::i32;  ///< `i32` or `i64`
  std::int64_t rows = 0;           ///< as stored, before `transpose`
  std::int64_t cols = 0;
  std::int64_t entries = 0;
  const void* row_data = nullptr;  ///< COO's row indices or CSR's row starts
  const void* col_indices = nullptr;
  const void* values = nullptr;
  int base = 0;
  Device device;
  bool transpose = false;
  bool conjugate = false;
  bool trusted = false;
  const detail::PreparedSparse* prepared = nullptr;  ///< internal: `SparseMatrix` sets it

  SparseOperand() = default;
  template <class T, class I>
  constexpr SparseOperand(const CooView<T, I>& view)
      : SparseOperand(Format::coo, view, view.row_indices, view.values) {}
  template <class T, class I>
  constexpr SparseOperand(const CsrView<T, I>& view)
      : SparseOperand(Format::csr, view, view.row_starts, view.values) {}

 private:
  template <class Sparse, class I, class T>
  constexpr SparseOperand(Format form, const Sparse& view, const I* row_array, const T* value_array)
      : format(form),
        dtype(dtype_of<T>),
        index_dtype(dtype_of<I>),
        rows(view.rows),
        cols(view.cols),
        entries(view.entries),
        row_data(row_array),
        col_indices(view.col_indices),
        values(value_array),
        base(view.base),
        device(view.device),
        trusted(view.trusted) {}
};

constexpr SparseOperand transposed(SparseOperand matrix) {
  matrix.transpose = !matrix.transpose;
  return matrix;
}

constexpr SparseOperand conjugated(SparseOperand matrix) {
  matrix.conjugate = !matrix.conjugate;
  return matrix;
}

}  // namespace matloom
