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
__device__ __forceinline__ void load_tiles(const HopperLaunch& launch, Tiles tiles, Ring ring) {
  const HopperArguments& args = launch.args;
  const bool pair = args.tile.cluster > 1;
  const int half = args.b.across ? S::b_boxes / 2 * box_lines : S::sums;
  const int b_first = pair && blockIdx.x % 2 == 1 ? half : 0;
  const int b_lines = pair && b_first == 0 ? half : 2 * S::sums - b_first;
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
      a.load<2, S::slices>(launch.a, ring);
      if (pair) {
        b.load<2, S::slices>(launch.b, ring, std::uint16_t{0b11});
      } else {
        b.load<S::b_boxes, S::slices>(launch.b, ring);
      }
    }
  } while (tiles.advance());
  // The other block's warps must find these barriers still there.
  for (int i = 0; pair && i < ring.count; ++i, ring.advance()) {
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

template <int Sums>
__device__ __forceinline__ void sum_any_tile(const HopperArguments& args, Reader& reader, int steps,
                                             std::uint32_t (&sums)[Sums]) {
  with_instruction<Wgmma::tf32>(
      args.op, [&](auto op) { sum_tile<decltype(op)::value>(reader, steps, sums); });
  if (args.op >= Wgmma::u8_u8 && args.op <= Wgmma::i8_i8 &&
      args.product.c.arithmetic == DType::f32) {
#pragma unroll
    for (std::uint32_t& sum : sums) sum = as_word(static_cast<float>(static_cast<int>(sum)));
  }
}

/// False for a tile that is left to the full product.
template <int Sums>
__device__ __forceinline__ bool sum_split_tile(const HopperArguments& args,
                                               const Operands& operands, Reader& reader,
                                               const Tile& tile, int warp,
                                               std::uint32_t (&sums)[Sums]) {
  const Product& p = args.product;
  const Exponents exponents(args, operands, tile);
  const bool sliced = exponents.all_sliced();
  if (threadIdx.x == 0 && tile.top < p.m)
    *redo_flag(p, operands, tile.item, tile.top, tile.left) = !sliced;
  with_instruction<Wgmma::f16_mn>(
      args.op, [&](auto op) { sum_slices<decltype(op)::value>(reader, tile.steps, sums); });
  if (sliced) exponents.unscale(sums, warp * slot_rows);
  return sliced;
}

template <class S>
__device__ __forceinline__ void multiply_tiles(const HopperLaunch& launch, const Operands& operands,
                                               Tiles tiles, Ring ring, std::byte* slots, int warp) {
  const HopperArguments& args = launch.args;
  Reader reader{ring, warp / group_warps * box_bytes, args.tile.groups * box_bytes,
                args.tile.cluster};
  Epilogue<S::sums> epilogue(args, launch.c, operands, slots + warp * warp_slots * slot_bytes,
                             warp * slot_rows);
  // While the first loads are on their way, a store that writes nothing brings its code into the
  // instruction caches. Later, each miss there would queue behind all the operands.
  for (int rehearsal = 1;; rehearsal = 0) {
    asm volatile("" : "+r"(rehearsal));  // or the compiler gives the rehearsal code of its own
    const Tile& tile = tiles.current();
    std::uint32_t sums[S::sums] = {};
    pin(sums);
    bool stores = true;
    if (rehearsal == 0) {
      wait_for_earlier_kernel();
      epilogue.prepare(tile);
      if constexpr (S::slices == 1) {
        sum_any_tile(args, reader, tile.steps, sums);
      } else {
        stores = sum_split_tile(args, operands, reader, tile, warp, sums);
      }
    }
    if (stores) epilogue.store(tile, sums, rehearsal != 0);
    if (rehearsal == 0 && !tiles.advance()) break;
  }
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
  if (warp == warps && is_elected()) {
    prefetch_map(launch.a);
    prefetch_map(launch.b);
    if (args.c.element_bytes != 0) prefetch_map(launch.c);
  }
  if (warp == 0 && is_elected()) {
    Ring each = ring;
#pragma unroll
    for (int i = 0; i < max_stages; ++i, ++each.index) {
      make_barrier(each.full(), 1);
      make_barrier(each.empty(), warps * args.tile.cluster);
    }
    publish_barriers();
  }
  // The other warps find their first tile meanwhile.
  if (warp == 0) pass_block_barrier();
  const Tiles tiles(args);
  if (warp != 0) wait_at_block_barrier();
  if (args.tile.cluster > 1) synchronize_cluster();
  admit_next_kernel();

  if (warp >= warps) {
    if constexpr (S::borrows) shrink_registers<40>();
    if (warp == warps && is_elected()) load_tiles<S>(launch, tiles, ring);
  } else {
    if constexpr (S::borrows) grow_registers<232>();
    multiply_tiles<S>(launch, operands, tiles, ring, slots, warp);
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
