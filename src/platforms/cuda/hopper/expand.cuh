// Turns quantised integers into the pairs of halves that wgmma takes from registers. Each weight is
// the f32 that `dequantize` gives, rounded once more, or else its exact value rounded once.
//
// An integer becomes a number by being laid into the fraction of a power of two, which is then
// subtracted, or by being read as a subnormal. Four lanes read each word of a panel, and each takes
// its own two weights.
#pragma once

#include "platforms/cuda/hopper/slots.cuh"
#include "platforms/cuda/ptx/shared.cuh"

namespace matloom::gpu::cuda {

/// `(x & mask) | rest`, in one instruction.
__device__ __forceinline__ std::uint32_t splice(std::uint32_t x, std::uint32_t mask,
                                                std::uint32_t rest) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(x), "r"(mask), "r"(rest));
  return result;
}

/// Each of the selector's four lowest nibbles names a byte of the result: 0 to 3 are those of `x`,
/// and 4 to 7 those of `y`.
__device__ __forceinline__ std::uint32_t pick_bytes(std::uint32_t x, std::uint32_t y,
                                                    std::uint32_t selector) {
  std::uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(selector));
  return result;
}

template <class Half>
__device__ __forceinline__ std::uint32_t multiply_add_pairs(std::uint32_t x, std::uint32_t y,
                                                            std::uint32_t z) {
  std::uint32_t result;
  if constexpr (std::is_same_v<Half, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  }
  return result;
}

/// Makes the compiler keep a value that it would otherwise work out again in each turn of a loop.
template <class T>
__device__ __forceinline__ T kept(T value) {
  return __shfl_sync(~0U, value, static_cast<int>(lane_id()));
}

/// The first of a lane's bytes in a word.
template <int Bits>
__device__ __forceinline__ std::uint32_t own_byte() {
  return Bits == 4 ? warp_lane() % 4 : warp_lane() % 2 * 2;
}

/// A lane's scales of two columns, or their offsets, as they lie in a stage.
using Factors = uint2;

/// In pairs, for scales and offsets that are `Half` too.
///
/// The fraction of a bf16 has only seven bits, but its eight lowest bits count multiples of 2^-133.
/// One product cannot bring those to integers, so the scales take on the factor that is left. A
/// `PackedMatrix` has no scale that would then overflow.
template <class Half, int Bits>
class ExpandInPairs {
  static constexpr bool is_f16 = std::is_same_v<Half, f16>;
  static constexpr float left_over = is_f16 ? 1 : 1 << (Bits - 2);

 public:
  using Result = Half;
  static constexpr int bits = Bits;

  __device__ explicit ExpandInPairs(const Encoding& encoding) {
    const std::uint32_t byte = own_byte<Bits>();
    selector_ = kept((Bits == 4 ? 0x4040 : 0x4140) + byte * 0x101);
    const auto zero = static_cast<float>(encoding.zero);
    const float bases[] = {is_f16      ? 1024.0F
                           : Bits == 4 ? 128
                                       : 0,
                           is_f16 ? (Bits == 4 ? 64.0F : 1024.0F) : 0};
    shift_ =
        kept(narrow_pair<Half>((-bases[0] - zero) / left_over, (-bases[1] - zero) / left_over));
  }

  [[nodiscard]] static __device__ int factor_size() { return 2; }
  static __device__ Factors load(SharedAddress from) { return {load_shared(from), 0}; }

