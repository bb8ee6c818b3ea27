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

/// Whether no group's end falls or passes the `rows`. All lanes of a sub-group call it.
MATLOOM_INLINE bool are_valid(const Groups& groups, const Operands& operands, Index rows) {
  bool is_bad = false;
#pragma unroll 1
  for (Index group = lane_id(); group < groups.count; group += subgroup_lanes) {
    const Index end = end_of_group(groups, operands, group);
    is_bad |= end > rows || end < (group == 0 ? 0 : end_of_group(groups, operands, group - 1));
  }
  return ballot(is_bad) == 0;
}

/// A tile's rows, from `top` to its matrix's or group's `end`.
struct TileRows {
  Index top;
  Index end;
  Index item;  ///< the group's first in the batch
};

/// For tile `number` down the groups, each of which starts a new tile. It has no rows if it lies
/// beyond the last group, or beyond an end that is not valid.
MATLOOM_INLINE TileRows find_group_tile(const DeviceProblem& p, const Groups& groups,
                                        const Operands& operands, int height, Index number) {
  Index first = 0;
#pragma unroll 1
  for (Index group = 0; group < groups.count; ++group) {
    const Index end = end_of_group(groups, operands, group);
    if (end < first || end > p.m) break;
    const Index tiles = (end - first + height - 1) / height;
    // The batch's inner axis is a gate's halves.
    if (number < tiles) return {first + number * height, end, group * (p.batch.rank == 2 ? 2 : 1)};
    number -= tiles;
    first = end;
  }
  return {};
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
