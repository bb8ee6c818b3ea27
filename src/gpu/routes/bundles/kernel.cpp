// Multiplies the layout of a `SparseMatrix`; routes/bundles.hpp describes it.
#include "gpu/routes/bundles/entries.hpp"
#include "gpu/sparse/words.hpp"
#include "platforms/cuda/ptx/dependent_launch.cuh"
#include "platforms/cuda/ptx/gather.cuh"
#include "platforms/cuda/ptx/global.cuh"

namespace matloom::cuda {
namespace {

constexpr int stretch_threads = 128;
constexpr Index max_plain_blocks = Index{1} << 30;

template <class T>
using Quad = Word<T, quad>;

template <class T>
__device__ __forceinline__ Quad<T> load_quad(const void* quads, unsigned at) {
  const Quad<T>* const from = static_cast<const Quad<T>*>(quads) + at;
  Word<uint4, sizeof(T) / 4> chunks;
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i) {
    const uint4* const chunk = reinterpret_cast<const uint4*>(from) + i;
    // The chunks of a wider quad share sectors, which the L1 cache must keep meanwhile.
    chunks.at[i] = sizeof(T) == 4 ? load_streamed(chunk) : __ldg(chunk);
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
__device__ __forceinline__ void fetch_b(const void* b, unsigned bytes) {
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

/// Calls `put(row, word, sums)` for each word of C that this block sums. The words in a row of B
/// are `b_step` elements apart.
template <class Element, int Size, int Words, class Orient, class Put>
__device__ __forceinline__ void sum_panel(const PlainBundleArguments& args, unsigned panel,
                                          unsigned strip, Index item, const Element* b_matrix,
                                          Index b_step, Orient orient, Put put) {
  using T = SumOf<Element>;
  using Sums = Word<T, Size>;
  using Loaded = Word<Element, Size>;
  const Bundles& layout = args.bundles;
  const unsigned teams = warp_lanes >> args.team_log;
  const unsigned words = args.words;
  const unsigned first_word =
      (strip * Words << args.team_log) + (threadIdx.x & ((1U << args.team_log) - 1));
  const auto word_of = [&](int i) { return first_word + (i << args.team_log); };
  // A lane past the end of the row reads its last word, and stores nothing.
  const Loaded* b[Words];
#pragma unroll
  for (int i = 0; i < Words; ++i) {
    b[i] = reinterpret_cast<const Loaded*>(b_matrix + min(word_of(i), words - 1) * b_step);
    keep(b[i]);
  }

  const unsigned bundle = panel * layout.warps + threadIdx.x / warp_lanes;
  const unsigned team = threadIdx.x % warp_lanes >> args.team_log;
  const unsigned piece = bundle * teams + team;
  const BundleHead head = load_constant(layout.heads + bundle);
  Quad<int> cols = load_quad<int>(layout.cols, piece);
  Quad<T> values = load_quad<T>(layout.values, piece);
  const int target = load_constant(layout.targets + piece);
  unsigned next = head.rest * teams;
  const unsigned last = next + (head.quads - 1) * teams;
  if (args.fetches) fetch_quads<T>(layout, next + teams, last);
  next += team;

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
        const Loaded* const from = indexed(b[i], cols.at[j], args.row_bytes);
        if (present[j]) loaded[j][i] = load_constant(from);
      }
    }
    const bool more = next < last;
    if (more) cols = load_quad<int>(layout.cols, next);
#pragma unroll
    for (int j = 0; j < quad; ++j) {
#pragma unroll
      for (int i = 0; i < Words; ++i) {
        if (present[j]) add_term(sums[i], orient(values.at[j]), loaded[j][i]);
      }
    }
    if (!more) break;
    values = load_quad<T>(layout.values, next);
  }

#pragma unroll
  for (int i = 0; i < Words; ++i) {
    if (head.split != 0) {
      if (i > 0) __syncthreads();
      add_teams(sums[i], args.team_log, head.split);
    }
    const bool leads = (piece & ((1U << head.split) - 1)) == 0;
    if (!leads || target == nowhere || word_of(i) >= words) continue;
    if (panel >= layout.stretch_panels) {
      put(target, word_of(i), sums[i]);
    } else {
      const Index line = item * words + word_of(i);
      static_cast<Sums*>(args.partial_sums)[line * layout.stretches + target] = sums[i];
    }
  }
}

template <class Element, int Size, int Words>
__global__ void __launch_bounds__(max_bundle_threads(Words), Words == 1 ? 1 : 3)
    multiply_bundles(const __grid_constant__ BundleArguments args, const Operands operands,
                     const Index first_block) {
  using T = SumOf<Element>;
  const Product& p = args.strips.product;
  Index item = first_block + blockIdx.x;
  const Index strip = take_digit(item, args.plain.strips);
  const Index panel = take_digit(item, args.plain.bundles.panels);
  const BatchOffset offset = locate(p.batch, 0, item);
  wait_for_earlier_kernel();
  admit_next_kernel();
  sum_panel<Element, Size, Words>(
      args.plain, panel, strip, item, static_cast<const Element*>(operands.b) + offset.b,
      Size * p.b.col, [&](T value) { return oriented(value, p); },
      [&](int row, unsigned word, const Word<T, Size>& sums) {
        const WordStore<Element, Size> store(args.strips, operands, offset.c);
        store.put(row, word, store.reads_inputs() ? sums : Word<T, Size>{});
      });
}

/// Its grid is one launch.
template <class Element, int Size, int Words>
__global__ void __launch_bounds__(max_bundle_threads(Words), Words == 1             ? 1
                                                             : sizeof(Element) == 4 ? 4
                                                                                    : 3)
    multiply_plain_bundles(const PlainBundleArguments args, const Operands operands, Index) {
  using T = SumOf<Element>;
  const unsigned panel = args.strips == 1 ? blockIdx.x : blockIdx.x / args.strips;
  wait_for_earlier_kernel();
  admit_next_kernel();
  fetch_b(operands.b, args.b_bytes);
  sum_panel<Element, Size, Words>(
      args, panel, blockIdx.x - panel * args.strips, 0, static_cast<const Element*>(operands.b),
      Size, [](T value) { return value; },
      [&](int row, unsigned word, const Word<T, Size>& sums) {
        Word<Element, Size> result;
#pragma unroll
        for (int i = 0; i < Size; ++i) {
          // The factor spreads a complex infinity as the general kernel's alpha does.
          result.at[i] = element_of<Element>({}, T{1} * sums.at[i]);
        }
        auto* const c = static_cast<Element*>(operands.c) + row * args.c_row;
        reinterpret_cast<Word<Element, Size>*>(c)[word] = result;
      });
}

/// A warp adds one word of one cut row.
template <class Element, int Size>
__global__ void __launch_bounds__(stretch_threads)
    add_stretches(const __grid_constant__ StretchArguments args, const Operands operands,
                  const Index first_block) {
  using Sums = Word<SumOf<Element>, Size>;
  Index item =
      (first_block + blockIdx.x) * (stretch_threads / warp_lanes) + threadIdx.x / warp_lanes;
  const Index word = take_digit(item, args.strips.words);
  const Index cut = take_digit(item, args.cut.count);
  if (item >= args.items) return wait_for_earlier_kernel();
  const int row = load_constant(args.cut.rows + cut);
  const int end = load_constant(args.cut.first_stretch + cut + 1);
  int at = load_constant(args.cut.first_stretch + cut) + threadIdx.x % warp_lanes;
  const auto* const parts = static_cast<const Sums*>(args.partial_sums) +
                            (item * args.strips.words + word) * args.stretches;
  const WordStore<Element, Size> store(args.strips, operands,
                                       locate(args.strips.product.batch, 0, item).c);
  wait_for_earlier_kernel();

  Tally<Sums> tally;
  for (; at < end && store.reads_inputs(); at += warp_lanes) tally.add(parts[at]);
  Sums sums = tally.total();
#pragma unroll
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return __shfl_xor_sync(~0U, x, distance); });
  }
  if (threadIdx.x % warp_lanes == 0) store.put(row, word, sums);
}

}  // namespace

