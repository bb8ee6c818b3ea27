// The thread that has TMA fill the ring with A and B. It runs ahead into the next tile.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "platforms/cuda/hopper/launch.hpp"
#include "platforms/cuda/hopper/schedule.cuh"

namespace matloom::gpu::cuda {

/// The rows of 128 bytes that bring `lines` of an operand from `first` on. None lie wholly outside
/// it.
__device__ __forceinline__ int rows_to_load(const Mapping& x, int first, int lines) {
  const int inside = max(min(x.lines - first, lines), 0);
  return x.across ? (inside + box_lines - 1) & -box_lines : inside;
}

/// One block's loads of an operand, for a tile: `lines` from `first` on, to `offset` in a stage.
struct Feed {
  const CUtensorMap* map;
  Corner at;
  int x_step;
  int y_step;
  int offset;
  int rows;

  /// `maps` are the operand's whole one and that of its edge.
  __device__ Feed(const Mapping& x, const CUtensorMap (&maps)[2], int first, int lines, int k,
                  int k_step, int plane, int place)
      : at(x.across ? Corner{first, k, plane} : Corner{k, first, plane}),
        x_step(x.across ? 0 : k_step),
        y_step(x.across ? k_step : 0),
        offset(place),
        rows(rows_to_load(x, first, lines)) {
    map = maps + (rows < x.box_rows ? 1 : 0);
  }

  /// Starts a stage's loads, of at most `Most` for each slice, and moves on along K.
  template <int Most, int Slices, class... Blocks>
  __device__ __forceinline__ void load(const Ring& ring, Blocks... blocks) {
#pragma unroll
    for (int i = 0; i < Most && i * box_lines < (i == 0 || y_step != 0 ? rows : 0); ++i) {
#pragma unroll
      for (int slice = 0; slice < Slices; ++slice) {
        load_box(ring.stage() + slice * (ring.stage_bytes / 2) + offset + i * box_bytes, *map,
                 {at.x + i * box_lines, at.y, at.z + slice}, ring.full(), blocks...);
      }
    }
    at.x += x_step;
    at.y += y_step;
  }
};

/// A stage holds A's boxes and then B's, and then the same for the low slices. In a pair of blocks,
/// each loads half of B for both. With a gate, the second half has the factors of the first.
template <class S>
class BoxFeeds {
 public:
  __device__ BoxFeeds(const HopperLaunch& launch, const Tile& tile)
      : a_(launch.args.a, launch.a, tile.top, launch.args.tile.rows(), tile.first_k,
           launch.args.step, tile.a_plane, 0),
        b_(feed_of_b(launch, tile)) {
    const HopperArguments& args = launch.args;
    const int b_rows = has_gate(args) ? 2 * b_.rows : rows_to_load(args.b, tile.left, width(args));
    bytes = S::slices * (a_.rows + b_rows) * box_row_bytes;
  }

  __device__ __forceinline__ void load(const HopperLaunch& launch, const Ring& ring) {
    const HopperArguments& args = launch.args;
    a_.load<S::most_groups * S::layers, S::slices>(ring);
    if (args.tile.cluster > 1) return b_.load<2, S::slices>(ring, std::uint16_t{0b11});
    if (has_gate(args)) {
      Feed factors = b_;
      factors.at.z += args.layer.gate_planes;
      factors.offset += half(args) * box_row_bytes;
      factors.load<2, 1>(ring);
    }
    b_.load<S::b_boxes, S::slices>(ring);
  }

  int bytes;  ///< that a stage receives

 private:
  static __device__ bool has_gate(const HopperArguments& args) {
    return S::is_layer && args.layer.activation == Activation::swiglu;
  }
  static __device__ int half(const HopperArguments& args) {
    return args.b.across ? S::b_boxes / 2 * box_lines : S::sums;
  }

  static __device__ int width(const HopperArguments& args) {
    return args.b.across ? S::b_boxes * box_lines : 2 * S::sums;
  }

  static __device__ Feed feed_of_b(const HopperLaunch& launch, const Tile& tile) {
    const HopperArguments& args = launch.args;
    const bool pair = args.tile.cluster > 1, gate = has_gate(args);
    const bool second = pair && blockIdx.x % 2 == 1;
    const int first = second ? half(args) : 0;
    const int lines = (pair || gate) && !second ? half(args) : width(args) - first;
    return {args.b,
            launch.b,
            tile.left + (gate ? 0 : first),
            lines,
            tile.first_k,
            args.step,
            tile.b_plane + (gate && second ? args.layer.gate_planes : 0),
            (args.tile.rows() + first) * box_row_bytes};
  }

  Feed a_;
  Feed b_;
};

template <class Feeds>
__device__ __forceinline__ void load_tile(const HopperLaunch& launch, const Tile& tile,
                                          Ring& ring) {
  Feeds feeds(launch, tile);
  wait_for_earlier_kernel();
#pragma unroll 1
  for (int step = 0; step < tile.steps; ++step, ring.advance()) {
    wait_for_phase(ring.empty(), ring.parity ^ 1);
    expect_bytes(ring.full(), feeds.bytes);
    feeds.load(launch, ring);
  }
}

/// In a pair, the other block's warps still arrive at the barriers of so many stages, and this
/// block must not end before they have.
__device__ __forceinline__ void await_partner(const HopperArguments& args, Ring ring, int stages) {
  for (int i = 0; args.tile.cluster > 1 && i < stages; ++i, ring.advance()) {
    wait_for_phase(ring.empty(), ring.parity ^ 1);
  }
}

}  // namespace matloom::gpu::cuda
