// The layer kernels for fp8. Tensor cores keep only about 14 bits of such sums, so each stage's are
// taken out and added in f32. A stage has 128 steps of K, which is where scales by blocks apply.
// While one group adds, the other's products run.
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

__device__ __forceinline__ void load_if(bool wanted, float& to, const float* from) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.f32 %0, [%1];}"
               : "+f"(to)
               : "l"(from), "r"(wanted ? 1 : 0));
}

/// A lane's scales of one operand, if they change along K. It loads each stage's during the one
/// before, straight into registers: shared memory answers slowly while a group multiplies.
template <int Count>
class StageScales {
 public:
  /// `line(i)` is the row or column of scale `i`.
  template <class Line>
  __device__ StageScales(const LayerArguments& layer, const LineValues& x, const void* values,
                         const Tile& tile, Line line)
      : step_(x.k_stride) {
    const LineReader lines(layer, x, values, tile.item);
    const char* const first = lines.address(0);
    from_ = reinterpret_cast<const float*>(first) + tile.first_k / box_row_bytes * step_;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      offsets_[i] = static_cast<int>((lines.address(line(i)) - first) / Index{sizeof(float)});
      next[i] = 1;
    }
#pragma unroll 1
    for (int step = warp_lane(); step_ != 0 && step - warp_lane() < tile.steps; step += 32) {
#pragma unroll
      for (const int offset : offsets_)
        prefetch_to_l2(from_ + min(step, tile.steps - 1) * step_ + offset);
    }
    fetch(true);
  }

  __device__ __forceinline__ void fetch(bool wanted) {
#pragma unroll
    for (int i = 0; i < Count; ++i) load_if(wanted && step_ != 0, next[i], from_ + offsets_[i]);
    from_ += step_;
  }

  float next[Count];

 private:
  Index step_;
  const float* from_;
  int offsets_[Count];
};

/// Each stage has a `start(step)`. `add(layer, i, part, total)` then gives each new total.
///
/// The additions take almost as long as the other group's products. So everything else is done
/// while the group's own products run.
template <Wgmma Op, int Sums, class Start, class Add, class... Lower>
__device__ __forceinline__ void sum_stages(int steps, RingReader& reader, Start start, Add add,
                                           std::uint32_t (&sums)[Sums], Lower&... lower) {
  std::uint32_t part[Sums] = {};
  pin(part);
  reader.acquire();
  StageTiles tiles = reader.tiles();
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    int layer = 0;
    const auto add_layer = [&](std::uint32_t(&total)[Sums]) {
      begin_products();
      multiply_tiles<Op>(part, false, {tiles.a + 2 * layer * box_bytes / 16, tiles.b});
      commit_products();
      SharedAddress empty = reader.ring.empty();
      if (layer == 0) start(step);
      if (layer == sizeof...(Lower)) {
        reader.ring.advance();
        tiles = reader.tiles();
        // This keeps the compiler from working them out only where they are used.
        asm volatile("" : "+l"(tiles.a), "+l"(tiles.b), "+r"(empty));
        if (step + 1 < steps) reader.acquire();
      }
      wait_for_products<0>();
      if (layer == sizeof...(Lower)) reader.release(empty);
      pin(part);
#pragma unroll
      for (int i = 0; i < Sums; ++i)
        total[i] = as_word(add(layer, i, __uint_as_float(part[i]), __uint_as_float(total[i])));
      pin(total);
      ++layer;
    };
    add_layer(sums);
    (add_layer(lower), ...);
  }
}

