// The layer kernels for quantised weights. They compute C's transpose, so that the weights fill
// wgmma's 64 rows however few rows C has. Each warp expands one panel of them in its registers.
#include "gpu/device/engine.hpp"
#include "platforms/cuda/hopper/expand.cuh"
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

constexpr int panel_cols = PackedLayout::panel_cols;
constexpr int word_row_bytes = PackedLayout::row_bytes;
/// No group ends inside so many steps of K. They are expanded while the last ones are multiplied.
constexpr int slice_k = 32;

template <int Bits, int Cols>
class QuantisedFeeds {
  static constexpr int step = quantised_step(Bits, Cols);

 public:
  __device__ QuantisedFeeds(const HopperLaunch& launch, const Tile& tile)
      : tile_(tile), k_(tile.first_k) {
    const HopperArguments& args = launch.args;
    const bool pair = args.tile.cluster > 1;
    const int rows[] = {rows_to_load(args.b, tile.left, 0),
                        pair ? rows_to_load(args.b, tile.left + Cols / 2, 0) : 0};
    first_ = pair ? rank_in_cluster() * Cols / 2 : 0;
    rows_ = first_ == 0 ? rows[0] : rows[1];
    const int factors = args.layer.weights.encoding.has_offsets ? 2 : 1;
    bytes = (rows[0] + rows[1]) * step * 2 +
            args.a.box_rows * (args.a.box_words + factors * args.c.box_words) * 4;
  }

  __device__ __forceinline__ void load(const HopperLaunch& launch, const Ring& ring) {
    const QuantisedStage& weights = launch.args.layer.weights;
    const auto load_words = [&](const CUtensorMap& map, int first_word, int to) {
      load_box(ring.stage() + to, map, {first_word, tile_.top / panel_cols, tile_.a_plane},
               ring.full());
    };
    load_words(launch.a[0], k_ * Bits / 32 * panel_cols, weights.integers_at);
    const int passed = divide(k_, weights.group).quotient * panel_cols /
                       (weights.encoding.scales == DType::f32 ? 1 : 2);
    load_words(launch.c, weights.first_scale + passed, weights.scales_at);
    if (weights.encoding.has_offsets)
      load_words(launch.c, weights.first_offset + passed, weights.offsets_at);
    const CUtensorMap& halves = launch.b[rows_ < launch.args.b.box_rows ? 1 : 0];
#pragma unroll
    for (int box = 0; box < step / box_lines; ++box, k_ += box_lines) {
      const SharedAddress to = ring.stage() + (box * Cols + first_) * box_row_bytes;
      const Corner at{k_, tile_.left + first_, tile_.b_plane};
      if (rows_ == 0) continue;
      launch.args.tile.cluster > 1 ? load_box(to, halves, at, ring.full(), 0b11)
                                   : load_box(to, halves, at, ring.full());
    }
  }

  int bytes;  ///< that a stage receives

 private:
  const Tile& tile_;
  int k_;
  int first_;  ///< of the lines of halves that this block loads
  int rows_;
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

/// `own_row` is what the lane names for `ldmatrix`, among the first 16 lines and steps of K.
template <class Half, int Sums>
__device__ __forceinline__ void multiply_in_warp(std::uint32_t (&sums)[Sums],
                                                 const std::uint32_t (&pairs)[8], SharedAddress box,
                                                 int own_row, int half) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
#pragma unroll
    for (int first = 0; first < Sums; first += 8) {
      std::uint32_t halves[4];
      FragmentLoads<Engine<Half>, Half, false>::load(halves, false, [&](int) {
        return shared_pointer(box + (own_row ^ (2 * half + i) * 32) + 2 * first * box_row_bytes);
      });
      Engine<Half>::multiply(reinterpret_cast<float(&)[8]>(sums[first]),
                             reinterpret_cast<const std::uint32_t(&)[4]>(pairs[4 * i]), halves);
    }
  }
}

