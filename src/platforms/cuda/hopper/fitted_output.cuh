// A fitted kernel's results leave in pieces of 16 by 32, through a small slot of shared memory for
// each warp, where they are transposed if the operands were exchanged. The warp stores them itself,
// because TMA could not stop at a tile's edge.
#pragma once

#include "platforms/cuda/hopper/slots.cuh"

namespace matloom::gpu::cuda {

class FittedOutput {
 public:
  static constexpr int warp_bytes = fitted_slot_bytes;

  /// `slots` are the whole block's.
  __device__ FittedOutput(const HopperLaunch& launch, std::byte* slots, int warp)
      : args_(launch.args), slot_(slots + warp * warp_bytes), warp_(warp) {}

  [[nodiscard]] __device__ int warp() const { return warp_; }

  /// `pairs` are the sums of the 16 rows from `top` on, rounded to halves. Nothing is stored
  /// from the row and the column `end` on.
  template <int Pairs>
  __device__ __forceinline__ void store(const Tile& tile, int top, Cell end, void* c,
                                        const std::uint32_t (&pairs)[Pairs]) const {
    constexpr int cols = 4 * Pairs;
    const bool exchanged = args_.tile.exchanged;
    const Strides strides = args_.problem.c.strides;
    const int height = min(static_cast<int>(end.row) - top, slot_rows);
    const int width = min(static_cast<int>(end.col) - tile.left, cols);
    Piece to{
        static_cast<std::uint16_t*>(c) + tile.c_plane + top * strides.row + tile.left * strides.col,
        exchanged ? strides.col : strides.row, exchanged ? width : height,
        exchanged ? height : width, exchanged ? 1 : 2};
    const int lane = warp_lane();
    const int chunk =
        exchanged ? 2 * (lane / 16 * 8 + lane % 8) + lane / 8 % 2 : 4 * (lane % 16) + lane / 16;
    const auto fill = [&](int piece) {
#pragma unroll
      for (int j = 0; j < 2 && piece * piece_cols + j * fitted_step < cols; ++j) {
        const int at = piece * piece_cols / 4 + 4 * j;
        const std::uint32_t four[] = {pairs[at], pairs[at + 1], pairs[at + 2], pairs[at + 3]};
        const SharedAddress row = shared_address(place(chunk + j * (exchanged ? 32 : 2), to));
        exchanged ? store_transposes(row, four) : store_matrices(row, four);
      }
      __syncwarp();
    };
    const auto advance = [&] {
      to.rows -= exchanged ? piece_cols : 0;
      to.cols -= exchanged ? 0 : piece_cols;
      to.first += piece_cols * strides.col;
    };
    constexpr int pieces = (cols + piece_cols - 1) / piece_cols;
    if (args_.stores_plainly) {
      // Shared memory answers slowly while another group multiplies, so the warp waits only once.
      uint4 chunks[pieces][2];
#pragma unroll
      for (int i = 0; i < pieces; ++i) {
        fill(i);
        chunks[i][0] = *reinterpret_cast<const uint4*>(place(lane, to));
        chunks[i][1] = *reinterpret_cast<const uint4*>(place(lane + 32, to));
        __syncwarp();
      }
#pragma unroll
      for (int i = 0; i < pieces; ++i, advance()) store_chunks(to, chunks[i]);
      return;
    }
#pragma unroll
    for (int i = 0; i < pieces; ++i, advance()) {
      if (i > 0 && i * piece_cols >= width) break;
      fill(i);
      store_elements(to);
      __syncwarp();
    }
  }

 private:
  static constexpr int piece_cols = warp_bytes / slot_rows / 2;

  /// A piece as it lies in C, and how far the warp's part of the tile goes on from its corner.
  struct Piece {
    std::uint16_t* first;
    Index pitch;
    int rows;
    int cols;
    int chunks_log;  ///< of a row of the piece
  };

  /// Chunks are counted row by row, and swapped within their row to avoid conflicts of banks.
  [[nodiscard]] __device__ std::byte* place(int chunk, const Piece& piece) const {
    return slot_ + (chunk ^ (chunk >> 3 & (1 << piece.chunks_log) - 1)) * chunk_bytes;
  }

  static __device__ __forceinline__ void store_chunks(const Piece& to, const uint4 (&chunks)[2]) {
    const int lane = warp_lane();
    const int row = lane >> to.chunks_log;
    const int col = (lane - (row << to.chunks_log)) * 8;
    const int step = 32 >> to.chunks_log;
    std::uint16_t* const at = to.first + row * to.pitch + col;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      store_if(col < to.cols && row + i * step < to.rows,
               reinterpret_cast<uint4*>(at + i * step * to.pitch), chunks[i]);
    }
  }

  /// For rows of any alignment.
  __device__ __forceinline__ void store_elements(const Piece& to) const {
    constexpr int together = 4;
    const int lane = warp_lane();
    const int col = lane & (8 << to.chunks_log) - 1;
    const int step = 4 >> to.chunks_log;
    int row = lane / 8 >> to.chunks_log;
    std::uint16_t* at = to.first + row * to.pitch + col;
#pragma unroll 1
    for (int chunk = lane / 8; chunk < warp_bytes / chunk_bytes; chunk += 4 * together) {
      std::uint16_t values[together];
#pragma unroll
      for (int i = 0; i < together; ++i)
        values[i] = reinterpret_cast<const std::uint16_t*>(place(chunk + 4 * i, to))[lane % 8];
#pragma unroll
      for (int i = 0; i < together; ++i, row += step, at += step * to.pitch)
        store_if(row < to.rows && col < to.cols, at, values[i]);
    }
  }

  const HopperArguments& args_;
  std::byte* slot_;
  int warp_;
};

}  // namespace matloom::gpu::cuda
