// A slab of f16 or bf16 in shared memory, and the way there from rows of any alignment.
//
// A slab is one or two panels of up to 64 lines. A panel's rows run as they do in global memory:
// along K, or across the lines. Each has room for one chunk more than its elements, which spreads a
// fragment over all banks, and which holds the end of a skewed row. The lanes that have copied such
// a row shift it into place once it has arrived. Rows that are whole words skip that step, because
// shorter copies can put them in place at once.
#pragma once

#include "gpu/device/engine.hpp"
#include "gpu/device/skew.hpp"
#include "gpu/routes/mma/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <int Lines>
struct HalfSlab {
  static constexpr int panel_lines = Lines < half_side ? Lines : half_side;
  static constexpr int panels = Lines / panel_lines;
  static constexpr int panel_bytes = half_slab_bytes(panel_lines);

  static MATLOOM_INLINE int row_bytes(bool across) { return across ? 2 * panel_lines : slab_bytes; }
  static MATLOOM_INLINE int pitch(bool across) { return row_bytes(across) + chunk_bytes; }

  /// An element's offset in its panel.
  static MATLOOM_INLINE unsigned place(bool across, unsigned line, unsigned k) {
    return across ? k * pitch(true) + 2 * line : line * pitch(false) + 2 * k;
  }
};

/// A or B, as a block sees it.
struct HalfTile {
  const char* data;
  Index corner;  ///< in bytes
  int lines;
  const MmaInput& form;
  const HalfInput& steps;
};

/// One thread's part in copying an operand's slabs: in each round, the same chunk of another row.
/// Its rows are a multiple of 8 apart, so they all have the same skew. Steps beyond K become zero.
/// Lines beyond the edge may hold anything, since their sums are not stored.
template <int Lines, int Threads>
class HalfCopier {
  using Slab = HalfSlab<Lines>;
  static constexpr int rounds = half_rounds(Lines, Threads);
  static_assert(rounds >= 1 && rounds * chunk_bytes <= 2 * Slab::panel_lines && Threads % 64 == 0);

 public:
  MATLOOM_DEVICE explicit HalfCopier(const HalfTile& x) : x_(x) {
    const unsigned place = thread_id() * x.form.unit;
    const unsigned team = x.form.across ? place / (2 * Slab::panel_lines) : place / slab_bytes;
    const auto in_row = static_cast<int>(place & (Slab::row_bytes(x.form.across) - 1));
    chunk_ = in_row / chunk_bytes;
    row_ = opaque(in_chunks() ? spread_row(team, x.steps.row_step) : static_cast<int>(team));
    const char* const start = x.data + x.corner + static_cast<unsigned>(row_) * x.steps.row_step;
    col_ = opaque(in_row - (in_chunks() ? skew_of(start) : 0));
    from_ = start + col_;
    keep(from_);
    to_ = opaque(row_ * Slab::pitch(x.form.across) + in_row);
  }

  /// Starts to copy the next slab to the shared address `slab`. `steps` of K are left.
  MATLOOM_DEVICE void copy(unsigned slab, int steps) {
    if (in_chunks()) {
      copy_chunks(slab, steps);
    } else if (x_.form.unit == 8) {
      copy_words<8>(slab, steps);
    } else {
      copy_words<4>(slab, steps);
    }
    from_ += x_.steps.slab_step;
    keep(from_);
  }

