// How a block or a thread finds its work.
#pragma once

#include <type_traits>

#include "gpu/arguments.hpp"

namespace matloom::cuda {

/// Takes the lowest digit off a piece's number.
__device__ __forceinline__ Index take_digit(Index& number, Index extent) {
  const auto rest =
      static_cast<Index>(static_cast<std::uint64_t>(number) / static_cast<std::uint64_t>(extent));
  const Index digit = number - rest * extent;
  number = rest;
  return digit;
}

/// Where piece `number` of the axes from `first_axis` on starts. Calls `seen(axis, digit)` for
/// each.
template <class Seen>
__device__ __forceinline__ BatchOffset locate(const Walk& walk, int first_axis, Index number,
                                              Seen seen) {
  BatchOffset offset;
#pragma unroll 1
  for (int i = first_axis; i < walk.rank; ++i) {
    const BatchAxis& axis = walk.axes[i];
    const Index digit = i + 1 == walk.rank ? number : take_digit(number, axis.extent);
    seen(i, digit);
    offset.a += digit * axis.a;
    offset.b += digit * axis.b;
    offset.c += digit * axis.c;
  }
  return offset;
}

__device__ __forceinline__ BatchOffset locate(const Walk& walk, int first_axis, Index number) {
  return locate(walk, first_axis, number, [](int, Index) {});
}

/// Whether a split product left the tile with element (i, j) to the full one.
__device__ __forceinline__ bool* redo_flag(const Product& p, const Operands& operands, Index item,
                                           Index i, Index j) {
  const auto tile = [](Index line) { return static_cast<std::uint64_t>(line) / redo_tile; };
  return operands.redo + (item * (tile(p.m - 1) + 1) + tile(i)) * (tile(p.n - 1) + 1) + tile(j);
}

/// Whether a split product has already stored the tile with element (i, j).
__device__ __forceinline__ bool is_stored(const Product& p, const Operands& operands, Index item,
                                          Index i, Index j) {
  return operands.redo != nullptr && !*redo_flag(p, operands, item, i, j);
}

struct Division {
  int quotient;
  int remainder;
};

__device__ __forceinline__ Division divide(int x, Divisor divisor) {
  const auto quotient = static_cast<int>(__umulhi(2 * x, divisor.inverse));
  return {quotient, x - quotient * static_cast<int>(divisor.value)};
}

/// `pointer + bytes`. Stepping in bytes saves a shift in each of the inner loops.
template <class T, class Bytes>
__device__ __forceinline__ T* offset_by(T* pointer, Bytes bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(pointer) + bytes);
}

}  // namespace matloom::cuda
