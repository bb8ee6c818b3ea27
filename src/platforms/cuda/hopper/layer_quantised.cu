// The layer kernels for quantised weights. They compute C's transpose, so that the weights fill
// wgmma's 64 rows however few rows C has. Each warp expands one panel of them in its registers.
#include "matloom/tile/mma_instructions.hpp"
#include "platforms/cuda/hopper/expand.cuh"
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

constexpr int panel_cols = PackedLayout::panel_cols;
constexpr int word_row_bytes = PackedLayout::row_bytes;
/// No group ends inside so many steps of K. They are expanded while the last ones are multiplied.
constexpr int slice_k = 32;

/// The loading thread competes with warps that expand weights, and gets a turn only every few
/// cycles. So all that does not change from stage to stage is worked out beforehand.
template <int Bits, int Cols>
class QuantisedFeeds {
  static constexpr int step = quantised_step(Bits, Cols);

 public:
  __device__ QuantisedFeeds(const HopperLaunch& launch, const Tile& tile)
      : k_(tile.first_k),
        panel_(tile.top / panel_cols),
        a_plane_(tile.a_plane),
        b_plane_(tile.b_plane) {
    const HopperArguments& args = launch.args;
    const int first = args.tile.cluster > 1 ? rank_in_cluster() * Cols / 2 : 0;
    line_ = tile.left + first;
    lines_at_ = first * box_row_bytes;
    const int rows = rows_to_load(args.b, line_, args.b.box_rows);
    halves_ = rows == 0 ? nullptr : &launch.b[rows < args.b.box_rows ? 1 : 0];
    bytes = rows_to_load(args.b, tile.left, Cols) * step * 2 +
            args.a.box_rows * (args.a.box_words + args.c.box_words) * 4;
  }

  __device__ __forceinline__ void load(const HopperLaunch& launch, const Ring& ring) {
    const QuantisedStage& weights = launch.args.layer.weights;
    const int passed = divide(k_, weights.group).quotient * (weights.group_bytes >> 2);
    load_box(ring.stage() + weights.integers_at, launch.a[0],
             {k_ * (Bits * panel_cols / 32), panel_, a_plane_}, ring.full());
    load_box(ring.stage() + weights.scales_at, launch.c,
             {weights.first_scale + passed, panel_, a_plane_}, ring.full());
    const auto load_halves = [&](auto... blocks) {
#pragma unroll
      for (int box = 0; box < step / box_lines; ++box) {
        load_box(ring.stage() + box * Cols * box_row_bytes + lines_at_, *halves_,
                 {k_ + box * box_lines, line_, b_plane_}, ring.full(), blocks...);
      }
    };
    if (launch.args.tile.cluster == 1) {
      load_halves();
    } else if (halves_ != nullptr) {
      load_halves(std::uint16_t{0b11});
    }
    k_ += step;
  }

  int bytes;  ///< that a stage receives

 private:
  int k_;
  int panel_;
  int a_plane_;
  int b_plane_;
  int line_;                   ///< the first of the halves that this block loads
  int lines_at_;               ///< in a stage
  const CUtensorMap* halves_;  ///< null if it has none to load
};

/// Each multiplies a slice of weights by that half of a box of halves. This one waits only for the
/// slice before, whose registers are then free.
template <class Half, int Sums>
__device__ __forceinline__ void multiply_in_group(std::uint32_t (&sums)[Sums],
                                                  std::uint32_t (&pairs)[8], SharedAddress box,
                                                  int half) {
  pin(pairs);
  begin_products();
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    wgmma_from_registers<Half>(sums, pairs + 4 * i,
                               describe_tile(box) + (2 * half + i) * descriptor_step_along_k);
  }
  commit_products();
  wait_for_products<1>();
}

/// `own_row` is what the lane names for `ldmatrix`, among the first 8 lines and the first slice. In
/// the narrowest tiles each half of a slice has sums of its own, so that no product waits for the
/// last.
template <class Half, int Sums>
__device__ __forceinline__ void multiply_in_warp(float (&sums)[2][Sums],
                                                 const std::uint32_t (&pairs)[8], SharedAddress box,
                                                 int own_row, int half) {
#ifdef MATLOOM_TILES_ON_MMA
#pragma unroll
  for (int first = 0; first < Sums; first += 4) {
    std::uint32_t halves[4];
    detail::load_matrices<4>(
        halves, shared_pointer(box + (own_row ^ half * 2 * slice_k) + 2 * first * box_row_bytes),
        false);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      detail::mma<Half>(sums[Sums <= 8 ? i : 0] + first, pairs + 4 * i, halves + 2 * i);
  }
#endif
}

/// A warp's panel of weights, slice by slice. Each is fetched while the one before is multiplied.
/// With `Steady`, no group ends inside a stage.
template <class Expand, int StepK, bool Steady>
class Panel {
  // A load gives a lane two weights each of two columns, out of eight steps of K.
  static constexpr int loads = slice_k / 8, load_bytes = Expand::bits / 4 * word_row_bytes;

 public:
  static constexpr int slices = StepK / slice_k;

