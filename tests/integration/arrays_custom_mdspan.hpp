// mdspan policies as users write them, for the tests of what is taken and what is refused.
#pragma once

#include <cstddef>
#include <cuda/std/mdspan>

#if __has_include(<cuda/__mdspan/host_device_mdspan.h>)
#include <cuda/mdspan>
#else
/// Stands in for the mdspans of libcu++ 3.1 and later.
namespace cuda {
template <class Base>
struct host_accessor : Base {};
template <class Base>
struct device_accessor : Base {};
template <class Base>
struct managed_accessor : Base {};
template <class T, class E>
using host_mdspan = std::mdspan<T, E, std::layout_right, host_accessor<std::default_accessor<T>>>;
template <class T, class E>
using device_mdspan =
    std::mdspan<T, E, std::layout_right, device_accessor<std::default_accessor<T>>>;
template <class T, class E>
using managed_mdspan =
    std::mdspan<T, E, std::layout_right, managed_accessor<std::default_accessor<T>>>;
}  // namespace cuda
#endif

namespace matloom::test {

using Extents = cuda::std::dextents<int, 2>;

/// Row-major from offset 2. `strided` is what it says of itself.
template <bool strided>
struct ShiftedLayout {
  template <class E>
  struct mapping : cuda::std::layout_right::mapping<E> {
    using Base = cuda::std::layout_right::mapping<E>;
    using layout_type = ShiftedLayout;
    using Base::Base;
    constexpr int operator()(int i, int j) const { return Base::operator()(i, j) + 2; }
    [[nodiscard]] constexpr int required_span_size() const {
      return Base::required_span_size() + 2;
    }
    static constexpr bool is_always_strided() { return strided; }
  };
};

/// Reads every `step`th element, as a `Reference`.
template <class Reference, std::size_t step>
struct Accessor {
  using element_type = float;
  using reference = Reference;
  using data_handle_type = float*;
  using offset_policy = Accessor;
  constexpr reference access(float* data, std::size_t i) const { return data[step * i]; }
  constexpr float* offset(float* data, std::size_t i) const { return data + step * i; }
};

template <class Reference, std::size_t step>
using WithAccessor =
    cuda::std::mdspan<float, Extents, cuda::std::layout_right, Accessor<Reference, step>>;

}  // namespace matloom::test
