#include "cpu/dense/components.hpp"

#include "cpu/convert.hpp"
#include "cpu/costs.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

/// Whether the components of B's and C's columns are evenly spaced, so that they can be taken for
/// twice as many real columns. Otherwise the two components are two items of a batch.
bool interleaves(const Problem& p, const Matrix& b, const Matrix& c) {
  return b.col == 1 && c.col == 1 && p.epilogue.is_uniform();
}

/// Makes a complex matrix of `rows` x `cols` that of its real components.
void take_real(Matrix& x, Index rows, Index cols) {
  x.type = component_of(x.type);
  if (rows > 1) x.row *= 2;
  if (cols > 1) x.col *= 2;
}

}  // namespace

bool suits_components(const Problem& p, const Isa& isa) {
  // With `batch_invariant` the layouts may not change any bits, and they decide the gain.
  if (is_complex(p.a.type) == is_complex(p.b.type) || p.k == 0 || p.a.conjugate || p.b.conjugate ||
      p.batch_invariant || is_encoded(p) || !has_real_factors(p.epilogue)) {
    return false;
  }
  // A single dot product would become two chains that wait for each addition.
  if (p.m == 1 && p.n == 1) return false;
  const bool real_a = is_complex(p.b.type);
  if (real_a ? interleaves(p, p.b, p.c) : interleaves(p, p.a.transposed(), p.c.transposed()))
    return true;

  // As items of a batch, the components are packed and stored one number at a time.
  constexpr double cycles_to_part_or_join = 4;  // the two components of an element
  const bool single = p.arithmetic == DType::c64;
  const Format& real = single ? isa.vector->f32 : isa.vector->f64;
  const Format& complex = single ? isa.vector->c64 : isa.vector->c128;
  const double elements = area(p.m, p.n) + area(p.k, real_a ? p.n : p.m);
  return multiply_adds(p) * (1.0 / complex.rate - 2.0 / real.rate) >
         cycles_to_part_or_join * elements * static_cast<double>(batch_count(p.batch));
}

Problem by_components(Problem p) {
  const bool real_a = is_complex(p.b.type);
  if (!real_a) transpose(p);
  const bool interleaved = interleaves(p, p.b, p.c);
  take_real(p.b, p.k, p.n);
  take_real(p.c, p.m, p.n);
  for (DType* type : {&p.a.cast, &p.b.cast, &p.c.cast, &p.arithmetic, &p.epilogue.output})
    *type = component_of(*type);
  for (BatchAxis& axis : p.batch) axis = {axis.extent, axis.a, 2 * axis.b, 2 * axis.c, 0, 0, 0};
  if (interleaved) {
    p.n *= 2;
    p.b.col = p.c.col = 1;
  } else {
    p.batch.push_back({2, 0, 1, 1, 0, 0, 0});
    if (!real_a) transpose(p);
  }
  return p;
}

}  // namespace matloom::cpu
