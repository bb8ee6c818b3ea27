// The traits that kernels need of an instruction set, written for 16-byte vectors without
// intrinsics. This is the portable fallback and the model for the others.
#pragma once

#include <type_traits>

#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

template <class Self>
struct Generic {
  static constexpr int bytes = 16;
  static constexpr int registers = 16;
  /// How many registers a tile's sums may take. The rest hold operands and intermediate results.
  static constexpr int sum_registers = 8;
  /// Whether to build the kernels that only add speed to small matrices. They need `pick_lanes`
  /// and `stream` as in simd_avx2.hpp.
  static constexpr bool tuned = false;
  /// Whether a masked access costs about as much as a whole one. If so, the traits also have
  /// `load_bytes` and `store_bytes`, as in simd_avx512.hpp.
  static constexpr bool cheap_masks = false;
  static constexpr bool converts_f16 = false;
  /// The same instruction set at a narrower width.
  template <int Bytes>
  using Width = Self;

  /// Selects the first `used` bytes of a vector, a multiple of 4. Masked accesses touch no other
  /// memory, and loads give zero in the other lanes.
  using Mask = int;
  MATLOOM_INLINE static Mask mask(int used) { return used; }
  MATLOOM_INLINE static Bits<16> load(const std::byte* from, Mask used) {
    if (used == 4) return load_prefix<16, 4>(from);
    if (used == 8) return load_prefix<16, 8>(from);
    return used == 12 ? load_prefix<16, 12>(from) : load_prefix<16, 16>(from);
  }
  MATLOOM_INLINE static void store(std::byte* to, Bits<16> value, Mask used) {
    store_some<4>(to, value, used);
  }
  /// `a * b + c` for floats and doubles, fused where the hardware can.
  template <class V>
  MATLOOM_INLINE static V fma(V a, V b, V c) {
    return a * b + c;
  }

  /// Converts half a vector of floats.
  MATLOOM_INLINE static Vector<double, 16> to_doubles(Vector<float, 8> x) {
    return Vector<double, 16>{x[0], x[1]};
  }

  /// Zero-extends elements of 1 or 2 bytes to fill a vector of 32-bit words.
  template <int Size>
  MATLOOM_INLINE static Bits<16> widen(const std::byte* from) {
    using Narrow = Vector<std::conditional_t<Size == 1, std::uint8_t, std::uint16_t>, 4 * Size>;
    return __builtin_convertvector(cpu::load<Narrow>(from), Bits<16>);
  }
};

}  // namespace
}  // namespace matloom::cpu
