// The activations on a GPU.
#pragma once

#include "core/activation.hpp"
#include "gpu/device/numbers.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class Real>
struct OneNumber {
  using T = Real;
  using V = Real;
  MATLOOM_HOST_DEVICE static V all(T x) { return x; }
  MATLOOM_HOST_DEVICE static V fma(V x, V y, V z) { return std::fma(x, y, z); }
  MATLOOM_HOST_DEVICE static V if_less(V x, V y, V then, V otherwise) {
    return x < y ? then : otherwise;
  }
  MATLOOM_HOST_DEVICE static V shift_bits(V x, int places) {
    using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    return detail::bit_cast<V>(detail::bit_cast<Word>(x) << places);
  }
};

/// For `swiglu` the values are gates.
template <class Math, class T, int Count>
MATLOOM_INLINE void activate(Activation activation, T (&values)[Count]) {
  const auto apply = [&](auto which) {
#pragma unroll
    for (T& x : values) x = Activations<Math>::template apply<decltype(which)::value>(x);
  };
  using enum Activation;
  switch (activation) {
    case none: return;
    case relu: return apply(std::integral_constant<Activation, relu>{});
    case gelu: return apply(std::integral_constant<Activation, gelu>{});
    case gelu_tanh: return apply(std::integral_constant<Activation, gelu_tanh>{});
    default: return apply(std::integral_constant<Activation, silu>{});
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