Kernel kernel_for(const BundleArguments& args) {
  const BundlePlan& plan = args.plan;
  const Strips& strips = args.strips;
  const Index blocks =
      Index{args.plain.bundles.panels} * plan.strips * strips.product.batch.count();
  const bool plain = plan.plain && blocks <= max_plain_blocks;
  const auto with_words = [&]<class Element, int Size, int Words>() {
    if constexpr (!std::is_integral_v<Element>) {
      if (plain) return reinterpret_cast<const void*>(multiply_plain_bundles<Element, Size, Words>);
    }
    return reinterpret_cast<const void*>(multiply_bundles<Element, Size, Words>);
  };
  const auto entry = [&]<class Element, int Size>(Word<Element, Size>) {
    if constexpr (Size > 1 && sizeof(Element) > 2 && !std::is_integral_v<Element>) {
      if (plan.words == 2) return with_words.template operator()<Element, Size, 2>();
    }
    return with_words.template operator()<Element, Size, 1>();
  };
  const int warps = args.plain.bundles.warps;
  return {with_word(strips, entry), blocks, warps * warp_lanes,
          (warps << plan.team_log) * strips.word * size_of(strips.sum)};
}

Kernel kernel_for(const StretchArguments& args) {
  const auto entry = []<class Element, int Size>(Word<Element, Size>) {
    return reinterpret_cast<const void*>(add_stretches<Element, Size>);
  };
  const Index warps = args.items * args.cut.count * args.strips.words;
  return {with_word(args.strips, entry), ceil_div(warps, stretch_threads / warp_lanes),
          stretch_threads};
}

}  // namespace matloom::cuda
