// How a block or a thread finds its work.
#pragma once

#include <type_traits>

#include "gpu/device/intrinsics.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Returns `number % extent`, and divides `number` by `extent`. Repeated calls turn the number of a
/// block or a cell into its position along each axis.
MATLOOM_INLINE Index take_digit(Index& number, Index extent) {
  const auto rest =
      static_cast<Index>(static_cast<std::uint64_t>(number) / static_cast<std::uint64_t>(extent));
  const Index digit = number - rest * extent;
  number = rest;
  return digit;
}

/// Where cell `number` of the axes from `first_axis` on starts. Calls `seen(axis, digit)` for
/// each.
template <class Seen>
MATLOOM_INLINE WalkOffset locate(const Walk& walk, int first_axis, Index number, Seen seen) {
  WalkOffset offset;
#pragma unroll 1
  for (int i = first_axis; i < walk.rank; ++i) {
    const WalkAxis& axis = walk.axes[i];
    const Index digit = i + 1 == walk.rank ? number : take_digit(number, axis.extent);
    seen(i, digit);
    offset.a += digit * axis.a;
    offset.b += digit * axis.b;
    offset.c += digit * axis.c;
  }
  return offset;
}

MATLOOM_INLINE WalkOffset locate(const Walk& walk, int first_axis, Index number) {
  return locate(walk, first_axis, number, [](int, Index) {});
}

/// The flag that says whether a product in `Precision::split` left the tile with element (i, j) to
/// the kernel that works in full precision.
MATLOOM_INLINE bool* redo_flag(const DeviceProblem& p, const Operands& operands, Index item,
                               Index i, Index j) {
  const auto tile = [](Index line) { return static_cast<std::uint64_t>(line) / redo_tile; };
  return operands.redo + (item * (tile(p.m - 1) + 1) + tile(i)) * (tile(p.n - 1) + 1) + tile(j);
}

/// Whether a split product has already stored the tile with element (i, j).
MATLOOM_INLINE bool is_stored(const DeviceProblem& p, const Operands& operands, Index item, Index i,
                              Index j) {
  return operands.redo != nullptr && !*redo_flag(p, operands, item, i, j);
}

MATLOOM_INLINE Index end_of_group(const Groups& groups, const Operands& operands, Index group) {
  const Index at = group * groups.stride;
  return groups.type == DType::i32 ? reinterpret_cast<const std::int32_t*>(operands.ends)[at]
                                   : reinterpret_cast<const std::int64_t*>(operands.ends)[at];
}

/// Calls `visit(group, first, end)` with the rows of each group, for as long as those are valid.
/// Returns whether all are.
template <class Visit>
MATLOOM_INLINE bool for_each_group(const Groups& groups, const Operands& operands, Index rows,
                                   Visit visit) {
  Index first = 0;
#pragma unroll 1
  for (Index group = 0; group < groups.count; ++group) {
    const Index end = end_of_group(groups, operands, group);
    if (end < first || end > rows) return false;
    visit(group, first, end);
    first = end;
  }
  return true;
}

struct Division {
  int quotient;
  int remainder;
};

MATLOOM_INLINE Division divide(int x, Divisor divisor) {
  const auto quotient = static_cast<int>(multiply_high(2U * x, divisor.inverse) >> divisor.shift);
  return {quotient, x - quotient * static_cast<int>(divisor.value)};
}

/// The first of `count` places where `is_before` does not hold.
template <class Count, class IsBefore>
MATLOOM_DEVICE Count search(Count count, IsBefore is_before) {
  Count low = 0;
  while (low < count) {
    const Count middle = low + (count - low) / 2;
    is_before(middle) ? low = middle + 1 : count = middle;
  }
  return low;
}

/// `pointer + bytes`. Stepping in bytes saves a shift in each of the inner loops.
template <class T, class Bytes>
MATLOOM_INLINE T* offset_by(T* pointer, Bytes bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(pointer) + bytes);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
