// Copies the values of a sparse matrix into the type of the sums.
#pragma once

#include "gpu/device/convert.hpp"

namespace matloom::cuda {

/// Stores `bits`, an element of type `from`, as element `at` of an array of type `to`.
__device__ __forceinline__ void store_value(DType from, DType cast, DType to, Bits bits,
                                            void* array, Index at) {
  if (from != to || cast != to) bits = convert(from, cast, to, bits);
  if (to == DType::c128) {
    static_cast<Bits*>(array)[at] = bits;
  } else if (to == DType::f32 || to == DType::u32) {
    static_cast<std::uint32_t*>(array)[at] = bits.low;
  } else {
    static_cast<std::uint64_t*>(array)[at] = bits.low;
  }
}

}  // namespace matloom::cuda
