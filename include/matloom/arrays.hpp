// mdspans, Kokkos views and Eigen matrices as operands. They convert to `Operand` and `Output` by
// themselves, and are borrowed as a `View` borrows its memory.
#pragma once

#include <cstdint>
#include <type_traits>

#include "matloom/detail/foreign.hpp"
#include "matloom/error.hpp"
#include "matloom/sparse.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// The `View` of an array whose memory is on `device`.
template <detail::Foreign Array>
constexpr auto view_of(Array&& array, Device device) {
  if (device.kind == Device::Kind::cpu &&
      detail::place_of<std::remove_cvref_t<Array>>() == detail::Place::gpu) {
    throw Error(Error::Kind::value, "the CPU cannot reach this array's memory, which is a GPU's");
  }
  return detail::read_array(array, device);
}

/// The `View` of an array in host memory.
template <detail::Foreign Array>
constexpr auto view_of(Array&& array) {
  static_assert(detail::place_of<std::remove_cvref_t<Array>>() == detail::Place::host,
                "matloom: this array may not be in host memory; use view_of(array, device)");
  return detail::read_array(array, Device::cpu());
}

/// The arrays of a compressed Eigen sparse matrix, in either order.
template <detail::EigenSparse Matrix>
SparseOperand view_of(const Matrix& matrix) {
  using Index = typename Matrix::StorageIndex;
  static_assert(SparseIndex<Index>, "matloom: sparse indices must have 32 or 64 bits");
  if (!matrix.isCompressed()) {
    throw Error(Error::Kind::value,
                "the Eigen sparse matrix is not compressed: call makeCompressed() first");
  }
  const Index* starts = matrix.outerIndexPtr();
  if (starts == nullptr || starts[0] != 0) {
    throw Error(Error::Kind::value,
                "an Eigen sparse vector or block has no row or column pointers of its own: copy it "
                "to an Eigen::SparseMatrix first");
  }
  constexpr bool by_rows = Matrix::IsRowMajor;
  const SparseOperand csr = CsrView{by_rows ? matrix.rows() : matrix.cols(),
                                    by_rows ? matrix.cols() : matrix.rows(),
                                    matrix.nonZeros(),
                                    starts,
                                    matrix.innerIndexPtr(),
                                    detail::as_elements(matrix.valuePtr())};
  return by_rows ? csr : transposed(csr);
}

template <class Array>
requires detail::Foreign<Array> || detail::EigenSparse<std::remove_cvref_t<Array>>
constexpr auto transposed(Array&& array) { return transposed(view_of(array)); }

template <class Array>
requires detail::Foreign<Array> || detail::EigenSparse<std::remove_cvref_t<Array>>
constexpr auto conjugated(Array&& array) { return conjugated(view_of(array)); }

template <detail::ForeignDense Array>
struct detail::Adapter<Array> {
  static constexpr bool exists = true;

  static constexpr auto input(const Array& array) { return view_of(array); }

  template <class MaybeConst>
  static constexpr auto output(MaybeConst& array) {
    auto view = view_of(array);
    static_assert(!std::is_const_v<std::remove_pointer_t<decltype(view.data)>>,
                  "matloom: C's elements are const");
    return view;
  }
};

}  // namespace matloom
