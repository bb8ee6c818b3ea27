// Products on Hopper's tensor cores. A block stays on its multiprocessor and takes tiles of C in
// turn. One thread has TMA fill a ring of stages with A and B, and runs ahead into the next tile.
// One or two warpgroups multiply the stages, 64 rows each, and store their sums.
//
// Only the tile's width is compiled in. Types, layouts, the number of groups and stages, and the
// cluster are arguments, because they change no instruction of the inner loop but `wgmma` itself.
#include "cuda/hopper/epilogue.cuh"
#include "cuda/hopper/launch.hpp"
#include "cuda/hopper/split.cuh"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace matloom::cuda {
namespace {

constexpr int group_threads = 32 * group_warps;
constexpr int instructions_per_stage = box_row_bytes / 32;

template <int Cols, bool Split>
struct Shape {
  static constexpr int sums = Cols / 2;
  static constexpr int b_boxes = Cols / box_lines;
  static constexpr int slices = Split ? 2 : 1;
  /// Whether the groups need more than an even share of the registers. They then take those of a
  /// third group, which the loading thread is part of.
  static constexpr bool borrows = Split || Cols > 128;
  static constexpr int loader_threads = borrows ? group_threads : 32;
  static constexpr int resident = Cols == 64 ? 2 : 1;
};

/// A stage holds A's boxes and then B's, and then the same for the low slices.
template <class S>
__device__ __forceinline__ void load_tiles(const HopperLaunch& launch, Ring ring) {
  const HopperArguments& args = launch.args;
  const int rank = static_cast<int>(blockIdx.x % 2);
  const auto corner = [](const Mapping& x, int line, int k, int plane) {
    return x.across ? Corner{line, k, plane} : Corner{k, line, plane};
  };
  for_each_tile(args, [&](const Tile& tile) {
#pragma unroll 1
    for (int step = 0, k = tile.first_k; step < tile.steps; ++step, k += args.step) {
      wait_for_phase(ring.empty(), ring.parity ^ 1);
      expect_bytes(ring.full(), args.load_bytes);
      SharedAddress to = ring.stage();
#pragma unroll
      for (int slice = 0; slice < S::slices; ++slice) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          if (i >= args.tile.groups) break;
          load_box(to, launch.a, corner(args.a, tile.top + i * box_lines, k, tile.a_plane + slice),
                   ring.full());
          to += box_bytes;
        }
#pragma unroll
        for (int i = 0; i < S::b_boxes; ++i, to += box_bytes) {
          const Corner at = corner(args.b, tile.left + i * box_lines, k, tile.b_plane + slice);
          if (args.tile.cluster == 1) {
            load_box(to, launch.b, at, ring.full());
          } else if (i % 2 == rank) {
            load_box(to, launch.b, at, ring.full(), 0b11);
          }
        }
      }
      ring.advance();
    }
  });
  // The other block's warps must find these barriers still there.
  for (int i = 0; args.tile.cluster > 1 && i < ring.count; ++i, ring.advance()) {
    wait_for_phase(ring.empty(), ring.parity ^ 1);
  }
}

/// A warpgroup's view of the ring.
struct Reader {
  Ring ring;
  int a;  ///< where its operands lie in a stage
  int b;
  int cluster;

  __device__ void acquire() const { wait_for_phase(ring.full(), ring.parity); }

  __device__ void release(SharedAddress empty) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    if (lane < cluster) arrive_in(lane, empty);
  }

  /// Starts the products of the current stage, or of its low slices at the given offsets.
  template <Wgmma Op, int Sums>
  __device__ __forceinline__ void multiply(std::uint32_t (&sums)[Sums], bool adds, int a_low = 0,
                                           int b_low = 0) const {
    constexpr int layout = Op < Wgmma::u8_u8 ? static_cast<int>(Op) : 0;
    constexpr int a_step = (layout & 1) != 0 ? descriptor_step_across : descriptor_step_along_k;
    constexpr int b_step = (layout & 2) != 0 ? descriptor_step_across : descriptor_step_along_k;
    const std::uint64_t a_tile = describe_tile(ring.stage() + a + a_low);
    const std::uint64_t b_tile = describe_tile(ring.stage() + b + b_low);
#pragma unroll
    for (int i = 0; i < instructions_per_stage; ++i) {
      wgmma<Op>(sums, a_tile + i * a_step, b_tile + i * b_step, adds || i > 0);
    }
  }
};

template <Wgmma Op, int Sums>
__device__ __forceinline__ void sum_tile(Reader& reader, int steps, std::uint32_t (&sums)[Sums]) {
  SharedAddress previous = 0;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    reader.acquire();
    begin_products();
    reader.multiply<Op>(sums, step > 0);
    commit_products();
    wait_for_products<1>();
    if (step > 0) reader.release(previous);
    previous = reader.ring.empty();
    reader.ring.advance();
  }
  wait_for_products<0>();
  pin(sums);
  reader.release(previous);
}

/// Tensor cores truncate when they add. So the product of the high slices leaves them after each
/// stage, and is added with rounding while they work on the two small products.
template <Wgmma Op, int Sums>
__device__ __forceinline__ void sum_slices(Reader& reader, int steps, std::uint32_t (&sums)[Sums]) {
  const int low = reader.ring.stage_bytes / 2;
  float total[Sums] = {};
  std::uint32_t lead[Sums] = {};
  pin(lead);
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    reader.acquire();
    begin_products();
    reader.multiply<Op>(lead, false);
    commit_products();
    reader.multiply<Op>(sums, step > 0, low, 0);
    reader.multiply<Op>(sums, true, 0, low);
    commit_products();
    wait_for_products<1>();
    pin(lead);
#pragma unroll
    for (int i = 0; i < Sums; ++i) {
      total[i] += __uint_as_float(lead[i]);
      asm volatile("" : "+f"(total[i]));
    }
    wait_for_products<0>();
    reader.release(reader.ring.empty());
    reader.ring.advance();
  }
  pin(sums);
