// A slab is 128 bytes of K for each line of a tile: its rows of A, or its columns of B. This is its
// layout in shared memory, and the way there.
//
// A slab is a series of squares, whose rows are 128 bytes as they lie in global memory: along K, or
// across the lines. That choice is made at run time, at the price of an XOR for each address.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "gpu/routes/mma/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class T>
struct Square {
  static constexpr int side = slab_bytes / sizeof(T);
  static constexpr int bytes = side * slab_bytes;

  /// The 16-byte chunks of a row are permuted by the row's low bits in reverse order. That spreads
  /// a fragment of any type over all banks, whichever way the rows run.
  static MATLOOM_DEVICE unsigned at(unsigned row, unsigned col) {
    const unsigned chunk = (row & 1) << 2 | (row & 2) | (row & 4) >> 2;
    return row * slab_bytes + (col * unsigned{sizeof(T)} ^ chunk * chunk_bytes);
  }

  /// An element's offset in its slab. The offset of `x ^ y` is that of `x` XOR that of `y`.
  static MATLOOM_DEVICE unsigned place(bool across, unsigned line, unsigned k) {
    return line / side * bytes + (across ? at(k, line % side) : at(line % side, k));
  }
};

/// One thread's part in copying an operand's slabs, `Unit` bytes at a time. What lies outside the
/// matrix becomes zero. Only if `Ragged` may an edge of the matrix fall within a unit.
template <class T, int Lines, int Threads, int Unit, bool Ragged>
class SlabCopier {
  static constexpr int side = Square<T>::side;
  static constexpr int units_in_row = slab_bytes / Unit;
  static constexpr int rows_at_once = Threads / units_in_row;
  static constexpr int size = sizeof(T);
  static_assert((Lines % side == 0 || size == 1) && Lines % rows_at_once == 0);

 public:
  MATLOOM_DEVICE SlabCopier(const T* tile, int lines, Index line_stride, Index k_stride,
                            bool across)
      : across_(across),
        row_bytes_((across ? k_stride : line_stride) * size),
        square_bytes_(line_stride * side * size),
        slab_bytes_(k_stride * side * size) {
    const unsigned row = thread_id() / units_in_row;
    const unsigned col = thread_id() % units_in_row * (Unit / size);
    const int line = static_cast<int>(row / side * side + (across ? col : row % side));
    k_ = static_cast<int>(across ? row % side : col);
    lines_left_ = lines - line;
    copied_rows_ = across ? (lines_left_ + side - 1) & -side : lines_left_;
    to_ = Square<T>::at(row, col);
    from_ = reinterpret_cast<const char*>(tile + line * line_stride + k_ * k_stride);
  }

  /// Starts to copy the next slab, which has `steps` of K, to the shared address `slab`.
  MATLOOM_DEVICE void copy(unsigned slab, int steps) {
    const int steps_left = steps - k_;
    const int rows_in_k = across_ || steps_left <= 0 ? steps_left : side;
#pragma unroll
    for (int first = 0; first < Lines; first += rows_at_once) {
      const int square = first / side;
      const int row = first % side;
      const unsigned to = slab + (to_ ^ Square<T>::at(first % 8, 0)) + first / 8 * 8 * slab_bytes;
      const char* const from = from_ + square * square_bytes_ + row * row_bytes_;
      const bool reads = first < copied_rows_ && row < rows_in_k;
      if constexpr (Ragged) {
        const int cols = across_ ? lines_left_ - square * side : steps_left;
        copy_or_zero<Unit>(to, from, reads ? min(cols * size, Unit) : 0);
      } else {
        copy_whole_or_zero<Unit>(to, from, reads);
      }
    }
    from_ += slab_bytes_;
  }

 private:
  bool across_;
  Index row_bytes_;
  Index square_bytes_;
  Index slab_bytes_;
  const char* from_;
  unsigned to_;
  int k_;
  int lines_left_;
  int copied_rows_;  ///< of the slab, from this thread's first, that hold lines of the matrix
};

}  // namespace matloom::gpu::MATLOOM_TARGET
