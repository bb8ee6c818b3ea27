// What the kernels of routes/segments.hpp share: searches among the entries, and a block's slice.
#pragma once

#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/sparse/segments.hpp"
#include "cuda/sparse/words.cuh"

namespace matloom::cuda {

inline constexpr unsigned all_lanes = ~0U;

/// An element of `entries.rows` or `entries.cols`, counted from 0.
__device__ __forceinline__ Index index_at(const Entries& entries, const void* array, Index at) {
  return (entries.wide ? load_constant(static_cast<const Index*>(array) + at)
                       : load_constant(static_cast<const int*>(array) + at)) -
         entries.base;
}

/// For COO. Past the last entry it is M.
__device__ __forceinline__ Index row_at(const Entries& entries, Index entry) {
  return entry < entries.count ? index_at(entries, entries.rows, entry) : entries.m;
}

/// For CSR.
__device__ __forceinline__ Index start_of(const Entries& entries, Index row) {
  return index_at(entries, entries.rows, row);
}

/// The first number from `low` on that `reached` holds for, or `high`. It holds for all later ones.
template <class Reached>
__device__ __forceinline__ Index search(Index low, Index high, Reached reached) {
#pragma unroll 1
  while (low < high) {
    const Index middle = (low + high) >> 1;
    if (reached(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// The same, by a whole warp and in a fifth of the steps.
template <class Reached>
__device__ __forceinline__ Index search_together(Index low, Index high, Reached reached) {
#pragma unroll 1
  while (low < high) {
    const Index stride = (high - low + warp_lanes - 1) / warp_lanes;
    const Index at = low + (threadIdx.x % warp_lanes + 1) * stride - 1;
    low += __popc(__ballot_sync(all_lanes, at < high && !reached(at))) * stride;
    high = min(high, low + stride - 1);
  }
  return low;
}

__device__ __forceinline__ Index first_entry(const SegmentArguments& args, Index share) {
  return args.plan.snaps ? args.edges[share].entry
                         : min(share * args.plan.share, args.entries.count);
}

__device__ __forceinline__ Index first_row(const SegmentArguments& args, Index share) {
  return args.edges != nullptr ? args.edges[share].row
                               : row_at(args.entries, share * args.plan.share);
}

struct RowSpan {
  Index first;
  Index end;

  [[nodiscard]] __device__ bool is_long(const SegmentPlan& plan) const {
    return end - first >= plan.long_span;
  }
};

__device__ __forceinline__ RowSpan span_of(const SegmentArguments& args, Index share) {
  return {share == 0 ? 0 : first_row(args, share), first_row(args, share + 1)};
}

/// Where a slice lies in B and C.
struct Slice {
  BatchOffset offset;
  Index first_word = 0;

  /// `number` counts from the start of the pass.
  __device__ Slice(const SegmentArguments& args, Index number) {
    Index item = args.first_slice + number;
    if (args.strips.product.batch.rank == 0) {
      first_word = item << args.plan.team_log;
    } else {
      first_word = take_digit(item, args.plan.strips) << args.plan.team_log;
      offset = locate(args.strips.product.batch, 0, item);
    }
  }
};

/// The first word of a share's head. Its tail follows.
template <class Sums>
__device__ __forceinline__ Sums* head_of(const SegmentArguments& args, Index slice, Index share) {
  return static_cast<Sums*>(args.partial_sums) +
         ((slice * args.plan.shares + share) * 2 << args.plan.team_log);
}

/// The block calls `put(row)` in one of its teams for each of `rows` that has no entry. They lie in
/// the span of `share`.
template <class Put>
__device__ __forceinline__ void for_empty_rows(const SegmentArguments& args, Index share,
                                               RowSpan rows, Put put) {
  const Entries& entries = args.entries;
  const auto is_empty = [&](Index row) {
    if (entries.csr) return start_of(entries, row) == start_of(entries, row + 1);
    const auto reached = [&](Index at) { return index_at(entries, entries.rows, at) >= row; };
    return row_at(entries, search(first_entry(args, share), first_entry(args, share + 1),
                                  reached)) != row;
  };
  const unsigned lane = threadIdx.x % warp_lanes;
#pragma unroll 1
  for (Index first = rows.first + threadIdx.x - lane; first < rows.end; first += blockDim.x) {
    const unsigned empty =
        __ballot_sync(all_lanes, first + lane < rows.end && is_empty(first + lane));
#pragma unroll 1
    for (unsigned i = lane >> args.plan.team_log; i < warp_lanes && empty >> i != 0;
         i += warp_lanes >> args.plan.team_log) {
      if ((empty >> i & 1) != 0) put(first + i);
    }
  }
}

/// Stores one lane's word in any row of any C.
template <class Element, int Size, bool Plain>
class LaneStore {
 public:
  using Sums = Word<SumOf<Element>, Size>;

  __device__ LaneStore(const Strips& strips, const Operands& operands, Index item, Index word)
      : store_(strips, operands, item), word_(word), present_(word < strips.words) {}

  /// Adding zero makes +0 of a sum that underflowed to -0, as joining it to another would.
  __device__ __forceinline__ void put(Index row, const Sums& sums) const {
    if (present_) put_word(store_, row, word_, store_.reads_inputs() ? sums + Sums{} : Sums{});
  }

 private:
  static __device__ __noinline__ void put_word(WordStore<Element, Size> store, Index row,
                                               Index word, Sums sums) {
    store.put(row, word, sums);
  }

  WordStore<Element, Size> store_;
  Index word_;
  bool present_;
};

/// The same in a few instructions, for a plan that is `plain`.
template <class Element, int Size>
class LaneStore<Element, Size, true> {
 public:
  using T = SumOf<Element>;
  using Sums = Word<T, Size>;

  __device__ LaneStore(const Strips& strips, const Operands& operands, Index item, Index word)
      : c_(static_cast<Element*>(operands.c) + item + word * Size * strips.product.c.strides.col),
        row_bytes_(static_cast<int>(strips.product.c.strides.row * sizeof(Element))),
        present_(word < strips.words) {
    if constexpr (is_complex_sum<T>) {
      alpha_.real = operands.alpha.real;
      alpha_.imag = operands.alpha.imag;
    } else {
      alpha_ = operands.alpha.real;
    }
  }

  __device__ __forceinline__ void put(int row, const Sums& sums) const {
    Word<Element, Size> word;
#pragma unroll
    for (int i = 0; i < Size; ++i) word.at[i] = element_of<Element>({}, alpha_ * sums.at[i]);
    using Bits = Raw<sizeof(word)>;
    auto* const to = reinterpret_cast<Bits*>(offset_by(c_, Index{row} * row_bytes_));
    if (present_) *to = detail::bit_cast<Bits>(word);
  }

 private:
  Element* c_;
  int row_bytes_;
  bool present_;
  T alpha_;
};

/// Calls `visit(Word<Element, Size>{}, std::bool_constant<Plain>{})`.
template <class Visit>
const void* with_variant(const SegmentArguments& args, Visit visit) {
  return with_word(args.strips, [&]<class Element, int Size>(Word<Element, Size> word) {
    if constexpr (!std::is_integral_v<Element>) {
      if (args.plan.plain) return reinterpret_cast<const void*>(visit(word, std::true_type{}));
    }
    return reinterpret_cast<const void*>(visit(word, std::false_type{}));
  });
}

}  // namespace matloom::cuda
