// From a tile of sums in shared memory to C. Neighbouring threads take neighbours in a row.
#pragma once

#include "gpu/device/store.hpp"
#include "gpu/routes/mma/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// The part of C that a block computes.
struct TileOfC {
  Index item;  ///< where its matrix starts
  Index top;
  Index left;
  int rows;
  int cols;
};

/// Whether all of a tile goes to a C that has a fast way.
template <int Rows, int Cols>
MATLOOM_INLINE bool is_plain(const MmaArguments& args, const TileOfC& tile) {
  const bool off_diagonal = tile.left >= tile.top + Rows || tile.top >= tile.left + Cols;
  return args.c.type != MmaOutput::Type::other && (args.problem.c.side == 0 || off_diagonal);
}

template <class T, int Rows, int Cols, int Threads>
struct alignas(chunk_bytes) SumTile {
  static constexpr int pitch = staged_pitch(Cols, sizeof(T));
  T at[Rows][pitch];

  /// It has a fast way for a C that has the type of the sums.
  MATLOOM_DEVICE void store(const MmaArguments& args, void* c, const ProblemStore<T>& store,
                            const TileOfC& tile) const {
    if (is_plain<Rows, Cols>(args, tile)) {
      constexpr int width = chunk_bytes / sizeof(T);
      const auto [row, col] = args.problem.c.strides;
      T* const corner = static_cast<T*>(c) + tile.item + tile.top * row + tile.left * col;
      if (width > 1 && args.c.in_runs) return store_plain<width>(corner, {row, 1}, store, tile);
      return store_plain<1>(corner, {row, col}, store, tile);
    }
    store_each(store, tile);
  }

  /// For any C.
  MATLOOM_DEVICE void store_each(const ProblemStore<T>& store, const TileOfC& tile) const {
    const int col = static_cast<int>(thread_id() % Cols);
    if (col >= tile.cols) return;
#pragma unroll 1
    for (int row = static_cast<int>(thread_id() / Cols); row < tile.rows; row += Threads / Cols) {
      store.put(tile.item, {tile.top + row, tile.left + col}, at[row][col]);
    }
  }

 private:
  template <int Width>
  MATLOOM_DEVICE void store_plain(T* c, Strides strides, const Store<T>& store,
                                  const TileOfC& tile) const {
    using Outs = Pack<T, Width>;
    constexpr int rows_at_once = Threads / (Cols / Width);
    // The loads of C that a thread has in flight.
    constexpr int depth = Rows / rows_at_once < 4 ? Rows / rows_at_once : 4;
    const int col = static_cast<int>(thread_id() % (Cols / Width) * Width);
    int row = static_cast<int>(thread_id() / (Cols / Width));
    if (col >= tile.cols) return;
    c += row * strides.row + col * strides.col;
    const Index step = rows_at_once * strides.row;
#pragma unroll 1
    for (; row < tile.rows; row += depth * rows_at_once, c += depth * step) {
      const auto is_inside = [&](int i) { return row + i * rows_at_once < tile.rows; };
      T values[depth * Width];
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        unpack(*reinterpret_cast<const Pack<T, Width>*>(&at[row + i * rows_at_once][col]),
               values + i * Width);
      }
      store.template apply<T>(
          values,
          [&](int i) {
            return Cell{tile.top + row + i / Width * rows_at_once, tile.left + col + i % Width};
          },
          [&](auto& old, int) {
#pragma unroll
            for (int i = 0; i < depth; ++i) {
              unpack(*reinterpret_cast<const Outs*>(is_inside(i) ? c + i * step : c),
                     old + i * Width);
            }
          });
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        const Outs outs = store.template round<T, Width>(values + i * Width);
        if (is_inside(i)) *reinterpret_cast<Outs*>(c + i * step) = outs;
      }
    }
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
