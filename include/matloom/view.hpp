// Borrowed dense arrays: `View<T>` with its element type, `Operand` with the type erased.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "matloom/detail/inline_vector.hpp"
#include "matloom/types.hpp"

namespace matloom {

/// Extents or strides, one per axis. Built from a braced list or a pair of iterators.
using Dims = detail::InlineVector<std::int64_t>;

namespace detail {

/// Wraps on overflow: the call that receives such a shape refuses it.
constexpr Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  std::uint64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(step);
    step *= static_cast<std::uint64_t>(shape[axis]);
  }
  return strides;
}

/// How a `PackedMatrix` holds its elements, if not at strides.
struct Encoding {
  std::int64_t group = 0;  ///< 0 unless it is quantised
  std::uint8_t bits = 0;   ///< of a weight; 0 for an ordinary array
  std::uint8_t zero = 0;   ///< added to signed integers, to store them unsigned
  bool has_offsets = false;
  DType scales = DType::f32;  ///< the type of scales and offsets
  /// Whether each type holds any integer times any of the scales and offsets, plus another.
  bool fits_f16 = false;
  bool fits_bf16 = false;

  friend constexpr bool operator==(const Encoding&, const Encoding&) = default;
};

/// arrays.hpp specialises this for the dense arrays of other libraries, to make views of them.
template <class Array>
struct Adapter {};

template <class Array>
concept Foreign = Adapter<std::remove_cvref_t<Array>>::exists;

}  // namespace detail

/// Element `(i, j, ...)` is `data[i * strides[0] + j * strides[1] + ...]`. Strides are signed and
/// count elements. The last two axes are the matrix; the ones before them are the batch.
template <Element T>
struct View {
  T* data;
  Dims shape;
  Dims strides;
  Device device;
  bool conjugate = false;  ///< read each element as its complex conjugate

  constexpr View(T* first, const Dims& extents, const Dims& steps, Device where = {})
      : data(first), shape(extents), strides(steps), device(where) {}

  /// A contiguous row-major array in host memory.
  constexpr View(T* first, const Dims& extents)
      : View(first, extents, detail::row_major_strides(extents)) {}

  template <class U>
  requires(std::is_same_v<T, const U> && !std::is_const_v<U>) constexpr View(const View<U>& other)
      : View(other.data, other.shape, other.strides, other.device) {
    conjugate = other.conjugate;
  }
};

/// A view whose element type is a run-time value. Every `View` converts to one, and so do the
/// arrays that arrays.hpp lists.
struct Operand {
  const void* data;
  DType dtype;
  Dims shape;
  Dims strides;
  Device device;
  bool conjugate = false;
  detail::Encoding encoding;

  constexpr Operand(const void* first, DType type, const Dims& extents, const Dims& steps,
                    Device where = {})
      : data(first), dtype(type), shape(extents), strides(steps), device(where) {}

  template <class T>
  constexpr Operand(const View<T>& view)
      : Operand(view.data, dtype_of<T>, view.shape, view.strides, view.device) {
    conjugate = view.conjugate;
  }

  template <detail::Foreign Array>
  constexpr Operand(const Array& array) : Operand(detail::Adapter<Array>::input(array)) {}
};

/// An operand that may be written. A view of const elements does not convert to one.
struct Output : Operand {
  constexpr Output(void* first, DType type, const Dims& extents, const Dims& steps,
                   Device where = {})
      : Operand(first, type, extents, steps, where) {}

  template <class T>
  requires(!std::is_const_v<T>) constexpr Output(const View<T>& view) : Operand(view) {}

  template <detail::Foreign Array>
  constexpr Output(Array&& array)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : Operand(detail::Adapter<std::remove_cvref_t<Array>>::output(array)) {}
};

namespace detail {
template <class Dense>
concept OwnView = !Foreign<Dense> && std::is_convertible_v<Dense, Operand>;
}

/// The same memory with the last two axes exchanged. A vector stays as it is.
template <detail::OwnView Dense>
constexpr Dense transposed(Dense view) {
  const int rank = view.shape.size();
  if (rank >= 2 && view.strides.size() == rank) {
    std::swap(view.shape[rank - 2], view.shape[rank - 1]);
    std::swap(view.strides[rank - 2], view.strides[rank - 1]);
  }
  return view;
}

/// The same memory read as its complex conjugate. Real types are unaffected.
template <detail::OwnView Dense>
constexpr Dense conjugated(Dense view) {
  view.conjugate = !view.conjugate;
  return view;
}

}  // namespace matloom
