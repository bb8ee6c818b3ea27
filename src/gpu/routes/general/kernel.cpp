// The kernels for any sizes, strides and types. In the main one a block sums one tile of C in
// registers. Slabs of A and B pass through two buffers in shared memory, and the next is loaded
// while this one is multiplied.
#include "gpu/device/chain.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/device/store.hpp"
#include "gpu/routes/general/slab.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// A square of C for one item of the batch and one part of K.
struct Tile {
  bool wanted;
  Index top;
  Index left;
  Index steps;  ///< of K
  Index c;      ///< where its matrix starts
  Lines a;
  Lines b;
};

template <int Side>
MATLOOM_INLINE Tile find_tile(const GeneralArguments& args, const Operands& operands,
                              Index number) {
  const DeviceProblem& p = args.problem;
  const Index left = take_digit(number, (p.n + Side - 1) / Side) * Side;
  const bool in_groups = Side == narrow_tile && args.groups.count >= 0;
  const Index down =
      take_digit(number, (p.m + Side - 1) / Side + (in_groups ? args.groups.count : 0));
  const auto [top, bottom, group] = in_groups
                                        ? find_group_tile(p, args.groups, operands, Side, down)
                                        : TileRows{down * Side, p.m, 0};
  number += group;
  const Index part = p.parts.count > 1 ? take_digit(number, p.parts.count) : 0;
  const WalkOffset item = locate(p.batch, 0, number);
  const Index k = part * p.parts.length;
  return {
      top < bottom && p.c.side * (left - top) >= 0 && !is_stored(p, operands, number, top, left),
      top,
      left,
      min(p.parts.length, p.k - k),
      item.c + part * p.parts.stride,
      {operands.a, args.a, p.conjugate_a, item.a + top * p.a.row + k * p.a.col, bottom - top,
       p.a.row, p.a.col},
      {operands.b, args.b, p.conjugate_b, item.b + left * p.b.col + k * p.b.row, p.n - left,
       p.b.col, p.b.row}};
}