#pragma unroll
  for (int i = 0; i < Sums; ++i) {
    sums[i] = __float_as_uint(fmaf(__uint_as_float(sums[i]), 1 / low_scale, total[i]));
  }
}

/// Calls `visit` with `op`, which is at most `Last`, as a constant.
template <Wgmma Last, class Visit>
__device__ __forceinline__ void with_instruction(Wgmma op, Visit visit) {
  if constexpr (Last != Wgmma{}) {
    if (op != Last)
      return with_instruction<static_cast<Wgmma>(static_cast<int>(Last) - 1)>(op, visit);
  }
  visit(std::integral_constant<Wgmma, Last>{});
}

template <class S>
__device__ __forceinline__ void multiply_tiles(const HopperLaunch& launch, const Operands& operands,
                                               Ring ring, std::byte* slots, int warp) {
  const HopperArguments& args = launch.args;
  const Product& p = args.product;
  Reader reader{ring, warp / group_warps * box_bytes, args.tile.groups * box_bytes,
                args.tile.cluster};
  Epilogue<S::sums> epilogue(args, launch.c, operands, slots + warp * warp_slots * slot_bytes,
                             warp * slot_rows);
  for_each_tile(args, [&](const Tile& tile) {
    std::uint32_t sums[S::sums] = {};
    pin(sums);
    epilogue.prepare(tile);
    if constexpr (S::slices == 1) {
      with_instruction<Wgmma::tf32>(
          args.op, [&](auto op) { sum_tile<decltype(op)::value>(reader, tile.steps, sums); });
      if (args.op >= Wgmma::u8_u8 && args.op <= Wgmma::i8_i8 && p.c.arithmetic == DType::f32) {
#pragma unroll
        for (std::uint32_t& sum : sums)
          sum = __float_as_uint(static_cast<float>(static_cast<int>(sum)));
      }
    } else {
      const Exponents exponents(args, operands, tile);
      const bool sliced = exponents.all_sliced();
      if (threadIdx.x == 0 && tile.top < p.m)
        *redo_flag(p, operands, tile.item, tile.top, tile.left) = !sliced;
      with_instruction<Wgmma::f16_mn>(
          args.op, [&](auto op) { sum_slices<decltype(op)::value>(reader, tile.steps, sums); });
      if (!sliced) return;
      exponents.unscale(sums, warp * slot_rows);
    }
    epilogue.store(tile, sums);
  });
  epilogue.finish();
}

template <class S>
__global__ void __launch_bounds__(2 * group_threads + S::loader_threads, S::resident)
    multiply_on_hopper(const __grid_constant__ HopperLaunch launch,
                       const __grid_constant__ Operands operands, Index /*first_block*/) {
  extern __shared__ __align__(1024) std::byte shared[];
  const HopperArguments& args = launch.args;
  const int warps = args.tile.groups * group_warps;
  const int stage_bytes = S::slices * (args.tile.groups + S::b_boxes) * box_bytes;
  std::byte* const slots = shared + args.stages * stage_bytes;
  const auto address = [](const void* x) {
    return static_cast<SharedAddress>(__cvta_generic_to_shared(x));
  };
  const Ring ring{address(shared), address(slots + warps * warp_slots * slot_bytes), stage_bytes,
                  args.stages};
  // The shuffle shows the compiler that a warp's lanes agree, so descriptors stay in uniform
  // registers.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32), 0);
  const bool loads = threadIdx.x == 32 * warps;
  if (loads) {
    prefetch_map(launch.a);
    prefetch_map(launch.b);
    if (args.c.element_bytes != 0) prefetch_map(launch.c);
  }
  if (threadIdx.x < ring.count) {
    Ring own = ring;
    own.index = static_cast<int>(threadIdx.x);
    make_barrier(own.full(), 1);
    make_barrier(own.empty(), warps * args.tile.cluster);
    publish_barriers();
  }
  __syncthreads();
  if (args.tile.cluster > 1) synchronize_cluster();
  wait_for_earlier_kernel();
  admit_next_kernel();

  if (warp >= warps) {
    if constexpr (S::borrows) shrink_registers<40>();
    if (loads) load_tiles<S>(launch, ring);
  } else {
    if constexpr (S::borrows) grow_registers<232>();
    multiply_tiles<S>(launch, operands, ring, slots, warp);
  }
}

template <int Cols, bool Split = false>
Kernel hopper_kernel(const HopperArguments& args) {
  using S = Shape<Cols, Split>;
  return {reinterpret_cast<const void*>(multiply_on_hopper<S>), args.blocks,
          args.tile.groups * group_threads + S::loader_threads, args.shared_bytes,
          args.tile.cluster};
}

}  // namespace

Kernel kernel_for(const HopperLaunch& launch) {
  const HopperArguments& args = launch.args;
  if (args.split) return hopper_kernel<redo_tile, true>(args);
  switch (args.tile.cols) {
    case 64: return hopper_kernel<64>(args);
    case 128: return hopper_kernel<128>(args);
    case 192: return hopper_kernel<192>(args);
    default: return hopper_kernel<256>(args);
  }
}

}  // namespace matloom::cuda
