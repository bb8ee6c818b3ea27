// 64-bit Arm's NEON: 32 registers, fused multiply-adds and f16 conversions.
#include <arm_neon.h>

#include "cpu/isa/simd_generic.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Neon : Generic<Neon> {
  static constexpr int registers = 32;
  static constexpr int sum_registers = 24;
  static constexpr bool converts_f16 = true;

  using Floats = Vector<float, 16>;
  using Doubles = Vector<double, 16>;
  MATLOOM_INLINE static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  MATLOOM_INLINE static Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

  static void from_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, vcvt_f32_f16(cpu::load<float16x4_t>(from)));
  }
  static void to_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, vcvt_f16_f32(cpu::load<float32x4_t>(from)));
  }
};

constexpr SparseKernels sparse = sparse_kernels<Neon>();
constexpr VectorKernels kernels = vector_kernels<Neon>(sparse);

}  // namespace

constinit const Isa neon_isa{"neon", &kernels};

}  // namespace matloom::cpu
