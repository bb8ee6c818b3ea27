// The kernels for any sizes, strides and types. In the main one a block sums one tile of C in
// registers. Slabs of A and B pass through two buffers in shared memory, and the next is loaded
// while this one is multiplied.
#include "gpu/device/chain.hpp"
#include "gpu/device/store.hpp"
#include "gpu/kernels.hpp"
#include "gpu/routes/general/slab.hpp"
#include "platforms/cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// A square of C for one item of the batch and one part of K.
struct Piece {
  bool wanted;
  Index top;
  Index left;
  Index steps;  ///< of K
  Index c;      ///< where its matrix starts
  Lines a;
  Lines b;
};

template <int Tile>
__device__ __forceinline__ Piece find_piece(const GeneralArguments& args, const Operands& operands,
                                            Index number) {
  const Product& p = args.product;
  const Index left = take_digit(number, (p.n + Tile - 1) / Tile) * Tile;
  const Index top = take_digit(number, (p.m + Tile - 1) / Tile) * Tile;
  const Index part = p.parts.count > 1 ? take_digit(number, p.parts.count) : 0;
  const BatchOffset item = locate(p.batch, 0, number);
  const Index k = part * p.parts.length;
  return {p.c.side * (left - top) >= 0 && !is_stored(p, operands, number, top, left),
          top,
          left,
          min(p.parts.length, p.k - k),
          item.c + part * p.parts.stride,
          {operands.a, args.a, p.conjugate_a, item.a + top * p.a.row + k * p.a.col, p.m - top,
           p.a.row, p.a.col},
          {operands.b, args.b, p.conjugate_b, item.b + left * p.b.col + k * p.b.row, p.n - left,
           p.b.col, p.b.row}};
}

/// Has `add(count)` add the next `count` of the steps to the chains, until those hold the whole
/// sums.
template <bool Long, class T, int Count, class Add>
__device__ __forceinline__ void sum_in_chains(Index steps, Chain<T> (&chains)[Count][Count],
                                              Add add) {
  if constexpr (Long) {
    Carry<T, Count, Count> carry;
    bool first = true;
#pragma unroll 1
    for (;; steps -= longest_chain, first = false) {
      add(min(steps, Index{longest_chain}));
      if (steps <= longest_chain) break;
      carry.take(chains, first);
    }
    if (!first) carry.finish(chains);
  } else {
    add(steps);
  }
}

/// Each thread sums one element straight from global memory.
template <class T>
__global__ void __launch_bounds__(general_threads)
    multiply_elements(const __grid_constant__ GeneralArguments args, const Operands operands,
                      const Index first_block) {
  admit_next_kernel();
  wait_for_earlier_kernel();
  const Index number = (first_block + blockIdx.x) * general_threads + threadIdx.x;
  if (number >= args.pieces) return;
  const Piece piece = find_piece<1>(args, operands, number);
  if (!piece.wanted) return;
  const Store<T> store(args.product, operands);
  const Reader read_a(args.a, piece.a.conjugate);
  const Reader read_b(args.b, piece.b.conjugate);
  Chain<T> chain[1][1] = {};
  with_element<T>(args.a, [&](auto element) {
    const auto* a = static_cast<const decltype(element)*>(operands.a) + piece.a.first;
    const auto* b = static_cast<const decltype(element)*>(operands.b) + piece.b.first;
    sum_in_chains<has_short_chains<T>>(store.reads_inputs() ? piece.steps : 0, chain,
                                       [&](Index steps) {
#pragma unroll 4
                                         for (; steps > 0; --steps) {
                                           chain[0][0].add(read_a(*a), read_b(*b));
                                           a += piece.a.k_stride;
                                           b += piece.b.k_stride;
                                         }
                                       });
  });
  store.put(piece.c, piece.top, piece.left, chain[0][0].total());
}

template <class T, int Tile>
union TileMemory {
  using TileSlab = Slab<T, Tile>;
  /// The rows in which every thread has one chunk of its lines.
  static constexpr int band_rows = threads_across * TileSlab::chunk;

  TileSlab slabs[2][2];  ///< by buffer, then A and B
  T band[band_rows][Tile];
};