  __device__ Panel(const QuantisedStage& weights, int first_k, int warp)
      : expand_(weights.encoding),
        has_offsets_(uniform(weights.encoding.has_offsets ? 1 : 0) != 0),
        group_(uniform(static_cast<int>(weights.group.value))),
        group_bytes_(uniform(weights.group_bytes)),
        passed_(uniform(divide(first_k, weights.group).remainder)) {
    const int pair = warp_lane() / 4;
    own_words_ = kept(weights.integers_at + warp * slices * loads * load_bytes + pair * 8 +
                      (Expand::bits == 8 ? warp_lane() / 2 % 2 * word_row_bytes : 0));
    const int own = warp * weights.factor_bytes + 2 * pair * expand_.factor_size();
    own_scales_ = kept(weights.scales_at + own);
  }

  /// For each slice in turn.
  __device__ __forceinline__ void fetch(SharedAddress stage, int slice) {
#pragma unroll
    for (int i = 0; i < loads; ++i)
      words_[i] = load_shared_pair(stage + own_words_ + (slice * loads + i) * load_bytes);
    if (Steady && slice > 0) return;
    factors_at_ = slice == 0 ? stage : factors_at_ + (passed_ == 0 ? group_bytes_ : 0);
    passed_ = passed_ + slice_k == group_ ? 0 : passed_ + slice_k;
    scales_ = expand_.load(factors_at_ + own_scales_);
    if (has_offsets_)
      offsets_ = expand_.load(factors_at_ + own_scales_ + panel_cols * expand_.factor_size());
  }

  /// The slice that was last fetched.
  __device__ __forceinline__ void expand(int slice, std::uint32_t (&pairs)[2 * loads]) {
    if (!Steady || slice == 0) expand_.take(scales_, offsets_);
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      pairs[2 * i] = expand_(words_[i].x, 0);
      pairs[2 * i + 1] = expand_(words_[i].y, 1);
    }
  }

 private:
  Expand expand_;
  bool has_offsets_;
  int group_;
  int group_bytes_;
  int passed_;  ///< the steps of K in the current group
  int own_words_;
  int own_scales_;
  SharedAddress factors_at_ = 0;
  uint2 words_[loads];
  Factors scales_{};
  Factors offsets_{};
};

/// Other warps hide this one's waits, so it holds a stage no longer than it must.
template <class Half, class Weights, int Sums>
__device__ __forceinline__ void sum_in_warp(Weights weights, int steps, RingReader& reader,
                                            std::uint32_t (&sums)[Sums]) {
  const int own_row = kept(swizzled(warp_lane() % 8, warp_lane() / 8 * chunk_bytes));
  float parts[2][Sums] = {};
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    reader.acquire();
    const SharedAddress stage = reader.ring.stage();
    weights.fetch(stage, 0);
#pragma unroll
    for (int slice = 0; slice < Weights::slices; ++slice) {
      std::uint32_t pairs[8];
      weights.expand(slice, pairs);
      if (slice + 1 < Weights::slices) weights.fetch(stage, slice + 1);
      multiply_in_warp<Half>(parts, pairs, stage + slice / 2 * 2 * Sums * box_row_bytes, own_row,
                             slice % 2);
    }
    __syncwarp();
    reader.release(reader.ring.empty());
    reader.ring.advance();
  }
#pragma unroll
  for (int i = 0; i < Sums; ++i) sums[i] = as_word(parts[0][i] + parts[1][i]);
}

/// A warp goes on only when its last product has started, which leaves it little time to have the
/// next ready. So it fetches ahead across stages too. What it fetches after the last is not used.
template <class Half, class Weights, int Sums>
__device__ __forceinline__ void sum_in_group(Weights weights, int steps, RingReader& reader,
                                             std::uint32_t (&sums)[Sums]) {
  SharedAddress previous = 0;
  reader.acquire();
  weights.fetch(reader.ring.stage(), 0);
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const SharedAddress stage = reader.ring.stage(), empty = reader.ring.empty();
    reader.ring.advance();
    bool has_next = false;
#pragma unroll
    for (int slice = 0; slice < Weights::slices; ++slice) {
      std::uint32_t pairs[8];
      weights.expand(slice, pairs);
      if (slice + 1 < Weights::slices) {
        if (slice + 2 == Weights::slices)
          has_next = is_over(reader.ring.full(), reader.ring.parity);
        weights.fetch(stage, slice + 1);
      } else {
        if (!has_next && step + 1 < steps) reader.acquire();
        weights.fetch(reader.ring.stage(), 0);
      }
      multiply_in_group<Half>(sums, pairs, stage + slice / 2 * 2 * Sums * box_row_bytes, slice % 2);
      if (slice == 0 && step > 0) reader.release(previous);
    }
    previous = empty;
  }
  wait_for_products<0>();
  pin(sums);
  reader.release(previous);
}