/// `ByStage` says that a scale changes along K.
template <Wgmma Op, bool ByStage, bool MayHaveGate = false>
struct SumKnownFp8 {
  template <int Sums, class... Lower>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands& operands,
                                             const LayerTile& tile, int steps, RingReader& reader,
                                             int warp, std::uint32_t (&sums)[Sums],
                                             Lower&... lower) {
    if constexpr (!ByStage) {
      sum_stages<Op>(
          steps, reader, [](int) {}, [](int, int, float part, float total) { return total + part; },
          sums, lower...);
    } else {
      const LayerArguments& layer = args.layer;
      // No section of the columns crosses the edge of a block of scales, or of a gate's half.
      constexpr int sections = Sums > 64 ? Sums / 32 : MayHaveGate ? 2 : 1;
      constexpr int own_rows = 2 * (1 + sizeof...(Lower));
      StageScales<own_rows> rows(layer, layer.scale_a, operands.scale_a.values, tile, [&](int i) {
        const int strip = warp + i / 2 * 2 * group_warps;
        return min(tile.top + strip * slot_rows + i % 2 * 8 + warp_lane() / 4, tile.row_end - 1);
      });
      StageScales<sections> cols(layer, layer.scale_b, operands.scale_b.values, tile, [&](int i) {
        return product_column<2 * Sums>(args, tile.left, i * 2 * Sums / sections);
      });
      float scales[own_rows][sections];
      const auto start = [&](int step) {
#pragma unroll
        for (int i = 0; i < own_rows * sections; ++i)
          scales[i % own_rows][i / own_rows] = rows.next[i % own_rows] * cols.next[i / own_rows];
        rows.fetch(step + 1 < steps);
        cols.fetch(step + 1 < steps);
      };
      const auto add = [&](int which, int i, float part, float total) {
        return fmaf(scales[2 * which + i / 2 % 2][i / (Sums / sections)], part, total);
      };
      sum_stages<Op>(steps, reader, start, add, sums, lower...);
    }
  }
};

MATLOOM_HOST_DEVICE constexpr bool scales_stages(const LayerArguments& layer) {
  return (layer.scale_a.k_stride | layer.scale_b.k_stride) != 0;
}

struct SumFp8 {
  template <class... Rest>
  static __device__ __forceinline__ void sum(const HopperArguments& args, Rest&&... rest) {
    const auto sum_with = [&](auto by_stage) {
      with_instruction<Wgmma::e5m2_e5m2, Wgmma::e4m3_e4m3>(args.op, [&](auto op) {
        SumKnownFp8<decltype(op)::value, decltype(by_stage)::value, true>::sum(args, rest...);
      });
    };
    scales_stages(args.layer) ? sum_with(std::true_type{}) : sum_with(std::false_type{});
  }
};

template <int Cols>
using Fp8 = LayerShape<SumFp8, Source::fp8, Cols, 2>;

/// A value for each column of a tile, spread over a warp's lanes.
template <int Cols>
class ColumnValues {
 public:
  __device__ void load(const HopperArguments& args, const LineReader& from, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < Cols / 32; ++i)
      held_[i] =
          from.read(min(tile.left + 32 * i + warp_lane(), static_cast<int>(args.problem.n) - 1));
  }

  /// Calls `change(sum, x)` with the `x` of each sum's column.
  template <class Change>
  __device__ __forceinline__ void apply(std::uint32_t (&sums)[Cols / 2], Change change) const {
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      const int col = i / 2 * 8 + i % 2, at = i / 2 * 4 + i % 2;
      const float x = __shfl_sync(~0U, held_[col / 32], col % 32 + warp_lane() % 4 * 2);
      sums[at] = as_word(change(__uint_as_float(sums[at]), x));
      sums[at + 2] = as_word(change(__uint_as_float(sums[at + 2]), x));
    }
  }

 private:
  float held_[Cols / 32] = {};
};

