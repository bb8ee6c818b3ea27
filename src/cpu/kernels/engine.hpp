// The tile kernel for a matrix engine with eight registers of 16 rows by 64 bytes: four hold sums,
// two hold A and two hold B. `Engine` supplies the instructions, so that a plain C++ engine can
// test all of this, and the packing for it, on any CPU.
#pragma once

#include <type_traits>

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

inline constexpr int engine_side = 16;  ///< rows, and words in a row, of a register
inline constexpr Index engine_row_bytes = 64;

/// Words of K in one pass over a row of tiles. 32 rows of A then fill two thirds of the L1 cache
/// and stay there, which leaves its miss buffers to B and to the prefetches.
inline constexpr Index engine_pass = 256;

/// Moves the sums from `block`, 32 words to a row, into C.
template <class Math>
MATLOOM_INLINE void update_from_block(const Tile& t, const Scaling& scaling, const std::byte* block,
                                      std::byte* c) {
  using V = typename Math::V;
  constexpr Index block_row = 2 * engine_row_bytes;
  const Index c_row = t.c_row;
  const int rows = t.rows;
  if (t.cols == 2 * engine_side && scaling.unit_alpha && scaling.update == Scaling::Update::add) {
    for (int i = 0; i < rows; ++i, block += block_row, c += c_row) {
      MATLOOM_UNROLL
      for (Index at = 0; at < block_row; at += sizeof(V))
        store(c + at, load<V>(block + at) + load<V>(c + at));
    }
    return;
  }
  update_block<Math>(scaling, block, block_row, c, c_row, rows, t.cols);
}

/// Each register of B comes from a panel of its own, so it is 1 KiB of consecutive memory. B is
/// loaded with `stream`, so that it does not push A out of the L1 cache.
template <class Engine, DType A, DType B, bool Tall, bool Wide>
void engine_kernel(const Tile& t) {
  using Math =
      Plain<typename Engine::Simd, std::conditional_t<A == DType::bf16, float, std::uint32_t>>;
  alignas(cache_line) std::byte block[2 * engine_side * 2 * engine_row_bytes];
  const Index a_row = t.a_row;
  const Index b_second = t.inner.b / 2;
  const std::byte* const* ahead = t.ahead;
  const std::byte* const* const ahead_last = ahead + t.ahead_count;
  const Index steps = t.k / engine_side * t.inner.count;
  const Index ahead_share = t.ahead_count == 0 ? 0 : (t.ahead_count + steps - 1) / steps;

  Scaling scaling = t.scaling;
  for (Index first = 0; first < t.k; first += engine_pass, scaling.update = Scaling::Update::add) {
    const Index depth = least(engine_pass, t.k - first);
    const bool direct = is_plain(scaling) && t.rows % engine_side == 0 && t.cols % engine_side == 0;
    for_each_tile(t, [&](const std::byte* a, const std::byte* b, std::byte* c) MATLOOM_LAMBDA {
      a += first * Math::word_bytes;
      b += first * engine_row_bytes;
      Engine::template zero<0>();
      if (Wide) Engine::template zero<1>();
      if (Tall) Engine::template zero<2>();
      if (Tall && Wide) Engine::template zero<3>();
      for (Index k = 0; k < depth;
           k += engine_side, a += engine_row_bytes, b += engine_side * engine_row_bytes) {
        // The order matters: a register cannot be loaded until the last multiply that reads it is
        // done. B's loads are the slow ones, so each of its registers is freed as early as
        // possible.
        Engine::template stream<6>(b, engine_row_bytes);
        Engine::template load<4>(a, a_row);
        Engine::template mad<A, B, 0, 4, 6>();
        if (Tall) Engine::template load<5>(a + engine_side * a_row, a_row);
        if (Tall) Engine::template mad<A, B, 2, 5, 6>();
        if (Wide) Engine::template stream<7>(b + b_second, engine_row_bytes);
        if (Wide) Engine::template mad<A, B, 1, 4, 7>();
        if (Tall && Wide) Engine::template mad<A, B, 3, 5, 7>();
        for (const auto* const last = least(ahead + ahead_share, ahead_last); ahead != last;
             ++ahead) {
          fetch(*ahead);
          fetch(*ahead + cache_line);
        }
      }
      std::byte* to = direct ? c : block;
      const Index to_row = direct ? t.c_row : 2 * engine_row_bytes;
      Engine::template store<0>(to, to_row);
      if (Tall) Engine::template store<2>(to + engine_side * to_row, to_row);
      if (Wide) Engine::template store<1>(to + engine_row_bytes, to_row);
      if (Tall && Wide)
        Engine::template store<3>(to + engine_side * to_row + engine_row_bytes, to_row);
      if (!direct) update_from_block<Math>(t, scaling, block, c);
    });
  }
}

template <class Engine>
struct EngineFormats {
  template <DType A, DType B>
  static Kernel find(int rows, int cols) {
    if (rows > engine_side) {
      return cols > engine_side ? engine_kernel<Engine, A, B, true, true>
                                : engine_kernel<Engine, A, B, true, false>;
    }
    return cols > engine_side ? engine_kernel<Engine, A, B, false, true>
                              : engine_kernel<Engine, A, B, false, false>;
  }

  template <DType A, DType B>
  static constexpr Format make() {
    constexpr bool real = A == DType::bf16;
    Format format{real ? "bf16" : "bytes",
                  A,
                  B,
                  real ? DType::f32 : DType::i32,
                  4,
                  real ? 2 : 4,
                  engine_side};
    format.rate = engine_side * engine_side * format.group;
    format.tile_rows[0] = format.tile_rows[1] = 2 * engine_side;
    format.tile_vectors = 2;
    format.stream_depth = 128;  // enough to hide the stores of the sums
    format.tile = find<A, B>;

    format.block = engine_side;
    format.acquire = Engine::acquire;
    format.release = Engine::release;
    return format;
  }

  template <DType A, DType B>
  static constexpr Format format = make<A, B>();

  static constexpr Isa isa(const char* name, const VectorKernels* vector, const Format* pairs,
                           const WeightKernels* rounded) {
    return {name,
            vector,
            pairs,
            {{&format<DType::u8, DType::u8>, &format<DType::u8, DType::i8>},
             {&format<DType::i8, DType::u8>, &format<DType::i8, DType::i8>}},
            &format<DType::bf16, DType::bf16>,
            rounded};
  }
};

}  // namespace
}  // namespace matloom::cpu