template <class Expand>
struct SumQuantised {
  template <int Sums>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands&,
                                             const Tile& tile, int steps, RingReader& reader,
                                             int warp, std::uint32_t (&sums)[Sums]) {
    using Half = typename Expand::Result;
    constexpr int step_k = quantised_step(Expand::bits, 2 * Sums);
    const QuantisedStage& weights = args.layer.weights;
    using Any = Panel<Expand, step_k, false>;
    if constexpr (2 * Sums > max_mma_cols) {
      sum_in_group<Half>(Any(weights, tile.first_k, warp), steps, reader, sums);
    } else if (weights.groups == 1) {
      sum_in_warp<Half>(Panel<Expand, step_k, true>(weights, 0, warp), steps, reader, sums);
    } else {
      sum_in_warp<Half>(Any(weights, tile.first_k, warp), steps, reader, sums);
    }
  }
};

template <class Expand, int Cols>
struct Lean : Shape<Cols, false> {
  static constexpr bool can_be_deep = Cols <= max_deep_cols;
  static constexpr int resident = most_quantised_resident(Cols);
  template <class>
  using Feeds = QuantisedFeeds<Expand::bits, Cols>;
  using Schedule = OnlyTile;

  struct Output {
    static constexpr int warp_bytes = 0;
    __device__ Output(const HopperLaunch&, std::byte*, int own) : warp(own) {}
    int warp;
  };

  /// Each warp asks L2 for the start of its panel, a microsecond before TMA can.
  static __device__ __forceinline__ void start(const HopperArguments& args,
                                               const Operands& operands, int warp) {
    const SharedTile tile = OnlyTile(args).current();
    const int panel = tile.top / panel_cols + warp;
    if (warp >= args.a.box_rows || panel >= args.a.rows || !is_elected()) return;
    // More would delay the first stages of the other blocks.
    constexpr int most_bytes = 2048, bytes_of_k = Expand::bits * panel_cols / 8;
    const QuantisedStage& weights = args.layer.weights;
    const char* const words = static_cast<const char*>(operands.b) + 4 * panel * args.a.row_stride;
    const int from = tile.first_k * bytes_of_k, end = 4 * weights.first_scale;
    const int to = min(from + min(tile.steps * args.step * bytes_of_k, most_bytes), end);
    prefetch_bytes(words + from, to - from);
    const int first = divide(tile.first_k, weights.group).quotient;
    const int last = divide(to / bytes_of_k - 1, weights.group).quotient;
    prefetch_bytes(words + end + first * weights.group_bytes,
                   (last - first + 1) * weights.group_bytes);
  }

  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const SharedTile& tile,
                                                 RingReader& reader, Output output,
                                                 std::uint32_t (&sums)[Cols / 2]) {
    const DeviceProblem& p = args.problem;
    const int col = tile.top + output.warp * slot_rows + warp_lane() / 4 * 2;
    const LineReader biases(args.layer, args.layer.bias, operands.bias, 0);
    const bool has_bias = operands.bias != nullptr && col < p.m;
    if (has_bias) prefetch_to_l2(biases.address(col));
    SumQuantised<Expand>::sum(args, operands, tile, tile.steps, reader, output.warp, sums);
    const float bias[] = {has_bias ? biases.read(col) : -0.0F,
                          has_bias ? biases.read(col + 1) : -0.0F};
    if (!complete<can_be_deep>(args, operands, tile, output.warp, sums)) return;
    const int first = tile.left + warp_lane() % 4 * 2;
    auto* const c =
        static_cast<std::uint16_t*>(operands.c) + tile.c_plane + col + first * p.c.strides.col;
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      const int row = i / 2 * 8 + i % 2, at = i / 2 * 4 + i % 2;
      store_if(col < p.m && first + row < p.n,
               reinterpret_cast<std::uint32_t*>(c + row * p.c.strides.col),
               narrow_pair<typename Expand::Result>(__uint_as_float(sums[at]) + bias[0],
                                                    __uint_as_float(sums[at + 2]) + bias[1]));
    }
  }
};

template <class Expand>
struct With {
  template <int Cols>
  struct Kind : LayerShape<SumQuantised<Expand>, Source::quantised, Cols, 2> {
    template <class>
    using Feeds = QuantisedFeeds<Expand::bits, Cols>;
    static constexpr int resident = most_quantised_resident(Cols);
  };
  template <int Cols>
  using LeanKind = Lean<Expand, Cols>;

  static Kernel kernel(const HopperArguments& args) {
    return args.is_lean ? layer_kernel<LeanKind, lean_widths>(args)
                        : layer_kernel<Kind, quantised_widths>(args);
  }
};

}  // namespace

Kernel quantised_kernel(const HopperArguments& args) {
  const Encoding& encoding = args.layer.weights.encoding;
  const auto with_bits = [&]<int Bits>() {
    if (args.op == Wgmma::f16_kk) return With<ExpandInPairs<f16, Bits>>::kernel(args);
    return encoding.scales == DType::bf16 ? With<ExpandInPairs<bf16, Bits>>::kernel(args)
                                          : With<ExpandSingly<Bits>>::kernel(args);
  };
  return encoding.bits == 4 ? with_bits.operator()<4>() : with_bits.operator()<8>();
}

}  // namespace matloom::gpu::cuda
