// The checks that every call passes before a `Problem` is made of it.
#pragma once

#include <algorithm>

#include "core/problem.hpp"

namespace matloom {

inline bool is_empty(const Dims& shape) { return std::ranges::find(shape, 0) != shape.end(); }

/// What an operand may be besides a strided array of an ordinary type. Each includes the former.
enum class Forms : std::uint8_t { plain, fp8, packed };

/// Rank, extents, pointer, alignment, and that neither the elements nor their span exceed 2^56
/// bytes.
void check_operand(const char* name, const Operand& operand, Forms forms = Forms::plain);
/// Sizes, types and pointers; not the indices themselves.
void check_operand(const char* name, const SparseOperand& operand);

/// That C has the shape of `activation(a @ b)`, or more batch axes that it broadcasts to, and that
/// no two of its elements share an address.
void check_result(const Dims& a, const Dims& b, const Operand& c, Activation activation);

/// The latter alone.
void check_writable(const Operand& c);

bool broadcasts_to(const Dims& shape, const Dims& target);

/// That the activation suits C's type and the other options.
void check_activation(const Options& options, DType result);
/// For a C that has been checked.
void check_bias(const Operand& bias, const Operand& c, Activation activation);

/// What only a grouped product must meet.
void check_groups(const Operand& x, const Operand& w, const Operand& offsets, const Operand& c,
                  const Options& options);

void check_devices(Device a, Device b, Device c);
void check_scalar(const char* name, const Scalar& scalar, DType arithmetic, Device device);

}  // namespace matloom
