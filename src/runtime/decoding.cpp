#include "runtime/decoding.hpp"

#include <cstdlib>
#include <utility>

#include "core/fail.hpp"

namespace matloom {
namespace {

DType decoded_type(const Problem& p) {
  // On a CPU only the vendor's back end needs copies, and it has no halves.
  if (p.scale_b.given || (is_fp8(p.b.type) && p.device.kind == Device::Kind::cpu))
    return p.arithmetic;
  // Either half holds fp8, and a product of two alike can take a matrix engine.
  return is_fp8(p.b.type) && p.a.type == DType::f16 ? DType::f16 : p.b.cast;
}

}  // namespace

std::optional<Decoding> plan_decoding_of_b(Problem& p) {
  if (!p.packed && !p.scale_b.given && !is_fp8(p.b.type)) return {};
  const DType type = decoded_type(p);
  // The halves of a gate lie in B unless the problem is transposed. They are decoded as one.
  const bool has_halves = p.epilogue.has_gate() && !p.transposed;
  Problem step = p;
  step.m = p.k;
  step.n = has_halves ? 2 * p.n : p.n;
  if (has_halves && p.n == 1 && !p.packed) step.b.col = p.batch.back().b;
  step.batch = {};

  const bool along_k = !p.packed && std::abs(p.b.row) < std::abs(step.b.col);
  const Index pitch = round_up(along_k ? step.m : step.n, 16);
  step.c = {nullptr, along_k ? 1 : pitch, along_k ? pitch : 1, type, type, false};
  Index elements = 0;
  bool overflow = __builtin_mul_overflow(pitch, along_k ? step.n : step.m, &elements);
  const int axes = p.batch.size() - (p.epilogue.has_gate() ? 1 : 0);
  for (int i = axes - 1; i >= 0; --i) {
    BatchAxis& axis = p.batch[i];
    if (axis.b == 0 && axis.scale_b == 0) continue;
    step.batch.push_back({axis.extent, 0, axis.b, elements, 0, 0, std::exchange(axis.scale_b, 0)});
    axis.b = elements;
    overflow |= __builtin_mul_overflow(elements, axis.extent, &elements);
  }
  if (overflow || elements > Index{1} << 56) {
    fail(Error::Kind::memory, "a decoded copy of an input would not fit any memory");
  }
  if (has_halves) p.batch.back().b = p.n * step.c.col;
  p.b = {nullptr, p.k == 1 ? 1 : step.c.row, p.n == 1 ? 1 : step.c.col, type, type, p.b.conjugate};
  p.packed.reset();
  p.scale_b = {};
  p.symmetry = Symmetry::none;
  return Decoding{step, static_cast<std::size_t>(elements * size_of(type))};
}

std::optional<Decoding> plan_decoding_of_a(Problem& p) {
  const auto of_b = std::exchange(p.packed, std::nullopt);
  transpose(p);
  std::optional<Decoding> decoding = plan_decoding_of_b(p);
  transpose(p);
  p.packed = of_b;
  return decoding;
}

}  // namespace matloom
