// Moves a step of one operand to shared memory, and from there to the tensor cores. The layout is
// known at run time only, which costs little beside the time that memory takes.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/routes/skinny/plan.hpp"
#include "platforms/cuda/ptx/mma.cuh"
#include "platforms/cuda/ptx/mma_copy.cuh"

namespace matloom::cuda {

template <class T>
inline constexpr int slice_of = sizeof(T) == 2 ? half_slice : double_slice;

/// Where a byte of a panel is kept.
__device__ __forceinline__ int swizzle(const SkinnyPanel& panel, int offset) {
  return offset ^ (offset >> panel.swizzle_shift & panel.swizzle_mask);
}

/// Like `copy_or_zero`. That fetches the whole unit even for a part of it, so one that passes the
/// `end` of the operand is copied in halves.
template <int Unit>
__device__ __forceinline__ void copy_within(unsigned to, const char* from, int valid,
                                            const char* end) {
  if (valid == 0 || from + Unit <= end) return copy_or_zero<Unit>(to, from, valid);
  auto* const halves = static_cast<std::uint16_t*>(__cvta_shared_to_generic(to));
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
  __device__ PanelWriter(const SkinnyPanel& panel, const void* operand, const T* first)
      : panel_(panel),
        end_(static_cast<const char*>(operand) + panel.span),
        from_(reinterpret_cast<const char*>(first) + row() * panel.row_stride +
              unit() * panel.unit_stride),
        to_(row() * panel.pitch + unit() * panel.unit) {}

  /// Sets the size of the steps that follow. Zeros fill K up to a whole slice.
  __device__ void resize(char* stage, int lines, int k) {
    const int filled = (k + slice_of<T> - 1) & -slice_of<T>;
    const int start = unit() * panel_.unit;
    const int rows = panel_.across ? k : lines;
    valid_ = max(min((panel_.across ? lines : k) * bytes - start, panel_.unit), 0);
    copies_ = (rows - row() + (1 << panel_.rows_log) - 1) >> panel_.rows_log;
    if (start >= (panel_.across ? lines : filled) * bytes) copies_ = 0;
    if (!panel_.across) return;
#pragma unroll 1
    for (int at = k * panel_.pitch + static_cast<int>(threadIdx.x) * chunk_bytes;
         at < filled * panel_.pitch; at += stream_producers * chunk_bytes) {
      *reinterpret_cast<uint4*>(stage + panel_.start + at) = {};
    }
  }

  /// Starts to copy the next step.
  __device__ void copy(char* stage) {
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
  [[nodiscard]] __device__ int row() const {
    return static_cast<int>(threadIdx.x) >> panel_.lanes_log;
  }
  [[nodiscard]] __device__ int unit() const {
    return static_cast<int>(threadIdx.x) & ((1 << panel_.lanes_log) - 1);
  }

  template <int Unit>
  __device__ void copy_units(char* stage) const {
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

/// A thread's part in reading 16 lines by a slice of K as `mma` wants its A. The lines past the
/// last repeat others or hold anything, which reaches only sums that are never stored.
template <class T>
class PanelReader {
  static constexpr int bytes = sizeof(T);

 public:
  using Word = std::conditional_t<bytes == 2, std::uint32_t, double>;

  /// `lines` is how many the panel holds.
  __device__ PanelReader(const SkinnyPanel& panel, int first_line, int lines)
      : across_(panel.across),
        line_step_(panel.across ? bytes : panel.pitch),
        k_step_(panel.across ? panel.pitch : bytes) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const auto at = [&](int line, int k) {
      return swizzle(panel, line * line_step_ + k * k_step_);
    };
    if constexpr (bytes == 2) {
      const int line = min(first_line + (lane & 8) + (across_ ? 0 : lane % 8), lines - 1);
      offsets_[0] = across_ ? at(line & -8, lane / 16 * 8 + lane % 8) : at(line, lane / 16 * 8);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        offsets_[i] = at(min(first_line + i % 2 * 8 + lane / 4, lines - 1), i / 2 * 4 + lane % 4);
      }
    }
  }

  /// Reads `line` lines further down, where no bit of that is set in the first line. Without
  /// `both_halves`, only the first 8 lines.
  __device__ void read(const char* panel, int line, int k, bool both_halves,
                       Word (&words)[4]) const {
    // The swizzle depends on neither, so they add to an offset without a carry.
    const int shift = line * line_step_ + k * k_step_;
    if constexpr (bytes == 2) {
      load_matrices(words, shared_address(panel) + (offsets_[0] ^ shift), across_);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i % 2 == 1 && !both_halves) continue;
        words[i] = *reinterpret_cast<const T*>(panel + (offsets_[i] ^ shift));
      }
    }
  }

 private:
  bool across_;
  int line_step_;
  int k_step_;
  int offsets_[bytes == 2 ? 1 : 4];
};

}  // namespace matloom::cuda
