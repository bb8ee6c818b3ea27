// Clang's builtins for AMD's matrix instructions, as calls of their models. They are in the
// namespace of their arguments, where the code that would call the real ones finds them.
#pragma once

#include "matloom/tile/amd_instructions.hpp"
#include "platforms/emulated/amd_model.hpp"
#include "platforms/emulated/block.hpp"

namespace matloom::detail::amd {
/// Each copy of the kernels has its own, since they depend on the chip.
inline namespace MATLOOM_TARGET {

using enum gpu::emulated::AmdInstruction;

template <int Count>
using Words = Registers<std::uint32_t, Count>;
template <int Count>
using Floats = Registers<float, Count>;
template <int Count>
using Doubles = Registers<double, Count>;

/// `modifiers` would permute the lanes of MFMA, or clamp the sums of WMMA.
template <class Inputs, class Sums>
Sums model(gpu::emulated::AmdInstruction instruction, Inputs a, Inputs b, Sums sums, int modifiers,
           bool signed_a = true, bool signed_b = true) {
  if (modifiers != 0) gpu::emulated::fault("a matrix instruction has modifiers");
  const bool flushes = gpu::MATLOOM_TARGET::family == Family::cdna2;
  execute(instruction, {a.at, b.at, sums.at, signed_a, signed_b, flushes});
  return sums;
}

#define MATLOOM_MFMA(name, instruction, Inputs, Sums)                                         \
  inline Sums __builtin_amdgcn_mfma_##name(Inputs a, Inputs b, Sums c, int x, int y, int z) { \
    return model(instruction, a, b, c, x | y | z);                                            \
  }
#define MATLOOM_WMMA(name, instruction, Inputs)                                    \
  inline Floats<8> __builtin_amdgcn_wmma_##name(Inputs a, Inputs b, Floats<8> c) { \
    return model(instruction, a, b, c, 0);                                         \
  }
#define MATLOOM_BYTE_WMMA(name, instruction, Inputs)                                             \
  inline Words<8> __builtin_amdgcn_wmma_##name(bool signed_a, Inputs a, bool signed_b, Inputs b, \
                                               Words<8> c, bool clamps) {                        \
    return model(instruction, a, b, c, clamps, signed_a, signed_b);                              \
  }

MATLOOM_MFMA(f32_16x16x16f16, mfma_f16, Words<2>, Floats<4>)
MATLOOM_MFMA(f32_16x16x16bf16_1k, mfma_bf16, Words<2>, Floats<4>)
MATLOOM_MFMA(f32_16x16x8_xf32, mfma_xf32, Words<2>, Floats<4>)
MATLOOM_MFMA(f32_16x16x4f32, mfma_f32, Floats<1>, Floats<4>)
MATLOOM_MFMA(f64_16x16x4f64, mfma_f64, Doubles<1>, Doubles<4>)
MATLOOM_MFMA(i32_16x16x16i8, mfma_i8_16, Words<1>, Words<4>)
MATLOOM_MFMA(i32_16x16x32_i8, mfma_i8_32, Words<2>, Words<4>)
MATLOOM_MFMA(f32_32x32x8f16, wide_f16, Words<2>, Floats<16>)
MATLOOM_MFMA(f32_32x32x8bf16_1k, wide_bf16, Words<2>, Floats<16>)
MATLOOM_MFMA(f32_32x32x4_xf32, wide_xf32, Words<2>, Floats<16>)
MATLOOM_MFMA(i32_32x32x8i8, wide_i8_8, Words<1>, Words<16>)
MATLOOM_MFMA(i32_32x32x16_i8, wide_i8_16, Words<2>, Words<16>)
MATLOOM_WMMA(f32_16x16x16_f16_w32, gfx11_f16, Words<8>)
MATLOOM_WMMA(f32_16x16x16_bf16_w32, gfx11_bf16, Words<8>)
MATLOOM_BYTE_WMMA(i32_16x16x16_iu8_w32, gfx11_iu8, Words<4>)
MATLOOM_WMMA(f32_16x16x16_f16_w32_gfx12, gfx12_f16, Words<4>)
MATLOOM_WMMA(f32_16x16x16_bf16_w32_gfx12, gfx12_bf16, Words<4>)
MATLOOM_BYTE_WMMA(i32_16x16x16_iu8_w32_gfx12, gfx12_iu8, Words<2>)

#undef MATLOOM_MFMA
#undef MATLOOM_WMMA
#undef MATLOOM_BYTE_WMMA

}  // namespace MATLOOM_TARGET
}  // namespace matloom::detail::amd
