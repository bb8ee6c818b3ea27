// The thread that has TMA fill the ring with A and B. It runs ahead into the next tile.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "platforms/cuda/hopper/launch.hpp"
#include "platforms/cuda/hopper/schedule.cuh"

namespace matloom::gpu::cuda {

/// One block's loads of an operand, for a tile: `lines` from `first` on, to `offset` in a stage.
struct Feed {
  Corner at;
  int x_step;
  int y_step;
  int offset;
  int loads;

  __device__ Feed(const Mapping& x, int first, int lines, int k, int k_step, int plane, int place)
      : at(x.across ? Corner{first, k, plane} : Corner{k, first, plane}),
        x_step(x.across ? 0 : k_step),
        y_step(x.across ? k_step : 0),
        offset(place),
        loads(x.across ? lines / box_lines : 1) {}

  /// Starts a stage's loads, of at most `Most` for each slice, and moves on along K.
  template <int Most, int Slices, class... Blocks>
  __device__ __forceinline__ void load(const CUtensorMap& map, const Ring& ring, Blocks... blocks) {
#pragma unroll
    for (int i = 0; i < Most && (i == 0 || i < loads); ++i) {
#pragma unroll
      for (int slice = 0; slice < Slices; ++slice) {
        load_box(ring.stage() + slice * (ring.stage_bytes / 2) + offset + i * box_bytes, map,
                 {at.x + i * box_lines, at.y, at.z + slice}, ring.full(), blocks...);
      }
    }
    at.x += x_step;
    at.y += y_step;
  }
};

/// A stage holds A's boxes and then B's, and then the same for the low slices. In a pair of blocks,
/// each loads half of B for both.
template <class S>
__device__ __forceinline__ void load_tiles(const HopperLaunch& launch, typename S::Schedule tiles,
                                           Ring ring) {
  const HopperArguments& args = launch.args;
  const bool pair = args.tile.cluster > 1;
  const int half = args.b.across ? S::b_boxes / 2 * box_lines : S::sums;
  const int b_first = pair && blockIdx.x % 2 == 1 ? half : 0;
  const int b_lines = pair && b_first == 0 ? half : S::b_boxes * box_lines - b_first;
  const int a_lines = args.tile.groups * box_lines;
  do {
    const Tile& tile = tiles.current();
    Feed a(args.a, tile.top, a_lines, tile.first_k, args.step, tile.a_plane, 0);
    Feed b(args.b, tile.left + b_first, b_lines, tile.first_k, args.step, tile.b_plane,
           (a_lines + b_first) * box_row_bytes);
    wait_for_earlier_kernel();
#pragma unroll 1
    for (int step = 0; step < tile.steps; ++step, ring.advance()) {
      wait_for_phase(ring.empty(), ring.parity ^ 1);
      expect_bytes(ring.full(), args.load_bytes);
      a.load<S::most_groups * S::layers, S::slices>(launch.a, ring);
      if (pair) {
        b.load<2, S::slices>(launch.b, ring, std::uint16_t{0b11});
      } else {
        b.load<S::b_boxes, S::slices>(launch.b, ring);
      }
    }
  } while (tiles.advance());
  // The other block's warps still arrive at this block's barriers, so this block must not end
  // before they have.
  for (int i = 0; pair && i < ring.count; ++i, ring.advance()) {
    wait_for_phase(ring.empty(), ring.parity ^ 1);
  }
}

}  // namespace matloom::gpu::cuda
