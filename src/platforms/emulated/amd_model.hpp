// Models of AMD's matrix instructions. They share nothing with matloom/tile/amd_instructions.hpp:
// each finds an element's lane and register as AMD's Matrix Instruction Calculator does.
#pragma once

#include <cstdint>

namespace matloom::gpu::emulated {

/// All have 16 rows and 16 columns, but the wide ones 32. MFMA has bytes at two depths.
enum class AmdInstruction : std::uint8_t {
  mfma_f16,
  mfma_bf16,
  mfma_xf32,
  mfma_f32,
  mfma_f64,
  mfma_i8_16,
  mfma_i8_32,
  wide_f16,
  wide_bf16,
  wide_xf32,
  wide_i8_8,
  wide_i8_16,
  gfx11_f16,
  gfx11_bf16,
  gfx11_iu8,
  gfx12_f16,
  gfx12_bf16,
  gfx12_iu8,
};

/// What one lane brings to an instruction.
struct AmdOperands {
  const void* a;
  const void* b;
  void* sums;
  bool signed_a = true;
  bool signed_b = true;
  bool flushes = false;  ///< whether subnormal inputs and results count as zero
};

/// Every lane of a sub-group calls it.
void execute(AmdInstruction instruction, AmdOperands operands);

}  // namespace matloom::gpu::emulated
