// Multiplies the layout of a `SparseMatrix`; routes/bundles.hpp describes it.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/gather.cuh"
#include "cuda/ptx/global.cuh"
#include "cuda/sparse/bundles.hpp"
#include "cuda/sparse/words.cuh"

namespace matloom::cuda {
namespace {

constexpr int stretch_threads = 128;

template <class T>
using Quad = Word<T, quad>;

template <class T>
__device__ __forceinline__ Quad<T> load_quad(const void* quads, unsigned at, std::uint64_t policy) {
  const Quad<T>* const from = static_cast<const Quad<T>*>(quads) + at;
  Word<uint4, sizeof(T) / 4> chunks;
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i) {
    const uint4* const chunk = reinterpret_cast<const uint4*>(from) + i;
    // The chunks of a wider quad share sectors, which the L1 cache must keep meanwhile.
    chunks.at[i] = sizeof(T) == 4 ? load_streamed(chunk, policy) : __ldg(chunk);
  }
  return detail::bit_cast<Quad<T>>(chunks);
}

/// Brings the start of a bundle's later quads into the L2 cache, a line of columns for each lane.
template <class T>
__device__ __forceinline__ void fetch_quads(const Bundles& layout, unsigned first, unsigned end) {
  const unsigned at = first + threadIdx.x % warp_lanes * (128 / sizeof(Quad<int>));
  if (at < end) {
    prefetch_to_l2(reinterpret_cast<const Quad<int>*>(layout.cols) + at);
    prefetch_to_l2(static_cast<const Quad<T>*>(layout.values) + at);
  }
}

/// The loads of B wait for those of the entries. Fetching all of a small B overlaps the two.
__device__ __forceinline__ void fetch_b(const void* b, Index bytes) {
  constexpr int step = 64;
  const unsigned threads = gridDim.x * blockDim.x;
#pragma unroll 1
  for (unsigned at = (blockIdx.x * blockDim.x + threadIdx.x) * step; at < bytes;
       at += threads * step) {
    prefetch_to_l2(offset_by(b, at));
  }
}

/// Adds the sums of `1 << split` neighbouring teams in pairs, for the first of them. The order does
/// not depend on the width of a team.
template <class Sums>
__device__ __forceinline__ void add_teams(Sums& sums, int team_log, int split) {
  extern __shared__ uint4 shared[];
  const unsigned lanes = 1U << team_log;
  const unsigned end = lanes << split;
  unsigned distance = lanes;
#pragma unroll 1
  for (; distance < min(end, warp_lanes); distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return __shfl_xor_sync(~0U, x, distance); });
  }
  const auto place = [&](unsigned thread) -> Sums& {
    return reinterpret_cast<Sums*>(shared)[thread / warp_lanes * lanes + thread % warp_lanes];
  };
#pragma unroll 1
  for (; distance < end; distance *= 2) {
    const unsigned at = threadIdx.x & (2 * distance - 1);
    if (at - distance < lanes) place(threadIdx.x) = sums;
    __syncthreads();
    if (at < lanes) sums = sums + place(threadIdx.x + distance);
  }
}

template <class Element, int Size, int Words, int Threads = max_bundle_threads, int Blocks = 1>
__global__ void __launch_bounds__(Threads, Blocks)
    multiply_bundles(const __grid_constant__ BundleArguments args, const Operands operands,
                     const Index first_block) {
  using T = SumOf<Element>;
  using Sums = Word<T, Size>;
  using Loaded = Word<Element, Size>;
  const Bundles& layout = args.bundles;
  const BundlePlan& plan = args.plan;
  const Product& p = args.strips.product;
  const unsigned teams = plan.key.teams;
  const unsigned groups = args.groups;

  Index item = 0;
  unsigned strip = 0, group = blockIdx.x;
  BatchOffset offset;
  if (p.batch.rank > 0 || first_block != 0) {
    item = first_block + blockIdx.x;
    group = take_digit(item, groups);
    strip = take_digit(item, plan.strips);
    offset = locate(p.batch, 0, item);
  } else if (plan.strips > 1) {
    const unsigned inner = plan.strips_first ? plan.strips : groups;
    strip = blockIdx.x / inner;
    group = blockIdx.x % inner;
    if (plan.strips_first) {
      const unsigned x = strip;
      strip = group;
      group = x;
    }
  }
  const unsigned words = args.strips.words;
  const unsigned first_word =
      (strip * Words << plan.team_log) + (threadIdx.x & ((1U << plan.team_log) - 1));
  const auto word_of = [&](int i) { return first_word + (i << plan.team_log); };
  // A lane past the end of the row reads its last word, and stores nothing.
  const Loaded* b[Words];
#pragma unroll
  for (int i = 0; i < Words; ++i) {
    b[i] = reinterpret_cast<const Loaded*>(static_cast<const Element*>(operands.b) + offset.b +
                                           min(word_of(i), words - 1) * (Size * p.b.col));
    keep(b[i]);
  }
  const std::uint64_t policy = eviction_policy(plan.streams);
  wait_for_earlier_kernel();
  admit_next_kernel();
  if (plan.b_bytes != 0) fetch_b(operands.b, plan.b_bytes);

  int panel = group * plan.rounds;
  const int end = min(panel + plan.rounds, layout.panels);
#pragma unroll 1
  for (;;) {
    const unsigned thread = panel * blockDim.x + threadIdx.x;
    const unsigned piece = thread >> plan.team_log;
    const BundleHead head = load_constant(layout.heads + thread / warp_lanes);
    Quad<int> cols = load_quad<int>(layout.cols, piece, policy);
    Quad<T> values = load_quad<T>(layout.values, piece, policy);
    const int target = load_constant(layout.targets + piece);
    unsigned next = head.rest * teams;
    const unsigned last = next + (head.quads - 1) * teams;
    if (plan.fetches) fetch_quads<T>(layout, next, last);
    next += piece & (teams - 1);

    Sums sums[Words] = {};
#pragma unroll 1
    for (;; next += teams) {
      Loaded loaded[quad][Words];
      bool present[quad];
#pragma unroll
      for (int j = 0; j < quad; ++j) {
        present[j] = cols.at[j] != nowhere;
#pragma unroll
        for (int i = 0; i < Words; ++i) {
          const Loaded* const from = indexed(b[i], cols.at[j], plan.row_bytes);
          if (present[j]) loaded[j][i] = load_constant(from);
        }
      }
      const bool more = next < last;
      if (more) cols = load_quad<int>(layout.cols, next, policy);
#pragma unroll
      for (int j = 0; j < quad; ++j) {
#pragma unroll
        for (int i = 0; i < Words; ++i) {
          if (present[j]) add_term(sums[i], oriented(values.at[j], p), loaded[j][i]);
        }
      }
      if (!more) break;
      values = load_quad<T>(layout.values, next, policy);
    }

    const WordStore<Element, Size> store(args.strips, operands, offset.c);
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      if (head.split != 0) {
        if (i > 0) __syncthreads();
        add_teams(sums[i], plan.team_log, head.split);
      }
      const bool leads = (piece & ((1U << head.split) - 1)) == 0;
      if (!leads || target == nowhere || word_of(i) >= words) continue;
      if (panel >= layout.stretch_panels) {
        store.put(target, word_of(i), store.reads_inputs() ? sums[i] : Sums{});
      } else {
        static_cast<Sums*>(
            args.partial_sums)[(item * args.strips.words + word_of(i)) * layout.stretches +
                               target] = sums[i];
      }
    }
    if (++panel == end) break;
    if (head.split != 0) __syncthreads();
  }
}

