// The matrix instructions of AMD's GPUs, for tiles and for the library's own kernels: MFMA on CDNA,
// and WMMA on RDNA. Each adds the product of some rows and as many columns to a wavefront's sums.
//
// The layouts are those that AMD's Matrix Instruction Calculator gives. They are plain constants,
// which any compiler can read.
#pragma once

#include <cstdint>

#include "matloom/tile/elements.hpp"

#if defined(__HIP__)
#define MATLOOM_AMD_INLINE __attribute__((device, always_inline)) inline
#else
#define MATLOOM_AMD_INLINE inline
#endif

namespace matloom::detail::amd {

/// Chips that have the same matrix instructions.
enum class Family : std::uint8_t {
  none,
  cdna2,  ///< gfx90a
  cdna3,  ///< gfx942
  rdna3,  ///< gfx11
  rdna4,  ///< gfx12
};

/// That of the chip for which this pass of the compiler makes code. The host's pass has none.
inline constexpr Family compiled_family =
#if defined(__gfx90a__)
    Family::cdna2;
#elif defined(__gfx942__)
    Family::cdna3;
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || \
    defined(__gfx1103__) || defined(__gfx1150__) || defined(__gfx1151__) ||   \
    defined(__gfx1152__) || defined(__gfx1153__) || defined(__gfx11_generic__)
    Family::rdna3;
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)
    Family::rdna4;
#else
    Family::none;
#endif

MATLOOM_HOST_DEVICE constexpr bool is_cdna(Family family) {
  return family == Family::cdna2 || family == Family::cdna3;
}

/// Whether the family multiplies `T`: f16, bf16, tf32, float, double, or either kind of byte.
template <class T>
MATLOOM_HOST_DEVICE constexpr bool multiplies(Family family) {
  if (OneOf<T, tf32>) return family == Family::cdna3;
  if (OneOf<T, float, double>) return is_cdna(family);
  return OneOf<T, f16, bf16, std::int8_t, std::uint8_t> && family != Family::none;
}

/// Neighbouring registers. They convert to whichever vector of their size a builtin takes.
template <class Word, int Count>
struct Registers {
  Word at[Count];

  static MATLOOM_AMD_INLINE Registers of(const Word* words) {
    Registers registers;
    for (int i = 0; i < Count; ++i) registers.at[i] = words[i];
    return registers;
  }

  template <class Vector>
  requires(sizeof(Vector) == sizeof(Word) * Count) MATLOOM_AMD_INLINE operator Vector() const {
    return bit_cast<Vector>(*this);
  }
};

/// The instruction of family `F` for inputs of type `T`. A lane has part of one row of A, the same
/// part of one column of B, and part of one column of the sums.
///
/// Every function of a lane and an index is the sum of its values for `(lane, 0)` and for
/// `(0, index)`, and those two have no bit in common. On CDNA, all types but float and double
/// also take a `Side` of 32.
template <Family F, class T, int Side = 16>
struct Instruction {
  static constexpr int side = Side;
  static constexpr int lanes = is_cdna(F) ? 64 : 32;
  static constexpr int bytes = sizeof(TileValue<T>);
  /// The steps of K.
  static constexpr int depth = (OneOf<T, tf32>                     ? 8
                                : bytes >= 4                       ? 4
                                : bytes == 1 && F == Family::cdna3 ? 32
                                                                   : 16) *
                               16 / side;
  /// The elements of A, and of B, in a lane. On RDNA 3 lanes 16 to 31 must repeat lanes 0 to 15.
  static constexpr int elements = F == Family::rdna3 ? depth : side * depth / lanes;
  /// Narrow elements fill a word from its low bits up.
  using Word = std::conditional_t<bytes == 8, double, std::uint32_t>;
  static constexpr int words = elements * bytes / static_cast<int>(sizeof(Word));
  /// Sums of bytes wrap.
  using Sum =
      std::conditional_t<bytes == 8, double, std::conditional_t<bytes == 1, std::uint32_t, float>>;
  static constexpr int sums = side * side / lanes;

  /// The lane's row of A, and its column of B and of the sums.
  static MATLOOM_HOST_DEVICE constexpr int line(int lane) { return lane % side; }

  /// The step of K of the lane's element `i`.
  static MATLOOM_HOST_DEVICE constexpr int step(int lane, int i) {
    if (F == Family::rdna3) return i;
    if (F == Family::rdna4 && bytes == 2) return lane / side * 4 + i / 4 * 8 + i % 4;
    return lane / side * elements + i;
  }

