// Multiplies the layout of a `SparseMatrix`; routes/bundles.hpp describes it.
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/ptx/global.cuh"
#include "cuda/sparse/bundles.hpp"
#include "cuda/sparse/words.cuh"

namespace matloom::cuda {
namespace {

/// Eight steps of a bundle are one cache line of columns for each team.
constexpr unsigned steps_fetched = 8;

constexpr int stretch_threads = 128;

template <class T>
using Quad = Word<T, quad>;

__device__ __forceinline__ std::uint64_t policy_for(bool streams) {
  std::uint64_t policy = 0;
#if __CUDA_ARCH__ >= 800
  if (streams)
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
#endif
  return policy;
}

template <class T>
__device__ __forceinline__ Quad<T> load_quad(const Quad<T>* from, std::uint64_t policy) {
  Word<uint4, sizeof(T) / 4> chunks;
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i) {
    uint4& x = chunks.at[i];
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
      asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                   : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                   : "l"(reinterpret_cast<const uint4*>(from) + i), "l"(policy));
    } else
#endif
      x = __ldg(reinterpret_cast<const uint4*>(from) + i);
  }
  return detail::bit_cast<Quad<T>>(chunks);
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

template <class Element, int Size, int Words>
__global__ void __launch_bounds__(max_bundle_threads)
    multiply_bundles(const __grid_constant__ BundleArguments args, const Operands operands,
                     const Index first_block) {
  using T = SumOf<Element>;
  using Sums = Word<T, Size>;
  using Loaded = Word<Element, Size>;
  const Bundles& layout = args.bundles;
  const BundlePlan& plan = args.plan;
  const Product& p = args.strips.product;
  const unsigned teams = plan.key.teams;
  const unsigned lane = threadIdx.x & ((1U << plan.team_log) - 1);

  Index item = 0, strip = 0, group = first_block + blockIdx.x;
  BatchOffset offset;
  if (plan.strips > 1 || p.batch.rank > 0) {
    item = group;
    if (plan.strips_first) strip = take_digit(item, plan.strips);
    group = take_digit(item, (layout.panels + plan.rounds - 1) / plan.rounds);
    if (!plan.strips_first) strip = take_digit(item, plan.strips);
    offset = locate(p.batch, 0, item);
  }
  const Index first_word = (strip * Words << plan.team_log) + lane;
  const auto word_of = [&](int i) { return first_word + (i << plan.team_log); };
  const auto* const all_cols = reinterpret_cast<const Quad<int>*>(layout.cols);
  const auto* const all_values = static_cast<const Quad<T>*>(layout.values);
  const std::uint64_t policy = policy_for(plan.streams);
  wait_for_earlier_kernel();
  admit_next_kernel();

  int panel = static_cast<int>(group) * plan.rounds;
  const int end = min(panel + plan.rounds, layout.panels);
#pragma unroll 1
  for (;;) {
    const unsigned warp = panel * plan.key.warps + threadIdx.x / warp_lanes;
    const unsigned team = threadIdx.x % warp_lanes >> plan.team_log;
    const unsigned piece = warp * teams + team;
    Quad<int> cols = load_quad(all_cols + piece, policy);
    Quad<T> values = load_quad(all_values + piece, policy);
    const BundleHead head = load_constant(layout.heads + warp);
    const int target = load_constant(layout.targets + piece);
    if (plan.b_bytes != 0 && panel + plan.rounds >= end + 0 && panel % plan.rounds == 0)
      fetch_b(operands.b, plan.b_bytes);

    // A lane past the end of the row reads its last word, and stores nothing.
    const Element* b[Words];
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      b[i] = static_cast<const Element*>(operands.b) + offset.b +
             min(word_of(i), args.strips.words - 1) * Size * p.b.col;
    }
    const Index row_bytes = p.b.row * sizeof(Element);
    unsigned next = head.rest * teams + team;
    const unsigned last = next + (head.quads - 1) * teams;
    const auto fetch_entries = [&](unsigned from) {
      const unsigned at = from - team + team * steps_fetched;
      if (at < last) {
        prefetch_to_l2(all_cols + at);
        prefetch_to_l2(all_values + at);
      }
    };
    fetch_entries(next);

    Sums sums[Words] = {};
#pragma unroll 1
    for (unsigned step = 0;; ++step) {
      Loaded loaded[quad][Words];
      bool present[quad];
#pragma unroll
      for (int j = 0; j < quad; ++j) {
        present[j] = cols.at[j] != nowhere;
#pragma unroll
        for (int i = 0; i < Words; ++i) {
          if (present[j]) {
            loaded[j][i] = load_constant(reinterpret_cast<const Loaded*>(
                offset_by(b[i], static_cast<unsigned>(cols.at[j]) * row_bytes)));
          }
        }
      }
      const bool more = next < last;
      if (more) cols = load_quad(all_cols + next, policy);
      if (step % steps_fetched == 0) fetch_entries(next + steps_fetched * teams);
#pragma unroll
      for (int j = 0; j < quad; ++j) {
#pragma unroll
        for (int i = 0; i < Words; ++i) {
          if (present[j]) add_term(sums[i], oriented(values.at[j], p), loaded[j][i]);
        }
      }
      if (!more) break;
      values = load_quad(all_values + next, policy);
      next += teams;
    }

    const WordStore<Element, Size> store(args.strips, operands, offset.c);
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      if (head.split != 0) {
        if (i > 0) __syncthreads();
        add_teams(sums[i], plan.team_log, head.split);
      }
      const bool leads = (piece & ((1U << head.split) - 1)) == 0;
      if (!leads || target == nowhere || word_of(i) >= args.strips.words) continue;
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
    if constexpr (Size > 1 && sizeof(Element) > 2) {
      if (plan.words == 2) return reinterpret_cast<const void*>(multiply_bundles<Element, Size, 2>);
    }
    return reinterpret_cast<const void*>(multiply_bundles<Element, Size, 1>);
  };
  const Strips& strips = args.strips;
  return {with_word(strips, entry),
          ceil_div(args.bundles.panels, plan.rounds) * plan.strips * strips.product.batch.count(),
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