template <class Element, bool Long, class T, int Tile, int Count>
__device__ __forceinline__ void sum_tile(const Piece& piece, TileMemory<T, Tile>& memory,
                                         Chain<T> (&chains)[Count][Count]) {
  constexpr int depth = Slab<T, Tile>::depth;
  // Unrolling costs compile time, and gains the most in f32 and c64.
  [[maybe_unused]] constexpr int unrolled =
      std::is_same_v<Element, float> ? depth : (sizeof(T) == 8 ? 4 : 2);
  Loader<Element, Tile> a(piece.a);
  Loader<Element, Tile> b(piece.b);
  int buffer = 0;
  // Sums `steps` of the slabs that are ready, while `next_steps` more are loaded.
  const auto advance = [&](auto ragged, int steps, int next_steps) {
    constexpr bool is_ragged = decltype(ragged)::value;
    const auto a_held = a.template fetch<is_ragged>(next_steps);
    const auto b_held = b.template fetch<is_ragged>(next_steps);
#ifdef __CUDACC__  // Clang 22 crashes on it, in the tests that run this file on the CPU
#pragma unroll(is_ragged ? 1 : unrolled)
#endif
    for (int k = 0; k < steps; ++k) {
      T a_values[Count];
      T b_values[Count];
      memory.slabs[buffer][0].read(k, thread_row(), a_values);
      memory.slabs[buffer][1].read(k, thread_col(), b_values);
      add_outer_product(chains, a_values, b_values);
    }
    buffer ^= 1;
    a.store(a_held, memory.slabs[buffer][0]);
    b.store(b_held, memory.slabs[buffer][1]);
    __syncthreads();
  };
  sum_in_chains<Long>(piece.steps, chains, [&](Index unloaded) {
    int ready = 0;
#pragma unroll 1
    while (unloaded + ready > 0) {
      const auto next_steps = static_cast<int>(min(unloaded, Index{depth}));
      advance(std::true_type{}, ready, next_steps);
      ready = next_steps;
#pragma unroll 1
      for (unloaded -= ready; unloaded >= depth; unloaded -= depth) {
        advance(std::false_type{}, depth, depth);
      }
    }
  });
}

/// The sums pass through shared memory a band at a time, so that one rolled loop stores them all,
/// neighbouring threads to neighbouring columns.
template <class T, int Tile, int Count>
__device__ __forceinline__ void store_tile(const Piece piece, const Result& c,
                                           const Store<T>& store, TileMemory<T, Tile>& memory,
                                           const Chain<T> (&chains)[Count][Count]) {
  using TileSlab = Slab<T, Tile>;
  constexpr int band_rows = TileMemory<T, Tile>::band_rows;
  const int thread = static_cast<int>(threadIdx.x);
  const auto rows = static_cast<int>(min(piece.a.count, Index{Tile}));
#pragma unroll 1
  for (int top = 0; top < rows; top += band_rows) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i / TileSlab::chunk * band_rows != top) continue;
      T* const row = memory.band[TileSlab::line(thread_row(), i % TileSlab::chunk)];
#pragma unroll
      for (int j = 0; j < Count; ++j) {
        row[TileSlab::line(thread_col(), j)] = chains[i][j].total();
      }
    }
    __syncthreads();
    const int col = thread % Tile;
    const int end = col < piece.b.count ? min(band_rows, rows - top) : 0;
    constexpr int row_step = general_threads / Tile;
    int row = thread / Tile;
    if (c.side == 0) {
      Index at =
          piece.c + (piece.top + top + row) * c.strides.row + (piece.left + col) * c.strides.col;
#pragma unroll 1
      for (; row < end; row += row_step, at += row_step * c.strides.row) {
        store.write(at, memory.band[row][col]);
      }
    }
#pragma unroll 1
    for (; row < end; row += row_step) {
      store.put(piece.c, piece.top + top + row, piece.left + col, memory.band[row][col]);
    }
    __syncthreads();
  }
}

/// Two blocks share a multiprocessor's 64 K registers unless the sums alone need most of them.
/// `Long` parts of K have a kernel of their own, because starting new chains takes a few more
/// registers.
template <class T, int Tile, bool Long>
__global__ void __launch_bounds__(general_threads, sizeof(T) == 16 ? 1 : 2)
    multiply_tiles(const __grid_constant__ GeneralArguments args, const Operands operands,
                   const Index first_block) {
  __shared__ TileMemory<T, Tile> memory;
  __shared__ Piece kept;
  admit_next_kernel();
  wait_for_earlier_kernel();
  const Piece piece = find_piece<Tile>(args, operands, first_block + blockIdx.x);
  if (!piece.wanted) return;
  // The sums need the registers.
  if (threadIdx.x == 0) kept = piece;
  const Store<T> store(args.product, operands);
  Chain<T> chains[Tile / threads_across][Tile / threads_across] = {};
  if (store.reads_inputs()) {
    with_element<T>(args.a, [&](auto x) { sum_tile<decltype(x), Long>(piece, memory, chains); });
  }
  __syncthreads();
  store_tile(kept, args.product.c, store, memory, chains);
}

template <class T, bool Long>
auto entry_for(int tile) {
  if constexpr (sizeof(T) == 4) {
    if (tile == wide_tile) return multiply_tiles<T, wide_tile, Long>;
  }
  return tile == 1 ? multiply_elements<T> : multiply_tiles<T, narrow_tile, Long>;
}

}  // namespace

Kernel kernel_for(const GeneralArguments& args) {
  const void* const entry = with_sum(args.sum, [&]<class T>(T) {
    return reinterpret_cast<const void*>(args.product.parts.length > longest_chain
                                             ? entry_for<T, has_short_chains<T>>(args.tile)
                                             : entry_for<T, false>(args.tile));
  });
  return {entry, args.tile == 1 ? ceil_div(args.pieces, general_threads) : args.pieces,
          general_threads};
}

}  // namespace matloom::cuda
