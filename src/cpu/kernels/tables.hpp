// Instantiates the generic kernels with an instruction set's traits and fills in its tables. All of
// it is constant data: no code compiled with ISA flags runs before the CPU has been checked.
#pragma once

#include "cpu/kernels/activate.hpp"
#include "cpu/kernels/dots.hpp"
#include "cpu/kernels/move.hpp"
#include "cpu/kernels/rounded.hpp"
#include "cpu/kernels/shuffled.hpp"
#include "cpu/kernels/small.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/kernels/weights.hpp"

namespace matloom::cpu {
namespace {

/// `cycles` is how long two vector units take for a pair of `mad`s.
template <class Math>
constexpr Format tile_format(const char* name, DType a, DType b, DType sum, int cycles) {
  Format format{name, a, b, sum, Math::word_bytes, Math::group, lanes_of<Math>};
  format.rate = (2 * format.lanes * format.group + cycles - 1) / cycles;
  TileShapes<Math>::add_to(format);
  return format;
}

template <class Math>
constexpr Format plain_format(const char* name, DType type, int cycles) {
  Format format = tile_format<Math>(name, type, type, type, cycles);
  DotShapes<Math>::add_to(format);
  if constexpr (Math::Simd::tuned) {
    SmallShapes<Math>::add_to(format);
    if constexpr (Math::components == 1) {
      for_constants<max_shuffled_k>(
          [&](auto k) { format.shuffled[k] = shuffled_kernel<Math, k + 1>; });
    }
  }
  return format;
}

template <class Math>
constexpr Format widening_format(const Format& wide, DType narrow) {
  Format format{wide.name, narrow, wide.b, wide.sum, wide.word_bytes, 1, wide.lanes, wide.rate};
  DotShapes<Math, true>::add_to(format);
  return format;
}

template <class Simd>
struct Conversions {
  using Words = Bits<Simd::bytes>;

  static void from_bf16(const std::byte* from, std::byte* to) {
    store(to, Simd::template widen<2>(from) << 16);
  }
  static void to_bf16(const std::byte* from, std::byte* to) {
    if constexpr (requires { Simd::to_bf16; }) return Simd::to_bf16(from, to);
    const auto x = load<Words>(from);
    const Words rounded =
        (x & 0x7fffffffU) > 0x7f800000U ? x | 0x400000U : x + 0x7fffU + (x >> 16 & 1U);
    store(to, __builtin_convertvector(rounded >> 16, Vector<std::uint16_t, Simd::bytes / 2>));
  }
  static void to_f64(const std::byte* from, std::byte* to) {
    store(to, Simd::to_doubles(load<Vector<float, Simd::bytes / 2>>(from)));
  }
};

/// `Wide` is the arithmetic for 64-bit integers.
template <class Simd, class Wide = Plain<Simd, std::uint64_t>>
constexpr VectorKernels vector_kernels(const SparseKernels& sparse) {
  using Steps = Conversions<Simd>;
  VectorKernels kernels{
      plain_format<Plain<Simd, float>>("f32", DType::f32, 1),
      plain_format<Plain<Simd, double>>("f64", DType::f64, 1),
      plain_format<Complex<Simd, float>>("c64", DType::c64, 2),
      plain_format<Complex<Simd, double>>("c128", DType::c128, 2),
      plain_format<Plain<Simd, std::uint32_t>>("i32", DType::i32, 4),
      plain_format<Wide>("i64", DType::i64, 6),
      tile_format<Boolean<Simd>>("bool", DType::boolean, DType::boolean, DType::i32, 1),
      {transpose_words<Simd, 4>, transpose_words<Simd, 8>, transpose_words<Simd, 16>},
      {spread_rows<Simd, 1>, spread_rows<Simd, 2>, spread_rows<Simd, 4>},
  };
  kernels.sparse = &sparse;
  for_constants<code_count>([&](auto code) {
    kernels.f32.weights[code] = &weight_kernels<Plain<Simd, float>, static_cast<Code>(code.value)>;
  });
  for_constants<activation_kernels>([&](auto number) {
    constexpr auto activation = static_cast<Activation>(number.value);
    kernels.activate_f32[number] = activate<Simd, float, activation>;
    kernels.activate_f64[number] = activate<Simd, double, activation>;
  });
  kernels.from_bf16 = convert_vectors<Simd, 2, 4, Steps::from_bf16>;
  kernels.to_bf16 = convert_vectors<Simd, 4, 2, Steps::to_bf16>;
  kernels.to_f64 = convert_vectors<Simd, 4, 8, Steps::to_f64>;
  if constexpr (Simd::tuned) {
    kernels.stream = stream_lines<Simd>;
    kernels.widening_f64 = widening_format<Plain<Simd, double>>(kernels.f64, DType::f32);
    kernels.widening_c128 = widening_format<Complex<Simd, double>>(kernels.c128, DType::c64);
  }
  if constexpr (Simd::converts_f16) {
    kernels.from_f16 = convert_vectors<Simd, 2, 4, Simd::from_f16>;
    kernels.to_f16 = convert_vectors<Simd, 4, 2, Simd::to_f16>;
  }
  return kernels;
}

template <class Simd, class Step>
constexpr Format pair_format(int cycles) {
  return tile_format<Grouped<Simd, 2, Step>>("i16 pairs", DType::i16, DType::i16, DType::i32,
                                             cycles);
}

/// The four byte formats from VNNI's one instruction, unsigned times signed, which is `Step::mad`.
template <class Simd, class Step>
struct VnniFormats {
  struct Exchanged {
    template <class V>
    MATLOOM_INLINE static V mad(V a, V b, V sum) {
      return Step::mad(b, a, sum);
    }
  };

  template <bool SignedB>
  static constexpr Format make(bool signed_a) {
    Format format = tile_format<Grouped<Simd, 4, std::conditional_t<SignedB, Step, Exchanged>>>(
        "bytes", signed_a ? DType::i8 : DType::u8, SignedB ? DType::i8 : DType::u8, DType::i32, 1);
    format.flips_a = signed_a == SignedB;
    return format;
  }

  static constexpr Format formats[2][2] = {{make<false>(false), make<true>(false)},
                                           {make<false>(true), make<true>(true)}};
};

}  // namespace
}  // namespace matloom::cpu
