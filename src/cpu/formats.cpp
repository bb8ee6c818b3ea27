#include "cpu/formats.hpp"

#include <limits>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

bool is_byte(const Matrix& x) { return size_of(x.cast) == 1; }

/// Bytes are summed as integers whatever the result, since that is both exact and fast.
bool sums_integers(const Problem& p) {
  return kind_of(p.arithmetic) <= Kind::integer ||
         (is_byte(p.a) && is_byte(p.b) && !is_complex(p.arithmetic) && !scales_inputs(p));
}

/// How many low bytes of a sum reach the result.
int bytes_kept(const Problem& p) {
  return kind_of(p.arithmetic) == Kind::integer ? size_of(p.arithmetic) : 8;
}

/// Either the result wraps within 32 bits, or no sum can leave them.
bool fits_i32(const Problem& p, Index terms) {
  const int digits = facts_of(p.a.cast).digits + facts_of(p.b.cast).digits;
  return bytes_kept(p) <= 4 ||
         (digits < 31 && terms <= std::numeric_limits<std::int32_t>::max() >> digits);
}

}  // namespace

bool scales_sums(const Problem& p) {
  const auto can_wait = [](const Scales& scales, Index along_k, const Matrix& x) {
    return !scales.given || (along_k == 0 && size_of(x.type) == 1);
  };
  return is_scaled(p) && p.arithmetic == DType::f32 &&
         can_wait(p.scale_a, p.scale_a.values.col, p.a) &&
         can_wait(p.scale_b, p.scale_b.values.row, p.b) &&
         (!is_byte(p.a) || !is_byte(p.b) || fits_i32(p, p.k));
}

const Format& plain_format(const Isa& isa, const Problem& p, Index terms) {
  const VectorKernels& kernels = *isa.vector;
  if (sums_integers(p)) return fits_i32(p, terms) ? kernels.i32 : kernels.i64;
  switch (p.arithmetic) {
    case DType::f32: return kernels.f32;
    case DType::f64: return kernels.f64;
    case DType::c64: return kernels.c64;
    default: return kernels.c128;
  }
}

const Format& tile_format(const Machine& machine, const Problem& p) {
  const Isa& isa = *machine.isa;
  if (p.arithmetic == DType::boolean && fits_i32(p, p.k)) return isa.vector->boolean;
  if (sums_integers(p) && fits_i32(p, p.k)) {
    const Format* bytes = isa.bytes[facts_of(p.a.cast).is_signed][facts_of(p.b.cast).is_signed];
    if (bytes != nullptr && ((is_byte(p.a) && is_byte(p.b)) || bytes_kept(p) == 1)) return *bytes;
    const bool narrow = holds(DType::i16, p.a.cast) && holds(DType::i16, p.b.cast);
    if (isa.pairs != nullptr && (narrow || bytes_kept(p) <= 2)) return *isa.pairs;
  }
  if (isa.bf16 != nullptr && p.arithmetic == DType::f32 && p.a.cast == DType::bf16 &&
      p.b.cast == DType::bf16 && !scales_inputs(p) &&
      (is_engine(*isa.bf16) || !machine.slow_bf16_pairs)) {
    return *isa.bf16;
  }
  return plain_format(isa, p, p.k);
}

const Format& dot_format(const Machine& machine, const Problem& p) {
  for (const Format* x :
       {&machine.isa->vector->widening_f64, &machine.isa->vector->widening_c128}) {
    if (x->dots != nullptr && x->sum == p.arithmetic && reads_as(p.a, x->a) && p.a.col == 1)
      return *x;
  }
  const Format& tiles = tile_format(machine, p);
  return tiles.dots != nullptr ? tiles : plain_format(*machine.isa, p, p.k);
}

}  // namespace matloom::cpu