/// See `HopperArguments::is_lean`. It rounds as `LayerOutput` does, and its results leave through
/// TMA while the next tile is summed.
template <class Sum, int Layers>
struct Lean : Shape<lean_fp8_cols, false, false, 2, Layers> {
  static constexpr int cols = lean_fp8_cols;
  static constexpr int layer_rows = 2 * box_lines;

  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const Tile& tile,
                                                 RingReader& reader, OutputSlots& slots,
                                                 std::uint32_t (&sums)[cols / 2]) {
    const LayerArguments& layer = args.layer;
    const auto rows = static_cast<int>(args.problem.m);
    const int warp = slots.warp();
    const LineReader of_rows(layer, layer.scale_a, operands.scale_a.values, 0);
    const LineReader of_cols(layer, layer.scale_b, operands.scale_b.values, 0);
    const LineReader biases(layer, layer.bias, operands.bias, 0);
    // Without `uniform` the compiler works these out again in each stage.
    const bool by_rows = uniform(scales_sums(operands.scale_a, layer.scale_a) ? 1 : 0) != 0;
    const bool by_cols = uniform(scales_sums(operands.scale_b, layer.scale_b) ? 1 : 0) != 0;
    const auto lane_row = [&] {
      return min(slots.top(tile) + warp_lane() / slot_rows * layer_rows + warp_lane() % slot_rows,
                 rows - 1);
    };
    const int col = min(tile.left + warp_lane() * cols / 32, static_cast<int>(args.problem.n) - 1);
    if (by_rows) prefetch_to_l2(of_rows.address(lane_row()));
    if (by_cols) prefetch_to_l2(of_cols.address(col));
    if (operands.bias != nullptr) prefetch_to_l2(biases.address(col));

    std::uint32_t lower[cols / 2] = {};
    const LayerTile whole{{tile}, rows};
    if constexpr (Layers == 1) {
      Sum::sum(args, operands, whole, tile.steps, reader, warp, sums);
    } else {
      Sum::sum(args, operands, whole, tile.steps, reader, warp, sums, lower);
    }

    ColumnValues<cols> factors, terms;
    if (by_cols) factors.load(args, of_cols, tile);
    if (operands.bias != nullptr) terms.load(args, biases, tile);
    const float row_scale =
        (by_rows ? of_rows.read(lane_row()) : operands.scale_a.number) * operands.scale_b.number;
    Tile part = tile;
#pragma unroll 1
    for (int i = 0; i < Layers && slots.top(part) < rows; ++i, part.top += layer_rows) {
      if (by_cols) factors.apply(sums, [](float sum, float x) { return sum * x; });
      const float own[] = {__shfl_sync(~0U, row_scale, i * slot_rows + warp_lane() / 4),
                           __shfl_sync(~0U, row_scale, i * slot_rows + warp_lane() / 4 + 8)};
#pragma unroll
      for (int j = 0; j < cols / 2; ++j)
        sums[j] = as_word(__uint_as_float(sums[j]) * own[j / 2 % 2]);
      if (operands.bias != nullptr) terms.apply(sums, [](float sum, float x) { return sum + x; });
      args.problem.c.type == DType::bf16  ? slots.store<bf16>(part, sums)
      : args.problem.c.type == DType::f16 ? slots.store<f16>(part, sums)
                                          : slots.store<std::uint32_t>(part, sums);
#pragma unroll
      for (int j = 0; Layers > 1 && j < cols / 2; ++j) sums[j] = lower[j];
    }
  }
};

template <class Sum>
Kernel lean_kernel(const HopperArguments& args) {
  return args.tile.layers() == 2 ? hopper_kernel<Lean<Sum, 2>>(args)
                                 : hopper_kernel<Lean<Sum, 1>>(args);
}

}  // namespace

Kernel fp8_kernel(const HopperArguments& args) {
  if (args.is_lean) {
    return with_instruction<Wgmma::e5m2_e5m2, Wgmma::e4m3_e4m3>(args.op, [&](auto op) {
      return scales_stages(args.layer) ? lean_kernel<SumKnownFp8<decltype(op)::value, true>>(args)
                                       : lean_kernel<SumKnownFp8<decltype(op)::value, false>>(args);
    });
  }
  if (args.tile.layers() == 2)
    return hopper_kernel<LayerShape<SumFp8, Source::fp8, 128, 2, 2>>(args);
  return layer_kernel<Fp8, fp8_widths>(args);
}

}  // namespace matloom::gpu::cuda