/// Has `add(count)` add the next `count` of the steps to the chains, until those hold the whole
/// sums.
template <bool Long, class T, int Count, class Add>
MATLOOM_INLINE void sum_in_chains(Index steps, Chain<T> (&chains)[Count][Count], Add add) {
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
MATLOOM_KERNEL(general_threads)
multiply_elements(const MATLOOM_IN_PLACE Given<GeneralArguments> args, const Operands operands,
                  const Index first_block) {
  admit_next_kernel();
  wait_for_earlier_kernel();
  const Index number = (first_block + block_id()) * general_threads + thread_id();
  if (number >= args.tiles) return;
  const Tile tile = find_tile<1>(args, operands, number);
  if (!tile.wanted) return;
  const ProblemStore<T> store(args.problem, operands);
  const Reader read_a(args.a, tile.a.conjugate);
  const Reader read_b(args.b, tile.b.conjugate);
  Chain<T> chain[1][1] = {};
  with_element<T>(args.a, [&](auto element) {
    const auto* a = static_cast<const decltype(element)*>(operands.a) + tile.a.first;
    const auto* b = static_cast<const decltype(element)*>(operands.b) + tile.b.first;
    sum_in_chains<has_short_chains<T>>(store.reads_inputs() ? tile.steps : 0, chain,
                                       [&](Index steps) {
#pragma unroll 4
                                         for (; steps > 0; --steps) {
                                           chain[0][0].add(read_a(*a), read_b(*b));
                                           a += tile.a.k_stride;
                                           b += tile.b.k_stride;
                                         }
                                       });
  });
  store.put(tile.c, {tile.top, tile.left}, chain[0][0].total());
}

template <class T, int Side>
union TileMemory {
  using TileSlab = Slab<T, Side>;
  /// The rows in which every thread has one chunk of its lines.
  static constexpr int band_rows = threads_across * TileSlab::chunk;

  TileSlab slabs[2][2];  ///< by buffer, then A and B
  T band[band_rows][Side];
};

template <class Element, bool Long, class T, int Side, int Count>
MATLOOM_INLINE void sum_tile(const Tile& tile, TileMemory<T, Side>& memory,
                             Chain<T> (&chains)[Count][Count]) {
  constexpr int depth = Slab<T, Side>::depth;
  // Unrolling costs compile time, and gains the most in f32 and c64.
  [[maybe_unused]] constexpr int unrolled =
      std::is_same_v<Element, float> ? depth : (sizeof(T) == 8 ? 4 : 2);
  Loader<Element, Side> a(tile.a);
  Loader<Element, Side> b(tile.b);
  int buffer = 0;
  // Sums `steps` of the slabs that are ready, while `next_steps` more are loaded.
  const auto advance = [&](auto ragged, int steps, int next_steps) {
    constexpr bool is_ragged = decltype(ragged)::value;
    const auto a_held = a.template fetch<is_ragged>(next_steps);
    const auto b_held = b.template fetch<is_ragged>(next_steps);
    MATLOOM_UNROLL_BY(is_ragged ? 1 : unrolled)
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
    sync_block();
  };
  sum_in_chains<Long>(tile.steps, chains, [&](Index unloaded) {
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
template <class T, int Side, int Count>
MATLOOM_INLINE void store_tile(const Tile tile, const Result& c, const ProblemStore<T>& store,
                               TileMemory<T, Side>& memory,
                               const Chain<T> (&chains)[Count][Count]) {
  using TileSlab = Slab<T, Side>;
  constexpr int band_rows = TileMemory<T, Side>::band_rows;
  const int thread = static_cast<int>(thread_id());
  const auto rows = static_cast<int>(min(tile.a.count, Index{Side}));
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
    sync_block();
    const int col = thread % Side;
    const int end = col < tile.b.count ? min(band_rows, rows - top) : 0;
    constexpr int row_step = general_threads / Side;
    int row = thread / Side;
    if (c.side == 0) {
      Index at =
          tile.c + (tile.top + top + row) * c.strides.row + (tile.left + col) * c.strides.col;
#pragma unroll 1
      for (; row < end; row += row_step, at += row_step * c.strides.row) {
        store.write(at, {tile.top + top + row, tile.left + col}, memory.band[row][col]);
      }
    }
#pragma unroll 1
    for (; row < end; row += row_step) {
      store.put(tile.c, {tile.top + top + row, tile.left + col}, memory.band[row][col]);
    }
    sync_block();
  }
}

/// Two blocks share a multiprocessor's 64 K registers unless the sums alone need most of them.
/// Parts of K that are `Long`, which is longer than one chain, have a kernel of their own, because
/// starting new chains takes a few more registers.
template <class T, int Side, bool Long>
MATLOOM_KERNEL(general_threads, sizeof(T) == 16 ? 1 : 2)
multiply_tiles(const MATLOOM_IN_PLACE Given<GeneralArguments> args, const Operands operands,
               const Index first_block) {
  auto& memory = shared_object<TileMemory<T, Side>>();
  auto& kept = shared_object<Tile>();
  admit_next_kernel();
  wait_for_earlier_kernel();
  const Tile tile = find_tile<Side>(args, operands, first_block + block_id());
  if (!tile.wanted) return;
  // The tile waits in shared memory until it is stored, because the sums need all the registers.
  if (thread_id() == 0) kept = tile;
  const ProblemStore<T> store(args.problem, operands);
  Chain<T> chains[Side / threads_across][Side / threads_across] = {};
  if (store.reads_inputs()) {
    with_element<T>(args.a, [&](auto x) { sum_tile<decltype(x), Long>(tile, memory, chains); });
  }
  sync_block();
  store_tile(kept, args.problem.c, store, memory, chains);
}

template <class T, bool Long>
const void* general_entry(int tile) {
  if constexpr (sizeof(T) == 4) {
    if (tile == wide_tile) return entry_of<multiply_tiles<T, wide_tile, Long>>();
  }
  return tile == 1 ? entry_of<multiply_elements<T>>()
                   : entry_of<multiply_tiles<T, narrow_tile, Long>>();
}

}  // namespace

Kernel kernel_for(const GeneralArguments& args) {
  const void* const entry = with_sum(args.sum, [&]<class T>(T) {
    return args.problem.parts.length > longest_chain
               ? general_entry<T, has_short_chains<T>>(args.tile)
               : general_entry<T, false>(args.tile);
  });
  return {entry, args.tile == 1 ? ceil_div(args.tiles, general_threads) : args.tiles,
          general_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
