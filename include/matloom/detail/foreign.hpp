// Recognises the dense arrays of other libraries by their members, and reads their layouts. None of
// those libraries is included.
#pragma once

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "matloom/error.hpp"
#include "matloom/view.hpp"

namespace matloom::detail {

template <class A>
concept KokkosView = requires(const A& a) {
  typename A::traits::host_mirror_space;
  a.data();
  a.extent(0);
};

/// Kokkos 5 builds its views on mdspan, and only the view knows its memory space.
template <class A>
concept Mdspan = !KokkosView<A> && requires(const A& a) {
  typename A::accessor_type;
  a.data_handle();
  a.mapping();
};

/// Any matrix or expression, so that one without memory gets a message of ours.
template <class A>
concept EigenObject = requires(const A& a) {
  typename A::StorageKind;
  a.derived();
};

template <class A>
concept EigenSparse = EigenObject<A> && requires(const A& a) {
  a.outerIndexPtr();
};

template <class A>
concept ForeignDense = KokkosView<A> || Mdspan<A> ||(EigenObject<A> && !EigenSparse<A>);

template <class T>
concept ComplexLike = std::floating_point<typename T::value_type> &&
                          sizeof(T) == 2 * sizeof(typename T::value_type) &&
                      requires(const T& x) {
  x.real();
  x.imag();
};

template <class T, int digits>
concept HalfLike = sizeof(T) == 2 && !std::numeric_limits<T>::is_integer
                   && std::numeric_limits<T>::digits == digits;

/// Our type with the same bits as `T`, or else `T`.
template <class T>
constexpr auto same_bits() {
  if constexpr (ComplexLike<T>) {
    return std::type_identity<std::complex<typename T::value_type>>{};
  } else if constexpr (HalfLike<T, 11>) {
    return std::type_identity<f16>{};
  } else if constexpr (HalfLike<T, 8>) {
    return std::type_identity<bf16>{};
  } else {
    return std::type_identity<T>{};
  }
}

template <class T>
constexpr auto* as_elements(T* data) {
  using Ours = typename decltype(same_bits<std::remove_const_t<T>>())::type;
  static_assert(Element<Ours>, "matloom: this element type cannot be multiplied");
  if constexpr (std::is_same_v<Ours, std::remove_const_t<T>>) {
    return data;
  } else {
    return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Ours, Ours>*>(data);
  }
}

/// What an array's type says of its memory.
enum class Place : std::uint8_t {
  host,
  gpu,
  either,  ///< managed memory, or a type that we do not know
};

/// Whether `T` is a class or template called `name` in the standard library, libcu++ or Kokkos.
/// Accessors have no members that tell them apart, and their headers are not included.
template <class T>
constexpr bool is_named(std::string_view name) {
  std::string_view type = __PRETTY_FUNCTION__;
  type.remove_prefix(type.find("T = ") + 4);
  type = type.substr(0, type.find_first_of("<;]"));
  const bool known =
      type.starts_with("std::") || type.starts_with("cuda::") || type.starts_with("Kokkos::");
  return known && type.substr(type.find_first_not_of(":_", type.rfind(':'))) == name;
}

template <class A>
constexpr Place place_of() {
  if constexpr (KokkosView<A>) {
    // Kokkos mirrors a view in its own memory space exactly when the host can reach that space.
    using Space = typename A::traits::memory_space;
    using Mirror = typename A::traits::host_mirror_space;
    if (!std::is_same_v<typename Mirror::memory_space, Space>) return Place::gpu;
    // Managed memory belongs to a GPU's execution space, whose own memory is not the host's.
    using Own = typename Space::execution_space::memory_space;
    return is_named<Own>("HostSpace") ? Place::host : Place::either;
  } else if constexpr (Mdspan<A>) {
    using Accessor = typename A::accessor_type;
    if (is_named<Accessor>("device_accessor")) return Place::gpu;
    const bool plain = is_named<Accessor>("default_accessor") ||
                       is_named<Accessor>("aligned_accessor") ||
                       is_named<Accessor>("host_accessor");
    return plain ? Place::host : Place::either;
  } else {
    return Place::host;
  }
}

template <Mdspan A>
constexpr auto read_array(const A& array, Device device) {
  using T = typename A::element_type;
  static_assert(A::is_always_strided(), "matloom: an mdspan needs a strided layout");
  static_assert(
      std::is_same_v<typename A::data_handle_type, T*> && std::is_same_v<typename A::reference, T&>,
      "matloom: an mdspan's accessor must address plain memory");
  Dims shape;
  Dims strides;
  if constexpr (A::rank() > 0) {
    for (std::size_t axis = 0; axis < A::rank(); ++axis) {
      shape.push_back(static_cast<std::int64_t>(array.extent(axis)));
      strides.push_back(static_cast<std::int64_t>(array.stride(axis)));
    }
  }
  T* data = array.data_handle();
  if (!array.empty()) {
    // An accessor might skip or shift elements, which its type does not show, so the last element's
    // address is checked. An accessor for GPU memory may forbid `access` on the host, so there
    // `offset` is asked.
    const auto last = static_cast<std::size_t>(array.mapping().required_span_size() - 1);
    const auto& accessor = array.accessor();
    const T* const found = device == Device::cpu() ? std::addressof(accessor.access(data, last))
                                                   : accessor.offset(data, last);
    if (found != data + last) {
      throw Error(Error::Kind::value, "an mdspan's accessor must address plain memory");
    }
    // A strided layout need not start at offset 0.
    data += [&]<std::size_t... axis>(std::index_sequence<axis...>) {
      return array.mapping()(static_cast<typename A::index_type>(0 * axis)...);
    }
    (std::make_index_sequence<A::rank()>{});
  }
  return View(as_elements(data), shape, strides, device);
}

template <KokkosView A>
auto read_array(const A& array, Device device) {
  // A tiled view reports strides too, but they are all 0.
  constexpr bool tiled = requires { A::traits::array_layout::outer_pattern; };
  static_assert(!tiled && std::is_void_v<typename A::traits::specialize>,
                "matloom: a Kokkos view needs a left, right or strided layout of plain numbers");
  int rank = 0;
  if constexpr (requires { array.rank(); }) {
    rank = static_cast<int>(array.rank());
  } else {
    rank = A::traits::rank;
  }
  constexpr int most_axes = 8;
  std::array<std::int64_t, most_axes + 1> strides{};  // Kokkos appends the span
  array.stride(strides.data());
  Dims shape;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(static_cast<std::int64_t>(array.extent(axis)));
  }
  return View(as_elements(array.data()), shape, {strides.begin(), strides.begin() + rank}, device);
}

/// `array` keeps its constness, which Eigen passes on to the elements.
template <EigenObject A>
auto read_array(A& array, Device device) {
  constexpr bool in_memory = requires { std::int64_t{array.rowStride()}; };
  static_assert(in_memory,
                "matloom: this Eigen expression is not a matrix in memory; evaluate it first");
  if constexpr (in_memory) {
    auto& matrix = array.derived();
    return View(as_elements(matrix.data()), {matrix.rows(), matrix.cols()},
                {matrix.rowStride(), matrix.colStride()}, device);
  } else {
    return View<float>(nullptr, {});  // spares the user further errors
  }
}

}  // namespace matloom::detail
