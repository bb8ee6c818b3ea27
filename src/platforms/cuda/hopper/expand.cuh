// Turns quantised integers into the pairs of halves that wgmma takes from registers. Each weight is
// the f32 that `dequantize` gives, rounded once more, or else its exact value rounded once.
//
// An integer becomes a number by being laid into the fraction of a power of two, which is then
// subtracted. Four lanes read each word of a panel, and each takes its own two weights.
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
__device__ __forceinline__ int kept(int value) {
  return __shfl_sync(~0U, value, static_cast<int>(lane_id()));
}

/// The first of a lane's bytes in a word.
template <int Bits>
__device__ __forceinline__ std::uint32_t own_byte() {
  return kept(Bits == 4 ? warp_lane() % 4 : warp_lane() % 2 * 2);
}

/// In pairs, for scales and offsets that are `Half` too. bf16 has too few digits to do so for
/// bytes.
template <class Half, int Bits>
class ExpandInPairs {
  static constexpr bool is_f16 = std::is_same_v<Half, f16>;
  static_assert(is_f16 || Bits == 4);

 public:
  using Result = Half;
  static constexpr int bits = Bits;

  __device__ explicit ExpandInPairs(const Encoding& encoding) : has_offsets_(encoding.has_offsets) {
    const std::uint32_t byte = own_byte<Bits>();
    selector_ = !is_f16 ? 0x4440 + byte : Bits == 4 ? 0x4040 + byte * 0x101 : 0x4140 + byte * 0x101;
    const auto zero = static_cast<float>(encoding.zero);
    const float base = is_f16 ? 1024 : 128;
    shift_ = narrow_pair<Half>(-base - zero, (leaves_high_nibble ? -base / 16 : -base) - zero);
  }

  [[nodiscard]] static __device__ int factor_size() { return 2; }

  /// From those of the lane's two columns.
  __device__ __forceinline__ void load(SharedAddress scales, SharedAddress offsets) {
    const std::uint32_t both[] = {load_shared(scales), has_offsets_ ? load_shared(offsets) : 0};
#pragma unroll
    for (int i = 0; i < 4; ++i)
      factors_[i] = pick_bytes(both[i / 2], 0, i % 2 == 0 ? 0x1010 : 0x3232);
  }

  [[nodiscard]] __device__ __forceinline__ std::uint32_t operator()(std::uint32_t word,
                                                                    int col) const {
    std::uint32_t pair = pick_bytes(word, Bits == 8 ? 0x64 : 0, selector_);
    if constexpr (leaves_high_nibble) pair = splice(pair, 0x00f0'000f, 0x6400'6400);
    if constexpr (!is_f16) pair = splice(pair * 0x1001, 0x000f'000f, 0x4300'4300);
    constexpr std::uint32_t ones = leaves_high_nibble ? 0x2c00'3c00
                                   : is_f16           ? 0x3c00'3c00
                                                      : 0x3f80'3f80;
    return multiply_add_pairs<Half>(multiply_add_pairs<Half>(pair, ones, shift_), factors_[col],
                                    factors_[2 + col]);
  }

 private:
  /// Whether the second weight stays where it is in its byte, and is multiplied by a sixteenth.
  static constexpr bool leaves_high_nibble = is_f16 && Bits == 4;

  bool has_offsets_;
  std::uint32_t selector_;
  std::uint32_t shift_;
  std::uint32_t factors_[4];  ///< both columns' scales, and then their offsets
};

/// Through f32, for scales and offsets of any type.
template <int Bits>
class ExpandSingly {
 public:
  using Result = bf16;
  static constexpr int bits = Bits;

  __device__ explicit ExpandSingly(const Encoding& encoding)
      : encoding_(encoding),
        selector_(0x5404 + (own_byte<Bits>() << 4)),
        zero_(encoding.zero << 8),
        shift_(Bits == 4 ? -(base + encoding.zero) / 16 - encoding.zero : -base - encoding.zero) {}

  [[nodiscard]] __device__ int factor_size() const {
    return encoding_.scales == DType::f32 ? 4 : 2;
  }

  __device__ __forceinline__ void load(SharedAddress scales, SharedAddress offsets) {
    load_two(scales, factors_);
    factors_[2] = factors_[3] = 0;
    if (encoding_.has_offsets) load_two(offsets, factors_ + 2);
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

  __device__ __forceinline__ void load_two(SharedAddress from, float* to) const {
    const std::uint32_t word = load_shared(from);
    if (encoding_.scales == DType::f32) {
      to[0] = __uint_as_float(word);
      to[1] = __uint_as_float(load_shared(from + 4));
    } else if (encoding_.scales == DType::bf16) {
      to[0] = __uint_as_float(word << 16);
      to[1] = __uint_as_float(word & 0xffff'0000);
    } else {
      const auto halves = detail::bit_cast<Pack<f16, 2>>(word);
      to[0] = widen(halves.at[0]);
      to[1] = widen(halves.at[1]);
    }
  }

  const Encoding& encoding_;
  std::uint32_t selector_;
  std::uint32_t zero_;
  float shift_;
  float factors_[4];
};

}  // namespace matloom::gpu::cuda