/// A warp adds one word of one cut row.
template <class Element, int Size>
__global__ void __launch_bounds__(stretch_threads)
    add_stretches(const __grid_constant__ StretchArguments args, const Operands operands,
                  const Index first_block) {
  using Sums = Word<SumOf<Element>, Size>;
  const Bundles& layout = args.bundles;
  Index item =
      (first_block + blockIdx.x) * (stretch_threads / warp_lanes) + threadIdx.x / warp_lanes;
  const Index word = take_digit(item, args.strips.words);
  const Index cut = take_digit(item, layout.cut_rows);
  if (item >= args.items) return wait_for_earlier_kernel();
  const int row = load_constant(layout.cut_row + cut);
  const int end = load_constant(layout.first_stretch + cut + 1);
  int at = load_constant(layout.first_stretch + cut) + threadIdx.x % warp_lanes;
  const auto* const parts = static_cast<const Sums*>(args.partial_sums) +
                            (item * args.strips.words + word) * layout.stretches;
  const WordStore<Element, Size> store(args.strips, operands,
                                       locate(args.strips.product.batch, 0, item).c);
  wait_for_earlier_kernel();

  Sums sums{};
  for (; at < end && store.reads_inputs(); at += warp_lanes) sums = sums + parts[at];
#pragma unroll
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return __shfl_xor_sync(~0U, x, distance); });
  }
  if (threadIdx.x % warp_lanes == 0) store.put(row, word, sums);
}

}  // namespace

Kernel kernel_for(const BundleArguments& args) {
  const BundlePlan& plan = args.plan;
  const auto entry = [&]<class Element, int Size>(Word<Element, Size>) {
    if constexpr (std::is_same_v<Element, float>) {
      if constexpr (Size > 1)
      if (plan.words == 2) return plan.variant ? reinterpret_cast<const void*>(multiply_bundles<Element, Size, 2, 256, 3>) : reinterpret_cast<const void*>(multiply_bundles<Element, Size, 2>);
      if (plan.variant == 1) return reinterpret_cast<const void*>(multiply_bundles<Element, Size, 1, 640, 2>);
      if (plan.variant == 2) return reinterpret_cast<const void*>(multiply_bundles<Element, Size, 1, (Size > 1 ? 768 : 1024), 2>);
    }
    return reinterpret_cast<const void*>(multiply_bundles<Element, Size, 1>);
  };
  const Strips& strips = args.strips;
  return {with_word(strips, entry),
          args.groups * plan.strips * strips.product.batch.count(),
          plan.key.warps * warp_lanes,
          (plan.key.warps << plan.team_log) * strips.word * size_of(strips.sum)};
}

Kernel kernel_for(const StretchArguments& args) {
  const auto entry = []<class Element, int Size>(Word<Element, Size>) {
    return reinterpret_cast<const void*>(add_stretches<Element, Size>);
  };
  const Index warps = args.items * args.bundles.cut_rows * args.strips.words;
  return {with_word(args.strips, entry), ceil_div(warps, stretch_threads / warp_lanes),
          stretch_threads};
}

}  // namespace matloom::cuda
