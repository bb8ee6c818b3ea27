// Fills the memory of a packed matrix, and reads it back. All arrays are in the host's memory, have
// been checked, and have two or three axes. `packed` has an encoding.
#pragma once

#include <cstdint>

#include "matloom/view.hpp"

namespace matloom::cpu {

/// Quantises them if the encoding says so, and then refuses a weight that is not finite.
void pack_weights(const Operand& weights, const Operand& packed);

/// What must be added to the integers to make them unsigned. Refuses those that do not fit the
/// bits.
std::uint8_t zero_point_for(const Operand& q, int bits);

/// Refuses a scale or an offset that is not finite. `offsets` may be null.
void pack_integers(const Operand& q, const Operand& scales, const Operand* offsets,
                   const Operand& packed);

/// The greatest magnitude among the scales and offsets.
float largest_factor(const Operand& packed);

/// The reverse, into row-major arrays: a byte for each integer, in two's complement, and scales and
/// offsets of the encoding's type.
void unpack_integers(const Operand& packed, std::byte* q, std::byte* scales, std::byte* offsets);

}  // namespace matloom::cpu