  /// Shifts the rows of a slab for which the thread has waited, and clears what their last chunks
  /// hold beyond K. Every lane must call it.
  MATLOOM_DEVICE void straighten(unsigned slab, int steps) const {
    const bool is_ragged = !x_.form.across && steps < half_side;
    if (!x_.form.skewed && !(is_ragged && steps % 8 != 0 && in_chunks())) return;
    const int step = rows_at_once() * Slab::pitch(x_.form.across);
    sync_lanes();
    MATLOOM_UNROLL_ENGINE
    for (int panel = 0; panel < Slab::panels; ++panel) {
      if (!has(panel)) break;
      auto* const first =
          static_cast<char*>(shared_pointer(slab + to_ + panel * Slab::panel_bytes));
      ChunkWords chunks[rounds];
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < rounds; ++i) chunks[i] = read_skewed<2>(first + i * step, skew());
      if (is_ragged) keep_first(steps - chunk_ * 8, chunks);
      sync_lanes();
      MATLOOM_UNROLL_ENGINE
      for (int i = 0; i < rounds; ++i) *reinterpret_cast<ChunkWords*>(first + i * step) = chunks[i];
    }
  }

 private:
  MATLOOM_DEVICE void copy_chunks(unsigned slab, int steps) const {
    const bool across = x_.form.across;
    const char* const tail = x_.data + x_.steps.tail;
    MATLOOM_UNROLL_ENGINE
    for (int panel = 0; panel < Slab::panels; ++panel) {
      if (!has(panel)) break;
      const int lines = x_.lines - panel * half_side;
      const int rows_left = (across ? steps : lines) - row_;
      const int bytes_left = 2 * (across ? lines : steps) - col_;
      // The chunk that lies `further` bytes beyond the thread's own in that round.
      const auto start = [&](unsigned round, int further) {
        const char* const from =
            from_ + panel * x_.steps.panel_step + round * x_.steps.round_step + further;
        const int row = static_cast<int>(round) * rows_at_once();
        copy_whole_or_zero<chunk_bytes>(
            slab + to_ + panel * Slab::panel_bytes + row * Slab::pitch(across) + further, from,
            (row < rows_left) & (further < bytes_left) & (from < tail));
      };
      MATLOOM_UNROLL_ENGINE
      for (int round = 0; round < rounds; ++round) start(round, 0);
      // The thread with a row's chunk `i` also copies the spare chunk of round `i`.
      if (chunk_ < rounds && skew() != 0)
        start(chunk_, Slab::row_bytes(across) - chunk_ * chunk_bytes);
    }
  }

  /// No copy crosses an edge of the matrix.
  template <int Unit>
  MATLOOM_DEVICE void copy_words(unsigned slab, int steps) const {
    constexpr int finer = chunk_bytes / Unit, together = rounds * finer < 4 ? rounds * finer : 4;
    const bool across = x_.form.across;
    const int row_step = rows_at_once() / finer;
#pragma unroll 1
    for (int panel = 0; panel < Slab::panels && has(panel); ++panel) {
      const int lines = x_.lines - panel * half_side;
      int rows_left = 2 * (across ? lines : steps) > col_ ? (across ? steps : lines) - row_ : 0;
      const int rows = across ? half_side : min(lines, +Slab::panel_lines);
      const char* from = from_ + panel * x_.steps.panel_step;
      unsigned to = slab + to_ + panel * Slab::panel_bytes;
#pragma unroll 1
      for (int row = 0; row < rows; row += together * row_step) {
        MATLOOM_UNROLL_ENGINE
        for (int i = 0; i < together; ++i) {
          copy_whole_or_zero<Unit>(to, from, rows_left > 0);
          to += row_step * Slab::pitch(across);
          from += x_.steps.round_step;
          rows_left -= row_step;
        }
      }
    }
  }

  [[nodiscard]] MATLOOM_DEVICE bool in_chunks() const { return x_.form.unit == chunk_bytes; }
  [[nodiscard]] MATLOOM_DEVICE int skew() const { return -col_ & (chunk_bytes - 1); }
  [[nodiscard]] MATLOOM_DEVICE int rows_at_once() const {
    return (x_.form.across ? half_side : Slab::panel_lines) / rounds;
  }
  [[nodiscard]] MATLOOM_DEVICE bool has(int panel) const {
    return panel == 0 || x_.lines > panel * half_side;
  }

  /// Clears all but the first `count` halves of each chunk.
  static MATLOOM_DEVICE void keep_first(int count, ChunkWords (&chunks)[rounds]) {
    MATLOOM_UNROLL_ENGINE
    for (int word = 0; word < chunk_bytes / 4; ++word) {
      const unsigned mask = count > 2 * word + 1 ? ~0U : count > 2 * word ? 0xffffU : 0;
      MATLOOM_UNROLL_ENGINE
      for (ChunkWords& chunk : chunks) chunk.at[word] &= mask;
    }
  }

  HalfTile x_;
  const char* from_;
  unsigned to_;
  int row_;
  int chunk_;
  int col_;  ///< the bytes from the start of the slab's row to the chunk in global memory
};

/// The tails of A and B (see `HalfInput`), which the copies leave zero. A thread loads one element
/// early, and puts it into its slab when that has arrived. A tail has up to 7 elements, so only the
/// last 7 rows of a tile can reach it, and only in the last 7 steps of K.
template <int Rows, int Cols>
class HalfTails {
  static constexpr int most = chunk_bytes / 2;

 public:
  static constexpr int threads = 2 * most * most;

  MATLOOM_DEVICE HalfTails(const HalfTile& a, const HalfTile& b, int k)
      : is_near_(a.corner >= a.steps.near_tail || b.corner >= b.steps.near_tail) {
    if (!is_near_) return;
    if (thread_id() < threads / 2) {
      load<Rows>(a, k, 0);
    } else if (thread_id() < threads) {
      load<Cols>(b, k, half_slab_bytes(Rows));
    }
  }

  /// For the straightened slabs at the shared address `stage`, with `steps` of K left.
  MATLOOM_DEVICE void put(unsigned stage, int steps) const {
    if (!is_near_ || steps >= half_side + most) return;
    sync_block();
    if (place_ >> 16 == steps) {
      *static_cast<std::uint16_t*>(shared_pointer(stage + (place_ & 0xffff))) =
          static_cast<std::uint16_t>(element_);
    }
  }

 private:
  template <int Lines>
  MATLOOM_DEVICE void load(const HalfTile& x, int k, int slab) {
    using Slab = HalfSlab<Lines>;
    const bool across = x.form.across;
    const int at = static_cast<int>(thread_id() % most * 2);
    const int row = (across ? k : x.lines) - 1 - static_cast<int>(thread_id() / most % most);
    const Index in_row = x.steps.tail + at - x.corner - row * x.steps.row_step;
    if (at >= x.steps.tail_bytes || row < 0 || in_row < 0 || in_row >= 2 * (across ? x.lines : k))
      return;
    element_ = *reinterpret_cast<const std::uint16_t*>(x.data + x.steps.tail + at);
    const unsigned line = across ? static_cast<unsigned>(in_row) / 2 : row;
    const unsigned step = across ? row : static_cast<unsigned>(in_row) / 2;
    place_ = static_cast<int>((k - step / half_side * half_side) << 16 |
                              (slab + line / half_side * Slab::panel_bytes +
                               Slab::place(across, line % half_side, step % half_side)));
  }

  bool is_near_;
  unsigned element_ = 0;
  int place_ = 0;  ///< the steps that are left at its slab, and in the low half its offset there
};

}  // namespace matloom::gpu::MATLOOM_TARGET