  __device__ __forceinline__ void take(Factors scales, Factors offsets) {
    // The term is -0, which keeps the sign of a zero.
    scales_ = is_f16 ? scales.x
                     : multiply_add_pairs<Half>(scales.x, Bits == 4 ? 0x4080'4080 : 0x4280'4280,
                                                0x8000'8000);
    offsets_ = offsets.x;
  }

  [[nodiscard]] __device__ __forceinline__ std::uint32_t operator()(std::uint32_t word,
                                                                    int col) const {
    // The second of two weights in a byte stays where it is, and counts sixteens.
    std::uint32_t pair = pick_bytes(word, is_f16 && Bits == 8 ? 0x64 : 0, selector_);
    if constexpr (Bits == 4) pair = splice(pair, 0x00f0'000f, is_f16 ? 0x6400'6400 : 0x4300);
    constexpr std::uint32_t units =
        is_f16 ? (Bits == 4 ? 0x2c00'3c00 : 0x3c00'3c00) : (Bits == 4 ? 0x7f00'3e80 : 0x7f00'7f00);
    return multiply_add_pairs<Half>(multiply_add_pairs<Half>(pair, units, shift_),
                                    doubled(scales_, col), doubled(offsets_, col));
  }

 private:
  /// One half of a pair in both places. The instruction that uses it does that for free.
  static __device__ __forceinline__ std::uint32_t doubled(std::uint32_t pair, int half) {
    std::uint32_t low, high;
    asm("{.reg .b16 x, y; mov.b32 {x, y}, %2; mov.b32 %0, {x, x}; mov.b32 %1, {y, y};}"
        : "=r"(low), "=r"(high)
        : "r"(pair));
    return half == 0 ? low : high;
  }

  std::uint32_t selector_;
  std::uint32_t shift_;
  std::uint32_t scales_;
  std::uint32_t offsets_;
};

/// Through f32, for scales and offsets that are f16 or f32.
template <int Bits>
class ExpandSingly {
 public:
  using Result = bf16;
  static constexpr int bits = Bits;

  __device__ explicit ExpandSingly(const Encoding& encoding)
      : type_(static_cast<DType>(uniform(static_cast<int>(encoding.scales)))),
        selector_(kept(0x5404 + (own_byte<Bits>() << 4))),
        zero_(encoding.zero << 8),
        shift_(kept(Bits == 4 ? -(base + encoding.zero) / 16 - encoding.zero
                              : -base - encoding.zero)) {}

  [[nodiscard]] __device__ int factor_size() const { return type_ == DType::f32 ? 4 : 2; }
  [[nodiscard]] __device__ Factors load(SharedAddress from) const {
    return {load_shared(from), load_shared(from + (type_ == DType::f32 ? 4 : 0))};
  }

  __device__ __forceinline__ void take(Factors scales, Factors offsets) {
    widen_two(scales, factors_);
    widen_two(offsets, factors_ + 2);
  }

  [[nodiscard]] __device__ __forceinline__ std::uint32_t operator()(std::uint32_t word,
                                                                    int col) const {
    const std::uint32_t byte = pick_bytes(word, base_bytes, selector_);
    float first, second;
    if constexpr (Bits == 4) {
      // With the zero point in place of the first weight, the difference is that weight's integer.
      const float high = __uint_as_float(splice(byte, ~0xf00U, zero_));
      first = __uint_as_float(byte) - high;
      second = fmaf(high, 1.0F / 16, shift_);
    } else {
      first = __uint_as_float(byte) + shift_;
      second = __uint_as_float(pick_bytes(word, base_bytes, selector_ + 0x10)) + shift_;
    }
    return narrow_pair<bf16>(fmaf(first, factors_[col], factors_[2 + col]),
                             fmaf(second, factors_[col], factors_[2 + col]));
  }

 private:
  /// The second byte of this float counts ones. These are its two upper bytes.
  static constexpr float base = 0x1p15F;
  static constexpr std::uint32_t base_bytes = 0x4700;

  __device__ __forceinline__ void widen_two(Factors from, float* to) const {
    const auto halves = detail::bit_cast<Pack<f16, 2>>(from.x);
    to[0] = type_ == DType::f32 ? __uint_as_float(from.x) : widen(halves.at[0]);
    to[1] = type_ == DType::f32 ? __uint_as_float(from.y) : widen(halves.at[1]);
  }

  DType type_;
  std::uint32_t selector_;
  std::uint32_t zero_;
  float shift_;
  float factors_[4];
};

}  // namespace matloom::gpu::cuda
