// What a tile shares with its implementations, one for each kind of engine and one that emulates.
// An implementation is a class that holds one engine tile, which is one *cell* of a grid. It has
// `visit`, `update`, `fill`, `load`, `store`, `load_packed`, `store_packed`, `copy` and `mad`.
//
// Its `for_each_pass` cuts a load or a store into passes, each of which goes over all of a grid's
// cells. Its `copy<row, column>` copies the elements that it has in common with another cell,
// within which it starts at that row and column. `in_lanes` says that it is spread over lanes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "matloom/detail/host_device.hpp"

// A kernel's tiles stay in registers only if all that touches them is inlined.
#if defined(__NVCC__)
#define MATLOOM_TILE_INLINE __host__ __device__ __forceinline__
#else
#define MATLOOM_TILE_INLINE MATLOOM_HOST_DEVICE __attribute__((always_inline)) inline
#endif
#define MATLOOM_TILE_LAMBDA __attribute__((always_inline))

// This pass of the compiler makes the code of a CUDA, SYCL or HIP kernel.
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__) || defined(__AMDGCN__)
#define MATLOOM_TILES_IN_DEVICE_CODE
#endif

namespace matloom {

enum class Use : std::uint8_t { a, b, accumulator };

/// How `load` and `store` find a tile's elements in memory.
enum class Layout : std::uint8_t { row_major, column_major };

namespace detail {

template <Layout layout>
MATLOOM_TILE_INLINE constexpr std::ptrdiff_t offset_of(int row, int column, std::ptrdiff_t stride) {
  return layout == Layout::row_major ? row * stride + column : column * stride + row;
}

template <int I>
struct Constant {
  static constexpr int value = I;
};

template <class Body, int... I>
MATLOOM_TILE_INLINE void unroll(Body& body, std::integer_sequence<int, I...> /*indices*/) {
  (body(Constant<I>{}), ...);
}

/// Calls `body` with each `Constant` below `count`.
template <int count, class Body>
MATLOOM_TILE_INLINE void unroll(Body body) {
  unroll(body, std::make_integer_sequence<int, count>{});
}

}  // namespace detail
}  // namespace matloom