  /// The row of the lane's sum `i`.
  static MATLOOM_HOST_DEVICE constexpr int row(int lane, int i) {
    if (F == Family::rdna3 || bytes == 8) return lane / side + i * (lanes / side);
    if (side == 32) return lane / side * 4 + i / 4 * (4 * lanes / side) + i % 4;
    return lane / side * sums + i;
  }

  /// Adds the product to `to`. Every lane calls it. Bytes have the sign of `T` unless it is given.
  template <bool SignedA = OneOf<T, std::int8_t>, bool SignedB = SignedA>
  static MATLOOM_AMD_INLINE void multiply(Sum* to, const Word* a, const Word* b) {
    static_assert(multiplies<T>(F), "this chip has no matrix instruction for the type");
    const Sums result = product<SignedA, SignedB>(Inputs::of(a), Inputs::of(b), Sums::of(to));
    for (int i = 0; i < sums; ++i) to[i] = result.at[i];
  }

 private:
  using Inputs = Registers<Word, words>;
  using Sums = Registers<Sum, sums>;

  template <bool SignedA, bool SignedB>
  static MATLOOM_AMD_INLINE Sums product(Inputs a, Inputs b, Sums c) {
    if constexpr (!is_cdna(F)) {
      return bit_cast<Sums>(wmma<SignedA, SignedB>(a, b, c));
    } else if constexpr (bytes > 1 || (SignedA && SignedB)) {
      return bit_cast<Sums>(mfma(a, b, c));
    } else {
      // MFMA has only signed bytes. An unsigned one is 128 more than the signed one that has its
      // top bit flipped, so what is missing is a product with a matrix that is 128 throughout.
      Inputs minus_128;
      for (int i = 0; i < words; ++i) {
        minus_128.at[i] = 0x80808080U;
        if (!SignedA) a.at[i] ^= minus_128.at[i];
        if (!SignedB) b.at[i] ^= minus_128.at[i];
      }
      Sums excess{};
      if (!SignedA) excess = bit_cast<Sums>(mfma(minus_128, b, excess));
      if (!SignedB) excess = bit_cast<Sums>(mfma(a, minus_128, excess));
      constexpr Sum both = SignedA || SignedB ? 0 : 128 * 128 * depth;
      for (int i = 0; i < sums; ++i) c.at[i] += both - excess.at[i];
      return bit_cast<Sums>(mfma(a, b, c));
    }
  }

  static MATLOOM_AMD_INLINE auto mfma(Inputs a, Inputs b, Sums c) {
    if constexpr (side == 32) {
      return wide_mfma(a, b, c);
    } else if constexpr (OneOf<T, f16>) {
      return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, bf16>) {
      return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, tf32>) {
      return __builtin_amdgcn_mfma_f32_16x16x8_xf32(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, float>) {
      return __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, double>) {
      return __builtin_amdgcn_mfma_f64_16x16x4f64(a, b, c, 0, 0, 0);
    } else if constexpr (F == Family::cdna2) {
      return __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, 0, 0, 0);
    } else {
      return __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, 0, 0, 0);
    }
  }

  static MATLOOM_AMD_INLINE auto wide_mfma(Inputs a, Inputs b, Sums c) {
    if constexpr (OneOf<T, f16>) {
      return __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, bf16>) {
      return __builtin_amdgcn_mfma_f32_32x32x8bf16_1k(a, b, c, 0, 0, 0);
    } else if constexpr (OneOf<T, tf32>) {
      return __builtin_amdgcn_mfma_f32_32x32x4_xf32(a, b, c, 0, 0, 0);
    } else if constexpr (F == Family::cdna2) {
      return __builtin_amdgcn_mfma_i32_32x32x8i8(a, b, c, 0, 0, 0);
    } else {
      return __builtin_amdgcn_mfma_i32_32x32x16_i8(a, b, c, 0, 0, 0);
    }
  }

  template <bool SignedA, bool SignedB>
  static MATLOOM_AMD_INLINE auto wmma(Inputs a, Inputs b, Sums c) {
    if constexpr (F == Family::rdna3 && OneOf<T, f16>) {
      return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c);
    } else if constexpr (F == Family::rdna3 && OneOf<T, bf16>) {
      return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c);
    } else if constexpr (F == Family::rdna3) {
      return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(SignedA, a, SignedB, b, c, false);
    } else if constexpr (OneOf<T, f16>) {
      return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c);
    } else if constexpr (OneOf<T, bf16>) {
      return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c);
    } else {
      return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(SignedA, a, SignedB, b, c, false);
    }
  }
};

}  // namespace matloom::detail::amd
