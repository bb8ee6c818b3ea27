// The back end for CPUs.
#pragma once

#include <cstdint>
#include <memory>

#include "core/backend.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

/// A route for the planner to take, whatever it costs, wherever that route can compute the problem.
enum class Force : std::uint8_t {
  nothing,
  packed,    ///< register tiles, with both operands packed
  in_place,  ///< register tiles, with operands read where they lie
  buffered,  ///< register tiles, summed in a buffer that is then stored to C
  split_k,   ///< K cut into short parts whose sums are added in order
  dots,      ///< vectors along K
  small,     ///< the driver for batches of small matrices
};

/// Plans each problem for `this_machine()`.
const Backend& backend();

/// Plans for a given machine, so that tests reach every route, instruction set and thread count. A
/// small `l2_bytes` gives small problems many blocks.
std::unique_ptr<Backend> make_backend(Machine machine, Force force);

}  // namespace matloom::cpu
