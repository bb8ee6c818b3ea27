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

template <class T, int Rows, int Cols, int Threads>
struct alignas(chunk_bytes) SumTile {
  static constexpr int pitch = staged_pitch(Cols, sizeof(T));
  T at[Rows][pitch];

  /// It has a fast way for a C that has the type of the sums, or the inputs' type `Element`.
  template <class Element>
  MATLOOM_DEVICE void store(const MmaArguments& args, void* c, const ProblemStore<T>& store,
                            const TileOfC& tile) const {
    const Result& result = args.problem.c;
    const bool off_diagonal = tile.left >= tile.top + Rows || tile.top >= tile.left + Cols;
    if (args.c.type != MmaOutput::Type::other && (result.side == 0 || off_diagonal)) {
      const auto plain = [&]<class Out>(Out* matrix) {
        constexpr int width = chunk_bytes / sizeof(T);
        const auto [row, col] = result.strides;
        Out* const corner = matrix + tile.item + tile.top * row + tile.left * col;
        if (width > 1 && args.c.in_runs) return store_plain<width>(corner, {row, 1}, store, tile);
        store_plain<1>(corner, {row, col}, store, tile);
      };
      if constexpr (sizeof(Element) == 2) {
        if (args.c.type == MmaOutput::Type::halves) return plain(static_cast<Element*>(c));
      }
      return plain(static_cast<T*>(c));
    }
    const int col = static_cast<int>(thread_id() % Cols);
    if (col >= tile.cols) return;
#pragma unroll 1
    for (int row = static_cast<int>(thread_id() / Cols); row < tile.rows; row += Threads / Cols) {
      store.put(tile.item, {tile.top + row, tile.left + col}, at[row][col]);
    }
  }

 private:
  template <int Width, class Out>
  MATLOOM_DEVICE void store_plain(Out* c, Strides strides, const Store<T>& store,
                                  const TileOfC& tile) const {
    using Outs = Pack<Out, Width>;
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
      store.template apply<Out>(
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
        const Outs outs = store.template round<Out, Width>(values + i * Width);
        if (is_inside(i)) *reinterpret_cast<Outs*>(c + i * step) = outs;
      }
    }
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