template <class Expand>
struct SumQuantised {
  template <int Sums>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands&,
                                             const Tile& tile, int steps, RingReader& reader,
                                             int warp, std::byte* /*slot*/,
                                             std::uint32_t (&sums)[Sums]) {
    constexpr int bits = Expand::bits, step_k = quantised_step(bits, 2 * Sums);
    constexpr bool by_warps = 2 * Sums <= max_mma_cols;
    using Half = typename Expand::Result;
    constexpr int slices = step_k / slice_k;
    // A load gives a lane two weights each of two columns, out of eight steps of K.
    constexpr int loads = slice_k / 8, load_bytes = bits / 4 * word_row_bytes;
    const QuantisedStage& weights = args.layer.weights;
    Expand expand(weights.encoding);
    const int pair = warp_lane() / 4;
    const int own_words = kept(weights.integers_at + warp * slices * loads * load_bytes + pair * 8 +
                               (bits == 8 ? warp_lane() / 2 % 2 * word_row_bytes : 0));
    const int own_scales =
        kept(weights.scales_at + warp * weights.factor_bytes + 2 * pair * expand.factor_size());
    const int own_row =
        kept(swizzled(warp_lane() / 16 * 8 + warp_lane() % 8, warp_lane() / 8 % 2 * chunk_bytes));
    const auto group = static_cast<int>(weights.group.value);
    // From the start of a stage to the next start of a group.
    int ahead = group - divide(uniform(tile.first_k), weights.group).remainder;

    SharedAddress previous = 0;
    __builtin_assume(steps > 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      reader.acquire();
      const SharedAddress stage = reader.ring.stage();
      SharedAddress scales = stage + own_scales;
      uint2 words[slices][loads];
      const auto load_words = [&](int slice) {
#pragma unroll
        for (int i = 0; i < loads; ++i)
          words[slice][i] = load_shared_pair(stage + own_words + (slice * loads + i) * load_bytes);
      };
      load_words(0);
#pragma unroll
      for (int slice = 0; slice < slices; ++slice) {
        if (slice == 0 || ahead == slice * slice_k) {
          expand.load(scales, scales + weights.offsets_at - weights.scales_at);
          scales += panel_cols * expand.factor_size();
          ahead += slice > 0 ? group : 0;
        }
        if (slice + 1 < slices) load_words(slice + 1);
        std::uint32_t pairs[2 * loads];
#pragma unroll
        for (int i = 0; i < loads; ++i) {
          pairs[2 * i] = expand(words[slice][i].x, 0);
          pairs[2 * i + 1] = expand(words[slice][i].y, 1);
        }
        const SharedAddress box = stage + slice / 2 * 2 * Sums * box_row_bytes;
        if constexpr (by_warps) {
          multiply_in_warp<Half>(sums, pairs, box, own_row, slice % 2);
        } else {
          multiply_in_group<Half>(sums, pairs, box, slice % 2);
          if (slice == 0 && step > 0) reader.release(previous);
        }
      }
      ahead = ahead == step_k ? group : ahead - step_k;
      previous = reader.ring.empty();
      if constexpr (by_warps) {
        __syncwarp();
        reader.release(previous);
      }
      reader.ring.advance();
    }
    if constexpr (!by_warps) {
      wait_for_products<0>();
      pin(sums);
      reader.release(previous);
    }
  }
};

template <class Expand, int Cols>
struct Lean : Shape<Cols, false> {
  static constexpr bool can_be_deep = true;
  static constexpr int resident = most_quantised_resident(Cols);
  template <class>
  using Feeds = QuantisedFeeds<Expand::bits, Cols>;
  using Schedule = OnlyTile;

  struct Output {
    static constexpr int warp_bytes = layer_slot_bytes(Cols);
    __device__ Output(const HopperLaunch&, std::byte*, int own) : warp(own) {}
    int warp;
  };

  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const SharedTile& tile,
                                                 RingReader& reader, Output output,
                                                 std::uint32_t (&sums)[Cols / 2]) {
    const DeviceProblem& p = args.problem;
    const int col = tile.top + output.warp * slot_rows + warp_lane() / 4 * 2;
    const LineReader biases(args.layer, args.layer.bias, operands.bias, 0);
    const bool has_bias = operands.bias != nullptr && col < p.m;
    if (has_bias) prefetch_to_l2(biases.address(col));
    SumQuantised<Expand>::sum(args, operands, tile, tile.steps, reader, output.warp, nullptr, sums);
    const float bias[] = {has_bias ? biases.read(col) : -0.0F,
                          has_bias ? biases.read(col + 1) : -0.0F};
    if (!complete<true>(args, operands, tile, output.warp, sums)) return;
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
  if (args.op == Wgmma::f16_kk) {
    return encoding.bits == 4 ? With<ExpandInPairs<f16, 4>>::kernel(args)
                              : With<ExpandInPairs<f16, 8>>::kernel(args);
  }
  if (encoding.bits == 8) return With<ExpandSingly<8>>::kernel(args);
  return encoding.scales == DType::bf16 ? With<ExpandInPairs<bf16, 4>>::kernel(args)
                                        : With<ExpandSingly<4>>::kernel(args);
}

}  // namespace matloom::gpu::cuda
