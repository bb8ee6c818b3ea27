// The layer kernels for fp8. Tensor cores keep only about 14 bits of such sums, so each stage's are
// taken out and added in f32. A stage has 128 steps of K, which is where scales by blocks apply.
// While one group adds, the other's products run.
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

/// A thread's scales for some lines, stage by stage. They are 1 if they do not change along K.
template <int Count>
class StageScales {
 public:
  template <class LineOf>
  __device__ StageScales(const LayerArguments& layer, const LineValues& x, const void* values,
                         const Tile& tile, LineOf line_of)
      : step_(x.k_stride) {
    const LineReader lines(layer, x, values, tile.item);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      from_[i] = reinterpret_cast<const float*>(lines.address(line_of(i))) +
                 tile.first_k / box_row_bytes * step_;
      ahead_[i] = step_ != 0 ? __ldg(from_[i]) : 1;
    }
  }

  /// Gives the current stage's, and starts to load the next one's if there are `more`.
  __device__ __forceinline__ void take(float (&scales)[Count], bool more) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      scales[i] = ahead_[i];
      from_[i] += step_;
      if (step_ != 0 && more) ahead_[i] = __ldg(from_[i]);
    }
  }

 private:
  const float* from_[Count];
  float ahead_[Count];
  const Index& step_;
};

struct SumFp8 {
  template <int Sums, class... Lower>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands& operands,
                                             const LayerTile& tile, int steps, RingReader& reader,
                                             int warp, std::uint32_t (&sums)[Sums],
                                             Lower&... lower) {
    // No section of the columns crosses the edge of a block of scales, or of a gate's half.
    constexpr int sections = Sums > 64 ? Sums / 32 : 2;
    constexpr int rows = 2 * (1 + sizeof...(Lower));
    const LayerArguments& layer = args.layer;
    StageScales<rows> of_rows(layer, layer.scale_a, operands.scale_a.values, tile, [&](int i) {
      const int row = i / 2 * 2 * box_lines + warp * slot_rows + i % 2 * 8;
      return min(tile.top + row + warp_lane() / 4, tile.row_end - 1);
    });
    StageScales<sections> of_cols(layer, layer.scale_b, operands.scale_b.values, tile, [&](int i) {
      return product_column<2 * Sums>(args, tile.left, i * 2 * Sums / sections);
    });
    std::uint32_t part[Sums] = {};
    pin(part);
    with_instruction<Wgmma::e5m2_e5m2, Wgmma::e4m3_e4m3>(args.op, [&](auto op) {
      __builtin_assume(steps > 0);
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        float row_scales[rows], col_scales[sections];
        of_rows.take(row_scales, step + 1 < steps);
        of_cols.take(col_scales, step + 1 < steps);
        reader.acquire();
        int row = 0;
        const auto add = [&](std::uint32_t(&total)[Sums]) {
          begin_products();
          reader.multiply<decltype(op)::value>(part, false, row * box_bytes);
          commit_products();
          wait_for_products<0>();
          pin(part);
          if (row + 2 == rows) reader.release(reader.ring.empty());
#pragma unroll
          for (int i = 0; i < Sums; ++i) {
            const float scale = row_scales[row + i / 2 % 2] * col_scales[i / (Sums / sections)];
            total[i] = as_word(fmaf(scale, __uint_as_float(part[i]), __uint_as_float(total[i])));
          }
          pin(total);
          row += 2;
        };
        add(sums);
        (add(lower), ...);
        reader.ring.advance();
      }
    });
  }
};

template <int Cols>
using Fp8 = LayerShape<SumFp8, Source::fp8, Cols, 2>;

}  // namespace

Kernel fp8_kernel(const HopperArguments& args) {
  if (args.tile.layers() == 2)
    return hopper_kernel<LayerShape<SumFp8, Source::fp8, 128, 2, 2>>(args);
  return layer_kernel<Fp8, fp8_widths>(args);
}

}  // namespace matloom::gpu::cuda
