// The layer kernels for fp8. Tensor cores keep only about 14 bits of such sums, so each stage's are
// taken out and added in f32. A stage has 128 steps of K, which is where scales by blocks apply.
// While one group adds, the other's products run.
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

/// Brings a warp's scales that change along K into its slot, several stages ahead. Each lane
/// fetches that of one row, and the first lanes also that of a section of the columns.
class StageScales {
 public:
  struct Stage {
    float rows[32];
    float sections[32];
  };

  __device__ StageScales(const LayerArguments& layer, const Operands& operands, const Tile& tile,
                         int row, int col, std::byte* slot)
      : layer_(layer),
        stages_(reinterpret_cast<Stage*>(slot)),
        row_(first_of(layer.scale_a, operands.scale_a, tile, row)),
        col_(first_of(layer.scale_b, operands.scale_b, tile, col)) {
#pragma unroll
    for (int i = 0; i < depth; ++i) stages_[i].rows[lane_id()] = stages_[i].sections[lane_id()] = 1;
    __syncwarp();
#pragma unroll 1
    for (int i = 0; varies() && i < depth - 1; ++i) fetch(i, tile.steps);
  }

  /// For each step in turn.
  __device__ __forceinline__ const Stage& take(int step, int steps) {
    if (varies()) {
      wait_for_copy_groups<depth - 2>();
      __syncwarp();
      fetch(step + depth - 1, steps);
    }
    return stages_[step % depth];
  }

 private:
  static constexpr unsigned depth = fitted_slot_bytes / sizeof(Stage);

  [[nodiscard]] __device__ bool varies() const {
    return (layer_.scale_a.k_stride | layer_.scale_b.k_stride) != 0;
  }

  [[nodiscard]] __device__ const float* first_of(const LineValues& x, const ScaleOperand& scale,
                                                 const Tile& tile, int line) const {
    const LineReader lines(layer_, x, scale.values, tile.item);
    return reinterpret_cast<const float*>(lines.address(line)) +
           tile.first_k / box_row_bytes * x.k_stride;
  }

  __device__ __forceinline__ void fetch(int step, int steps) {
    Stage& to = stages_[step % depth];
    if (step < steps && layer_.scale_a.k_stride != 0)
      copy_async<Cache::l1>(to.rows + lane_id(), row_);
    if (step < steps && layer_.scale_b.k_stride != 0)
      copy_async<Cache::l1>(to.sections + lane_id(), col_);
    close_copy_group();
    row_ += layer_.scale_a.k_stride;
    col_ += layer_.scale_b.k_stride;
  }

  const LayerArguments& layer_;
  Stage* stages_;
  const float* row_;
  const float* col_;
};

struct SumFp8 {
  template <int Sums, class... Lower>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands& operands,
                                             const LayerTile& tile, int steps, RingReader& reader,
                                             int warp, std::byte* slot, std::uint32_t (&sums)[Sums],
                                             Lower&... lower) {
    // No section of the columns crosses the edge of a block of scales, or of a gate's half.
    constexpr int sections = Sums > 64 ? Sums / 32 : 2;
    constexpr int layers = 1 + sizeof...(Lower);
    const int lane = warp_lane();
    const int row = tile.top + (warp + lane / slot_rows % layers * 2 * group_warps) * slot_rows +
                    lane % slot_rows;
    const int col =
        product_column<2 * Sums>(args, tile.left, lane % sections * 2 * Sums / sections);
    StageScales ahead(args.layer, operands, tile, min(row, tile.row_end - 1), col, slot);
    std::uint32_t part[Sums] = {};
    pin(part);
    with_instruction<Wgmma::e5m2_e5m2, Wgmma::e4m3_e4m3>(args.op, [&](auto op) {
      __builtin_assume(steps > 0);
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        reader.acquire();
        const StageScales::Stage* given = nullptr;
        int layer = 0;
        const auto add = [&](std::uint32_t(&total)[Sums]) {
          begin_products();
          reader.multiply<decltype(op)::value>(part, false, 2 * layer * box_bytes);
          commit_products();
          if (layer == 0) given = &ahead.take(step, steps);
          float scales[2][sections];
#pragma unroll
          for (int i = 0; i < 2 * sections; ++i)
            scales[i % 2][i / 2] =
                given->rows[layer * slot_rows + i % 2 * 8 + lane / 4] * given->sections[i / 2];
          wait_for_products<0>();
          if (++layer == layers) reader.release(reader.ring.empty());
          pin(part);
#pragma unroll
          for (int i = 0; i < Sums; ++i) {
            const float scale = scales[i / 2 % 2][i / (Sums / sections)];
            total[i] = as_word(fmaf(scale, __uint_as_float(part[i]), __uint_as_float(total[i])));
          }
          pin(total);
        };
        add(sums);
        (add(lower), ...);
        reader.ring.advance();
      }
    });
    __syncwarp();  // the slot is then free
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
