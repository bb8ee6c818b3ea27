// Which compute format a problem's types are multiplied in.
#pragma once

#include "core/problem.hpp"
#include "cpu/isa.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

/// Whether the scales wait for the sums, so that narrow operands keep their fast formats. That
/// takes scales that are the same all along K, on operands of one byte.
bool scales_sums(const Problem& problem);
/// Whether the operands are scaled instead, as they are packed.
inline bool scales_inputs(const Problem& p) { return is_scaled(p) && !scales_sums(p); }

/// The narrowest kernels, among those whose words are single elements, that give the exact or
/// correctly accumulated sums. `terms` is the most products in one sum.
const Format& plain_format(const Isa& isa, const Problem& problem, Index terms);

/// The fastest format for register tiles.
const Format& tile_format(const Machine& machine, const Problem& problem);

/// The fastest format for dot products.
const Format& dot_format(const Machine& machine, const Problem& problem);

/// Whether each sum must have an order that depends on K and the types alone. Integer sums are the
/// same in any order.
inline bool order_is_fixed(const Problem& p, const Format& format) {
  return p.batch_invariant && kind_of(format.sum) >= Kind::real;
}

}  // namespace matloom::cpu
