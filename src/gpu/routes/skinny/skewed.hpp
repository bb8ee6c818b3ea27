// Panels of halves whose rows start on any even address, which no asynchronous copy is narrow
// enough for. The aligned chunks that hold a row are copied instead, so the row lies as far past a
// multiple of 16 bytes in shared memory as it does in global memory. What the chunks hold ahead of
// the row is never used.
#pragma once

#include "gpu/device/skew.hpp"
#include "gpu/routes/skinny/panel.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Like `PanelWriter`.
class SkewedWriter {
 public:
  MATLOOM_DEVICE SkewedWriter(const SkinnyPanel& panel, const void* operand, const void* first)
      : panel_(panel),
        end_(static_cast<const char*>(operand) + panel.span),
        from_(static_cast<const char*>(first)) {}

  MATLOOM_DEVICE void resize(char* /*stage*/, int lines, int k) {
    const int filled = (k + half_depth - 1) & -half_depth;
    valid_rows_ = panel_.across ? k : lines;
    valid_bytes_ = 2 * (panel_.across ? lines : k);
    chunks_ = k == 0 ? 0 : (panel_.across ? filled : lines) * panel_.row_chunks.value;
  }

  MATLOOM_DEVICE void copy(char* stage) {
    const Index reach = max((valid_rows_ - 1) * panel_.row_stride, Index{0}) + valid_bytes_;
    from_ + reach + chunk_bytes <= end_ ? copy_chunks<false>(stage) : copy_chunks<true>(stage);
    from_ += panel_.step_stride;
  }

 private:
  template <bool NearEnd>
  MATLOOM_DEVICE void copy_chunks(char* stage) const {
    const unsigned base = shared_address(stage) + panel_.start;
    const int skew = skew_of(from_);
    MATLOOM_UNROLL_BY(NearEnd ? 1 : 4)
    for (int i = static_cast<int>(thread_id()); i < chunks_; i += stream_producers) {
      const auto [row, chunk] = divide(i, panel_.row_chunks);
      const int row_start = skew + row * panel_.pitch;
      const int in_row = chunk * chunk_bytes - (row_start & (chunk_bytes - 1));
      const int valid = row < valid_rows_ ? max(min(valid_bytes_ - in_row, chunk_bytes), 0) : 0;
      const char* const from = from_ + row * panel_.row_stride + in_row;
      if constexpr (NearEnd) {
        copy_within<chunk_bytes>(base + row_start + in_row, from, valid, end_);
      } else {
        copy_or_zero<chunk_bytes>(base + row_start + in_row, from, valid);
      }
    }
  }

  const SkinnyPanel& panel_;
  const char* end_;
  const char* from_;
  int valid_rows_ = 0;
  int valid_bytes_ = 0;
  int chunks_ = 0;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
