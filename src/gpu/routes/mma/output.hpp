// From a tile of sums in shared memory to C. Neighbouring threads take neighbours in a row.
#pragma once

#include "gpu/device/store.hpp"
#include "gpu/routes/mma/plan.hpp"

namespace matloom::cuda {

/// The part of C that a block computes.
struct Patch {
  Index item;  ///< where its matrix starts
  Index top;
  Index left;
  int rows;
  int cols;
};

template <class T, int Rows, int Cols, int Threads>
struct alignas(chunk_bytes) SumTile {
  /// Padded so that the lanes of a fragment write to different banks.
  T at[Rows][Cols + (sizeof(T) < chunk_bytes ? 8 : 1)];

  /// It is quick if C holds sums, or inputs of type `Element`.
  template <class Element>
  __device__ void store(const MmaArguments& args, void* c, const Store<T>& store,
                        const Patch& patch) const {
    const Result& result = args.product.c;
    const bool off_diagonal = patch.left >= patch.top + Rows || patch.top >= patch.left + Cols;
    if (args.c.type != MmaOutput::Type::other && (result.side == 0 || off_diagonal)) {
      const auto plain = [&]<class Out>(Out* matrix) {
        constexpr int width = chunk_bytes / sizeof(T);
        const auto [row, col] = result.strides;
        Out* const corner = matrix + patch.item + patch.top * row + patch.left * col;
        if (width > 1 && args.c.in_runs) return store_plain<width>(corner, {row, 1}, store, patch);
        store_plain<1>(corner, {row, col}, store, patch);
      };
      if constexpr (sizeof(Element) == 2) {
        if (args.c.type == MmaOutput::Type::halves) return plain(static_cast<Element*>(c));
      }
      return plain(static_cast<T*>(c));
    }
    const int col = static_cast<int>(threadIdx.x % Cols);
    if (col >= patch.cols) return;
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x / Cols); row < patch.rows; row += Threads / Cols) {
      store.put(patch.item, patch.top + row, patch.left + col, at[row][col]);
    }
  }

 private:
  template <class X, int Width>
  struct alignas(Width * sizeof(X)) Run {
    X at[Width];
  };

  template <int Width, class Out>
  __device__ void store_plain(Out* c, Strides strides, const Scaling<T>& scaling,
                              const Patch& patch) const {
    using Sums = Run<T, Width>;
    using Outs = Run<Out, Width>;
    constexpr int rows_at_once = Threads / (Cols / Width);
    // The loads of C that a thread has in flight.
    constexpr int depth = Rows / rows_at_once < 4 ? Rows / rows_at_once : 4;
    const int col = static_cast<int>(threadIdx.x % (Cols / Width) * Width);
    int row = static_cast<int>(threadIdx.x / (Cols / Width));
    if (col >= patch.cols) return;
    c += row * strides.row + col * strides.col;
    const Index step = rows_at_once * strides.row;
#pragma unroll 1
    for (; row < patch.rows; row += depth * rows_at_once, c += depth * step) {
      Sums runs[depth];
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        runs[i] = *reinterpret_cast<const Sums*>(&at[row + i * rows_at_once][col]);
#pragma unroll
        for (T& x : runs[i].at) x = scaling.scale(x);
      }
      if (scaling.reads_c()) {
#pragma unroll
        for (int i = 0; i < depth; ++i) {
          const bool inside = row + i * rows_at_once < patch.rows;
          const Outs old = *reinterpret_cast<const Outs*>(inside ? c + i * step : c);
#pragma unroll
          for (int j = 0; j < Width; ++j) {
            runs[i].at[j] = scaling.add(static_cast<T>(old.at[j]), runs[i].at[j]);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        Outs outs;
#pragma unroll
        for (int j = 0; j < Width; ++j) {
          if constexpr (std::is_same_v<Out, T>) {
            outs.at[j] = runs[i].at[j];
          } else {
            outs.at[j] = narrow<Out>(runs[i].at[j]);
          }
        }
        if (row + i * rows_at_once < patch.rows) *reinterpret_cast<Outs*>(c + i * step) = outs;
      }
    }
  }
};

}  // namespace matloom::cuda
