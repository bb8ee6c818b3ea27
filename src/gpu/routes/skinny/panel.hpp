// Moves a step of one operand to shared memory, and from there to the matrix engine. The layout is
// known at run time only, which costs little beside the time that memory takes.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/device/engine.hpp"
#include "gpu/routes/skinny/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// f32 is multiplied and summed as f64.
template <class T>
using StreamEngine = Engine<std::conditional_t<sizeof(T) == 2, T, double>>;

template <class T>
inline constexpr int engine_depth = StreamEngine<T>::depth;
static_assert(engine_depth<f16> == half_depth && engine_depth<double> == double_depth);

/// Where a byte of a panel is kept.
MATLOOM_INLINE int swizzle(const SkinnyPanel& panel, int offset) {
  return offset ^ (offset >> panel.swizzle_shift & panel.swizzle_mask);
}

/// Like `copy_or_zero`, but it never reads past the `end` of the operand. That function may fetch a
/// whole unit even for a part of it, so a unit that passes the end is copied 16 bits at a time.
template <int Unit>
MATLOOM_INLINE void copy_within(unsigned to, const char* from, int valid, const char* end) {
  if (valid == 0 || from + Unit <= end) return copy_or_zero<Unit>(to, from, valid);
  auto* const halves = static_cast<std::uint16_t*>(shared_pointer(to));
#pragma unroll 1
  for (int i = 0; i < Unit / 2; ++i) {
    halves[i] = 2 * i < valid ? reinterpret_cast<const std::uint16_t*>(from)[i] : 0;
  }
}

/// A thread's part in copying a panel: the same unit of several rows, step after step.
template <class T>
class PanelWriter {
  static constexpr int bytes = sizeof(T);

 public:
  MATLOOM_DEVICE PanelWriter(const SkinnyPanel& panel, const void* operand, const T* first)
      : panel_(panel),
        end_(static_cast<const char*>(operand) + panel.span),
        from_(reinterpret_cast<const char*>(first) + row() * panel.row_stride +
              unit() * panel.unit_stride),
        to_(row() * panel.pitch + unit() * panel.unit) {}

  /// Sets the size of the steps that follow. Zeros fill K up to a whole fragment.
  MATLOOM_DEVICE void resize(char* stage, int lines, int k) {
    const int filled = (k + engine_depth<T> - 1) & -engine_depth<T>;
    const int start = unit() * panel_.unit;
    const int rows = panel_.across ? k : lines;
    valid_ = max(min((panel_.across ? lines : k) * bytes - start, panel_.unit), 0);
    copies_ = (rows - row() + (1 << panel_.rows_log) - 1) >> panel_.rows_log;
    if (start >= (panel_.across ? lines : filled) * bytes) copies_ = 0;
    if (!panel_.across) return;
#pragma unroll 1
    for (int at = k * panel_.pitch + static_cast<int>(thread_id()) * chunk_bytes;
         at < filled * panel_.pitch; at += stream_producers * chunk_bytes) {
      *reinterpret_cast<Chunk*>(stage + panel_.start + at) = {};
    }
  }

  /// Starts to copy the next step.
  MATLOOM_DEVICE void copy(char* stage) {
    stage += panel_.start;
    if (panel_.unit == 16) {
      copy_units<16>(stage);
    } else if (bytes == 8 || panel_.unit == 8) {
      copy_units<8>(stage);
    } else {
      copy_units<4>(stage);
    }
    from_ += panel_.step_stride;
  }

 private:
  [[nodiscard]] MATLOOM_DEVICE int row() const {
    return static_cast<int>(thread_id()) >> panel_.lanes_log;
  }
  [[nodiscard]] MATLOOM_DEVICE int unit() const {
    return static_cast<int>(thread_id()) & ((1 << panel_.lanes_log) - 1);
  }

  template <int Unit>
  MATLOOM_DEVICE void copy_units(char* stage) const {
    const unsigned base = shared_address(stage);
    int to = to_;
    const char* from = from_;
    const auto advance = [&] {
      to += panel_.pitch << panel_.rows_log;
      from += panel_.rows_stride;
    };
    int left = copies_;
#pragma unroll 1
    for (; left >= 4 && valid_ == Unit; left -= 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i, advance()) {
        copy_or_zero<Unit>(base + swizzle(panel_, to), from, Unit);
      }
    }
#pragma unroll 1
    for (; left > 0; --left, advance()) {
      copy_within<Unit>(base + swizzle(panel_, to), from, valid_, end_);
    }
  }

  const SkinnyPanel& panel_;
  const char* end_;
  const char* from_;
  int to_;
  int copies_ = 0;
  int valid_ = 0;  ///< bytes of each
};

/// A thread's part in reading a fragment: 16 lines by the engine's depth of K. The lines past the
/// last repeat others or hold anything, which reaches only sums that are never stored. In a
/// `Skewed` panel the rows are neither aligned nor swizzled, and `read` is given the address of its
/// first element.
template <class T, bool IsA, bool Skewed>
class PanelReader {
 public:
  using Loads = std::conditional_t<Skewed, ElementLoads<StreamEngine<T>, T, IsA>,
                                   FragmentLoads<StreamEngine<T>, T, IsA>>;

  /// `lines` is how many the panel holds.
  MATLOOM_DEVICE PanelReader(const SkinnyPanel& panel, int first_line, int lines)
      : across_(panel.across),
        line_step_(panel.across ? int{sizeof(T)} : panel.pitch),
        k_step_(panel.across ? panel.pitch : int{sizeof(T)}) {
    const Spot lane = Loads::lane_spot(across_);
#pragma unroll
    for (int i = 0; i < Loads::accesses; ++i) {
      const Spot spot = Loads::spot(i);
      int line = min(first_line + static_cast<int>(lane.line + spot.line), lines - 1);
      if (across_) line &= -Loads::lines_across;
      const int offset = line * line_step_ + static_cast<int>(lane.k) * k_step_;
      offsets_[i] = Skewed ? offset : swizzle(panel, offset + static_cast<int>(spot.k) * k_step_);
    }
  }

  /// Reads the fragment `line` lines below the first line. The two numbers must have no bit in
  /// common. Without `both_halves`, only the first 8 lines.
  MATLOOM_DEVICE void read(const char* panel, int line, int k, bool both_halves,
                           typename Loads::Fragment& fragment) const {
    const int shift = line * line_step_ + k * k_step_;
    const auto address = [&](int i) {
      if constexpr (Skewed)
        return panel + offsets_[i] + shift + static_cast<int>(Loads::spot(i).k) * k_step_;
      // The swizzle depends on neither the line nor K of a whole fragment, so XOR adds them.
      return panel + (offsets_[i] ^ shift);
    };
    Loads::load(fragment, across_, address, both_halves);
  }

 private:
  bool across_;
  int line_step_;
  int k_step_;
  int offsets_[Loads::accesses];
};

}  // namespace matloom::gpu::MATLOOM_TARGET
