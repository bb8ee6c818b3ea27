// From a tile of finished elements in shared memory to a C whose rows have any alignment. Eight
// neighbouring threads take a row. They move its aligned chunks whole, and what lies ahead of those
// and behind them element by element.
#pragma once

#include "gpu/device/engine.hpp"
#include "gpu/device/skew.hpp"
#include "gpu/routes/mma/output.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A thread's part in that. Its rows are a multiple of 8 apart, so they all have the same skew.
template <class Out, int Cols, int Threads>
class RowMover {
  static constexpr int size = sizeof(Out);
  static constexpr int team = 8;
  static constexpr int rows_at_once = Threads / team;
  static constexpr int team_bytes = team * chunk_bytes;
  static constexpr int turns = (Cols * size + team_bytes - 1) / team_bytes;
  using Bits = std::conditional_t<size == 2, std::uint16_t, std::uint32_t>;

 public:
  static constexpr int pitch = staged_pitch(Cols, size) * size;

  MATLOOM_DEVICE RowMover(char* staged, void* c, Index row_stride, const TileOfC& tile) {
    const int member = static_cast<int>(thread_id() % team);
    const int row = spread_row(thread_id() / team, row_stride * size);
    rows_left_ = tile.rows - row;
    step_ = rows_at_once * size * row_stride;
    staged_ = staged + row * pitch;
    c_ = static_cast<char*>(c) + (tile.item + (tile.top + row) * row_stride + tile.left) * size;
    bytes_ = tile.cols * size;
    head_ = min(-skew_of(c_) & (chunk_bytes - 1), bytes_);
    chunk_ = member * chunk_bytes;
    element_ = member * size;
    tail_element_ = head_ + ((bytes_ - head_) & -chunk_bytes) + element_;
  }

  /// `aligned` says that no row is skewed.
  MATLOOM_DEVICE void write(bool aligned) const {
    for_each_row([&](char* staged, char* c) {
      ChunkWords chunks[turns];
      if (aligned) {
        MATLOOM_UNROLL_ENGINE
        for (int i = 0; i < turns; ++i) {
          chunks[i] = *reinterpret_cast<const ChunkWords*>(staged + within(i));
        }
      } else {
        MATLOOM_UNROLL_ENGINE
        for (int i = 0; i < turns; ++i) chunks[i] = read_skewed<size>(staged + within(i), head_);
      }
      move_ends(c, staged);
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < turns; ++i) {
        if (has(i)) *reinterpret_cast<ChunkWords*>(c + start(i)) = chunks[i];
      }
    });
  }

  /// The other way, for a C that is added to.
  MATLOOM_DEVICE void read() const {
    for_each_row([&](char* staged, char* c) {
      Pack<Bits, chunk_bytes / size> chunks[turns] = {};
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < turns; ++i) {
        if (has(i)) chunks[i] = *reinterpret_cast<Pack<Bits, chunk_bytes / size>*>(c + start(i));
      }
      move_ends(staged, c);
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < turns; ++i) {
        if (has(i)) unpack(chunks[i], reinterpret_cast<Bits*>(staged + start(i)));
      }
    });
  }

 private:
  template <class Visit>
  MATLOOM_DEVICE void for_each_row(Visit visit) const {
    char* c = c_;
#pragma unroll 1
    for (int row = 0; row < rows_left_; row += rows_at_once, c += step_) {
      visit(staged_ + row * pitch, c);
    }
  }

  /// Where the thread's chunk of that turn starts in the row, and whether the row has all of it.
  [[nodiscard]] MATLOOM_DEVICE int start(int turn) const { return head_ + within(turn); }
  [[nodiscard]] MATLOOM_DEVICE bool has(int turn) const {
    return head_ + chunk_ + turn * team_bytes + chunk_bytes <= bytes_;
  }
  /// The same without the head. It stays inside a tile that is narrower than a team.
  [[nodiscard]] MATLOOM_DEVICE int within(int turn) const {
    return (chunk_ & (Cols * size - 1)) + turn * team_bytes;
  }

  MATLOOM_DEVICE void move_ends(char* to, const char* from) const {
    const bool in_head = element_ < head_;
    const bool in_tail = tail_element_ < bytes_;
    const Bits first = in_head ? *reinterpret_cast<const Bits*>(from + element_) : 0;
    const Bits last = in_tail ? *reinterpret_cast<const Bits*>(from + tail_element_) : 0;
    if (in_head) *reinterpret_cast<Bits*>(to + element_) = first;
    if (in_tail) *reinterpret_cast<Bits*>(to + tail_element_) = last;
  }

  char* staged_;
  char* c_;
  Index step_;
  int rows_left_;
  // These count bytes in a row.
  int bytes_;
  int head_;  ///< ahead of the first aligned chunk
  int chunk_;
  int element_;
  int tail_element_;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
