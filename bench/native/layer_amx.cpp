// The tile example on AMX, and the same loops written in AMX and AVX-512 intrinsics.
#include <immintrin.h>

#include <cstdint>

#include "layer.hpp"
#include "on_cpu.hpp"

namespace bench {
namespace {

using Tiled = Example<matloom::Arch::intel_cpu_spr, 2, 2>;

/// GCC 12's AMX intrinsics under-declare the memory that they touch.
void order_memory() { asm volatile("" : : : "memory"); }

/// Takes from the example only its sizes and pointers, and handles only whole blocks.
struct Direct : Tiled {
  static constexpr Index side = 32, tile = 16 * 32, block = 2 * tile;

  void pack_a(Index row_block, Index step) const {
    const A* from = a + (row_block * k + step) * side;
    A* to = packed_a + (row_block * steps() + step) * block;
    for (Index i = 0; i < side; ++i)
      _mm512_store_si512(to + i * side, _mm512_loadu_si512(from + i * k));
  }

  void pack_b(Index column_block, Index step) const {
    const __m512i left =
        _mm512_set_epi16(47, 15, 46, 14, 45, 13, 44, 12, 43, 11, 42, 10, 41, 9, 40, 8, 39, 7, 38, 6,
                         37, 5, 36, 4, 35, 3, 34, 2, 33, 1, 32, 0);
    const __m512i right = _mm512_or_si512(left, _mm512_set1_epi16(16));
    const B* from = b + (step * n + column_block) * side;
    B* to = packed_b + (column_block * steps() + step) * block;
    for (Index pair = 0; pair < 16; ++pair, from += 2 * n, to += side) {
      const __m512i even = _mm512_loadu_si512(from), odd = _mm512_loadu_si512(from + n);
      _mm512_store_si512(to, _mm512_permutex2var_epi16(even, left, odd));
      _mm512_store_si512(to + tile, _mm512_permutex2var_epi16(even, right, odd));
    }
  }

  void multiply(Index row_block, Index first_block, Index count) const {
    for (Index done = 0; done < count; ++done) multiply_block(row_block, first_block + done);
  }

  void multiply_block(Index row_block, Index column_block) const {
    const A* next_a = packed_a + row_block * steps() * block;
    const B* next_b = packed_b + column_block * steps() * block;
    const float* offsets = bias + column_block * side;
    order_memory();
    _tile_loadd(0, offsets, 0);
    _tile_loadd(1, offsets + 16, 0);
    _tile_loadd(2, offsets, 0);
    _tile_loadd(3, offsets + 16, 0);
    for (Index step = steps(); step > 0; --step, next_a += block, next_b += block) {
      _tile_loadd(4, next_a, 64);
      _tile_loadd(5, next_a + tile, 64);
      _tile_loadd(6, next_b, 64);
      _tile_loadd(7, next_b + tile, 64);
      _tile_dpbf16ps(0, 4, 6);
      _tile_dpbf16ps(1, 4, 7);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
    }
    alignas(64) float sums[side][side];
    _tile_stored(0, &sums[0][0], sizeof sums[0]);
    _tile_stored(1, &sums[0][16], sizeof sums[0]);
    _tile_stored(2, &sums[16][0], sizeof sums[0]);
    _tile_stored(3, &sums[16][16], sizeof sums[0]);
    order_memory();
    float* to = c + (row_block * n + column_block) * side;
    for (Index i = 0; i < side; ++i) {
      for (Index j = 0; j < side; ++j) to[i * n + j] = sums[i][j] < 0 ? 0 : sums[i][j];
    }
  }
};

}  // namespace

BENCH_EXPORT bool on_hardware() { return matloom::detail::tiles_use_amx(); }

BENCH_EXPORT void with_tiles(const LayerJob* job) { run_on_cpu(job->as<Tiled>()); }

BENCH_EXPORT void direct(const LayerJob* job) {
  static const matloom::detail::AmxConfig full_size;
  asm volatile("ldtilecfg %0" : : "m"(full_size));
  run_on_cpu(Direct{job->as<Tiled>()});
}

}  // namespace bench
