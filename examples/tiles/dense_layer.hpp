// A GEMM with a fused bias and ReLU, C = max(A·B + bias, 0), written once for every matrix engine.
//
// Both operands are first packed, block by block, into the engine's own order. That also pads their
// edges with zeros, so the loop over K needs no checks. Each function does one task: the work of a
// CPU thread, or of a warp, wavefront or sub-group.
#pragma once

#include <cstddef>
#include <matloom/tile.hpp>

/// All matrices are row-major and dense. A block of C is `down` × `across` of P's tiles.
template <class P, int down, int across>
struct DenseLayer {
  using BlockA = matloom::TileGrid<typename P::A, down, 1>;
  using BlockB = matloom::TileGrid<typename P::B, 1, across>;
  using BlockC = matloom::TileGrid<typename P::D, down, across>;
  using A = typename BlockA::value_type;
  using B = typename BlockB::value_type;
  using C = typename BlockC::value_type;
  using Index = std::ptrdiff_t;

  Index m, n, k;
  const A* a;
  const B* b;
  const C* bias;  ///< one for each column
  C* c;
  A* packed_a;  ///< scratch of `packed_a_size()` elements
  B* packed_b;  ///< scratch of `packed_b_size()` elements

  MATLOOM_HOST_DEVICE Index row_blocks() const { return (m + BlockC::rows - 1) / BlockC::rows; }
  MATLOOM_HOST_DEVICE Index column_blocks() const {
    return (n + BlockC::columns - 1) / BlockC::columns;
  }
  MATLOOM_HOST_DEVICE Index steps() const { return (k + P::K - 1) / P::K; }
  Index packed_a_size() const { return row_blocks() * steps() * BlockA::packed_size; }
  Index packed_b_size() const { return column_blocks() * steps() * BlockB::packed_size; }

  MATLOOM_HOST_DEVICE void pack_a(Index row_block, Index step) const {
    const Index row = row_block * BlockA::rows, depth = step * P::K;
    BlockA block;
    load(block, a + row * k + depth, k, m - row, k - depth);
    store_packed(block, packed_a + (row_block * steps() + step) * BlockA::packed_size);
  }

  MATLOOM_HOST_DEVICE void pack_b(Index column_block, Index step) const {
    const Index column = column_block * BlockB::columns, depth = step * P::K;
    BlockB block;
    load(block, b + depth * n + column, n, k - depth, n - column);
    store_packed(block, packed_b + (column_block * steps() + step) * BlockB::packed_size);
  }

  /// Computes `count` blocks of C that lie side by side.
  MATLOOM_HOST_DEVICE void multiply(Index row_block, Index first_block, Index count) const {
    BlockA left;
    BlockB right;
    BlockC sums;
    for (Index done = 0; done < count; ++done) {
      const Index column_block = first_block + done;
      const A* next_a = packed_a + row_block * steps() * BlockA::packed_size;
      const B* next_b = packed_b + column_block * steps() * BlockB::packed_size;
      const Index row = row_block * BlockC::rows, column = column_block * BlockC::columns;
      load(sums, bias + column, 0, m - row, n - column);  // a stride of 0 repeats the row
#if defined(__CUDA_ARCH__)
#pragma unroll 2  // so that a warp has two steps' loads under way
#endif
      for (Index step = steps(); step > 0; --step) {
        load_packed(left, next_a);
        load_packed(right, next_b);
        mad(sums, left, right, sums);
        next_a += BlockA::packed_size;
        next_b += BlockB::packed_size;
      }
      apply(sums, [](C& x) { x = x < 0 ? 0 : x; });
      store(sums, c + row * n + column, n, m - row, n - column);
    }
  }
};
