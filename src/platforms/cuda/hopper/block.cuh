// Products on Hopper's tensor cores. A block stays on its multiprocessor and takes tiles of C in
// turn. One thread has TMA fill a ring of stages with A and B. Up to four warpgroups multiply the
// stages, 64 rows each, and store their sums. The numbers of groups and stages, and the cluster,
// are arguments, because they change no instruction of the inner loop.
#pragma once

#include "platforms/cuda/hopper/inbox.cuh"
#include "platforms/cuda/hopper/loader.cuh"
#include "platforms/cuda/hopper/slots.cuh"
#include "platforms/cuda/hopper/sums.cuh"

namespace matloom::gpu::cuda {

inline constexpr int group_threads = 32 * group_warps;

/// A kernel's `S` derives from this, and adds `compute`: what a warp does with a tile.
template <int Cols, bool Triangles, bool Split = false, int Groups = 2, int Layers = 1>
struct Shape {
  static constexpr int most_groups = Groups;
  static constexpr int layers = Layers;
  static constexpr int sums = Cols / 2;
  static constexpr int b_boxes = (Cols + box_lines - 1) / box_lines;
  static constexpr bool is_layer = false;
  static constexpr bool can_be_deep = false;  ///< whether a cluster may share K
  template <class S>
  using Feeds = BoxFeeds<S>;
  using Schedule = Tiles<Triangles>;
  using Output = OutputSlots;
  static constexpr int slices = Split ? 2 : 1;
  /// Whether the groups need more than an even share of the registers. They then take those of one
  /// more group, which the loading thread is part of.
  static constexpr bool borrows = Split || Layers > 1 || Cols > (Groups == 2 ? 128 : 80);
  static constexpr int group_registers = Groups == 2 ? 232 : Groups == 3 ? 160 : 112;
  static constexpr int loader_registers = Groups == 2 ? 40 : 32;
  static constexpr int loader_threads = borrows ? group_threads : 32;
  static constexpr int resident = Cols <= 64 && Groups == 2 ? 2 : 1;

  /// What every warp does first of all.
  static __device__ __forceinline__ void start(const HopperArguments&, const Operands&, int) {}

  /// What the warp after the groups does.
  template <class S, class Tiles>
  static __device__ __forceinline__ void load(const HopperLaunch& launch, const Operands&,
                                              Tiles& tiles, Ring ring) {
    if (!is_elected()) return;
    do {
      load_tile<typename S::template Feeds<S>>(launch, tiles.current(), ring);
    } while (tiles.advance());
    await_partner(launch.args, ring, ring.count);
  }

  /// What each other warp does.
  template <class S, class Tiles>
  static __device__ __forceinline__ void multiply(const HopperLaunch& launch,
                                                  const Operands& operands, Tiles& tiles,
                                                  RingReader& reader, std::byte* slots, int warp) {
    typename S::Output own(launch, slots, warp);
    do {
      std::uint32_t tile_sums[sums] = {};
      pin(tile_sums);
      S::compute(launch.args, operands, tiles.current(), reader, own, tile_sums);
    } while (tiles.advance());
    // Shared memory must outlast the stores that read it.
    wait_for_stores<0>();
  }
};

template <class S>
__global__ void __launch_bounds__(S::most_groups* group_threads + S::loader_threads, S::resident)
    multiply_on_hopper(const __grid_constant__ HopperLaunch launch,
                       const __grid_constant__ Operands operands, Index /*first_block*/) {
  extern __shared__ __align__(1024) std::byte shared[];
  const HopperArguments& args = launch.args;
  const int warps = args.tile.groups * (group_warps / S::layers);
  const int stage_bytes = args.stage_bytes;
  std::byte* const slots = shared + args.stages * stage_bytes;

  const Ring ring{shared_address(shared), shared_address(slots + warps * S::Output::warp_bytes),
                  stage_bytes, args.stages};
  // `uniform` lets the compiler keep wgmma's descriptors in registers that the whole warp shares.
  const int warp = uniform(static_cast<int>(subgroup_id()));
  S::start(args, operands, warp);
  if (warp == warps && is_elected()) {
    prefetch_map(launch.a[0]);
    prefetch_map(launch.b[0]);
    if (args.a.edge_rows != 0) prefetch_map(launch.a[1]);
    if (args.b.edge_rows != 0) prefetch_map(launch.b[1]);
    if (args.c.element_bytes != 0) prefetch_map(launch.c);
  }
  const bool deep = S::can_be_deep && args.tile.depth > 1;
  // Barriers are made one after another, so the warps share that. Meanwhile the loading warp finds
  // its first tile.
  if (warp < warps) {
    if (is_elected()) {
      Ring each = ring;
#pragma unroll 1
      for (each.index = warp; args.stages > each.index; each.index += warps) {
        make_barrier(each.full(), 1);
        make_barrier(each.empty(), warps * args.tile.cluster);
      }
      if (deep) make_barrier(inbox_of(args) + warp * barrier_bytes, 1);
      publish_barriers();
    }
    wait_at_block_barrier();
  }
  typename S::Schedule tiles(args);
  if (warp >= warps) wait_at_block_barrier();
  if (args.tile.cluster > 1 || deep) arrive_at_cluster();
  if (args.tile.cluster > 1) wait_for_cluster();
  admit_next_kernel();

  if (warp >= warps) {
    if constexpr (S::borrows) shrink_registers<S::loader_registers>();
    if (warp == warps) S::template load<S>(launch, operands, tiles, ring);
  } else {
    if constexpr (S::borrows) grow_registers<S::group_registers>();
    RingReader reader{ring, warp / group_warps * box_bytes, args.tile.groups * box_bytes,
                      args.tile.cluster, deep ? rank_in_cluster() : 0};
    wait_for_earlier_kernel();
    S::template multiply<S>(launch, operands, tiles, reader, slots, warp);
  }
}

template <class S>
Kernel hopper_kernel(const HopperArguments& args) {
  return {reinterpret_cast<const void*>(multiply_on_hopper<S>), args.blocks,
          32 * args.tile.warps() + S::loader_threads, args.shared_bytes, true};
}

/// The kernel for `S<cols>`.
template <template <int> class S>
Kernel hopper_kernel(const HopperArguments& args) {
  switch (args.tile.cols) {
    case 64: return hopper_kernel<S<64>>(args);
    case 128: return hopper_kernel<S<128>>(args);
    case 192: return hopper_kernel<S<192>>(args);
    default: return hopper_kernel<S<256>>(args);
  }
}

}  // namespace matloom::gpu::cuda
