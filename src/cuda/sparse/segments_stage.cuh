// A block's copy of its share in shared memory, which is the same for every format and index type.
#pragma once

#include "cuda/ptx/global.cuh"
#include "cuda/sparse/segments.cuh"

namespace matloom::cuda {

/// In place of a row, for an entry that is not the last of its row.
inline constexpr int row_goes_on = -1;

template <class T>
using Step = Word<T, segment_step>;

/// Loads aligned elements that are read once.
template <class T, class I>
__device__ __forceinline__ Step<T> load_step(const void* array, I at) {
  constexpr int bytes = alignof(Step<T>);
  const auto* const from = reinterpret_cast<const Raw<bytes>*>(static_cast<const T*>(array) + at);
  Word<Raw<bytes>, sizeof(Step<T>) / bytes> parts;
#pragma unroll
  for (int i = 0; i < sizeof(Step<T>) / bytes; ++i) parts.at[i] = __ldg(from + i);
  return detail::bit_cast<Step<T>>(parts);
}

template <class Element, bool Plain, class I = Position<Plain>>
class StagedShare {
 public:
  using T = SumOf<Element>;

  Step<I>* cols;
  Step<I>* ends;  ///< for each entry, the row that it ends
  Step<T>* values;
  int count;  ///< of entries; the last step is filled up with entries of column 0 that end no row

  __device__ StagedShare(const SegmentArguments& args, I share, void* memory)
      : args_(args), shares_(args), share_(share), begin_(shares_.first_entry(share)) {
    const int steps = step_count();
    cols = static_cast<Step<I>*>(memory);
    ends = cols + steps;
    values = reinterpret_cast<Step<T>*>(ends + steps);
    count = static_cast<int>(shares_.first_entry(share + 1) - begin_);
  }

  /// The shared memory after the entries.
  [[nodiscard]] __device__ void* rest() const { return values + step_count(); }

  /// The whole block calls it. Returns whether the span has an empty row, if it is not long.
  __device__ __forceinline__ bool load() const {
    const Entries& entries = args_.entries;
    bool gaps = false;
#pragma unroll 1
    for (int at = threadIdx.x * segment_step; at < count; at += blockDim.x * segment_step) {
      const I entry = begin_ + at;
      if (__builtin_expect(!entries.chunks || entry + segment_step >= shares_.count(), false)) {
        gaps |= load_singly(at);
      } else if (entries.wide) {
        gaps |= load_chunks<Index>(at);
      } else {
        gaps |= load_chunks<int>(at);
      }
    }
    if (entries.csr) {
      __syncthreads();
      gaps = mark_ends();
    } else if (share_ == 0 && threadIdx.x == 0) {
      gaps |= shares_.row(0) != 0;
    }
    return __syncthreads_or(gaps) != 0;
  }

 private:
  [[nodiscard]] __device__ int step_count() const { return args_.plan.teams() * args_.plan.steps; }

  template <class Stored>
  __device__ __forceinline__ bool load_chunks(int at) const {
    const Entries& entries = args_.entries;
    const I entry = begin_ + at;
    const Step<Stored> stored_cols = load_step<Stored>(entries.cols, entry);
    Step<Stored> rows{};
    I next_row = 0;
    if (!entries.csr) {
      rows = load_step<Stored>(entries.rows, entry);
      next_row = static_cast<I>(load_constant(static_cast<const Stored*>(entries.rows) + entry + segment_step));
    }
    Step<T> factors;
    if (has_halves()) {
      const Step<Element> halves = load_step<Element>(entries.values, entry);
#pragma unroll
      for (int j = 0; j < segment_step; ++j) factors.at[j] = Reader({}, false)(halves.at[j]);
    } else {
      factors = load_step<T>(entries.values, entry);
    }
    if (const int later = at + blockDim.x * segment_step; later < count) {
      prefetch<Stored>(begin_ + later);
    }
    if (const I later = entry + args_.plan.ahead * args_.plan.share;
        args_.plan.ahead != 0 && later < shares_.count() && threadIdx.x % 2 == 0) {
      prefetch<Stored>(later);
    }

    Step<I> own_cols, own_ends;
    bool gaps = false;
#pragma unroll
    for (int j = segment_step - 1; j >= 0; next_row = static_cast<I>(rows.at[j--])) {
      const auto row = static_cast<I>(rows.at[j]);
      own_cols.at[j] = static_cast<I>(stored_cols.at[j]) - entries.base;
      own_ends.at[j] = row != next_row ? row - entries.base : row_goes_on;
      gaps |= next_row - row > 1;
      factors.at[j] = oriented(factors.at[j], args_.strips.product);
    }
    const unsigned step = static_cast<unsigned>(at) / segment_step;
    cols[step] = own_cols;
    ends[step] = own_ends;
    values[step] = factors;
    return gaps;
  }

  template <class Stored>
  __device__ __forceinline__ void prefetch(I entry) const {
    const Entries& entries = args_.entries;
    prefetch_to_l2(static_cast<const Stored*>(entries.cols) + entry);
    prefetch_to_l2(offset_by(entries.values, entry * (has_halves() ? sizeof(Element) : sizeof(T))));
    if (!entries.csr) prefetch_to_l2(static_cast<const Stored*>(entries.rows) + entry);
  }

  __device__ __forceinline__ bool load_singly(int first) const {
    const Entries& entries = args_.entries;
    bool gaps = false;
#pragma unroll 1
    for (int at = first; at < first + segment_step; ++at) {
      const I entry = begin_ + at;
      I col = 0, row = 0, next_row = 0;
      T value{};
      if (at < count) {
        value = has_halves() ? Reader({}, false)(static_cast<const Element*>(entries.values)[entry])
                             : static_cast<const T*>(entries.values)[entry];
        col = shares_.col(entry);
        if (!entries.csr) {
          row = shares_.row(entry);
          next_row = shares_.row(entry + 1);
        }
      }
      reinterpret_cast<I*>(cols)[at] = col;
      reinterpret_cast<I*>(ends)[at] = row != next_row ? row : row_goes_on;
      reinterpret_cast<T*>(values)[at] = oriented(value, args_.strips.product);
      gaps |= next_row - row > 1;
    }
    return gaps;
  }

  /// For CSR: row by row, or entry by entry if the span is long.
  __device__ __forceinline__ bool mark_ends() const {
    const RowSpan<I> span = shares_.span(share_);
    const bool is_long = span.is_long(args_.plan);
    const int items = is_long ? count : static_cast<int>(span.end - span.first);
    bool gaps = false;
#pragma unroll 1
    for (int i = threadIdx.x; i < items; i += blockDim.x) {
      const auto is_before = [&](I j) { return shares_.start(span.first + j + 1) <= begin_ + i; };
      const I row = span.first + (is_long ? search(span.end - span.first, is_before) : i);
      if (row == span.end) break;
      const I end = shares_.start(row + 1);
      if (shares_.start(row) == end) {
        gaps = true;
      } else if (!is_long || end - 1 == begin_ + i) {
        reinterpret_cast<I*>(ends)[end - 1 - begin_] = row;
      }
    }
    return gaps;
  }

  [[nodiscard]] __device__ bool has_halves() const {
    return sizeof(Element) < sizeof(T) && args_.entries.halves;
  }

  const SegmentArguments& args_;
  Shares<Plain> shares_;
  I share_;
  I begin_;
};

}  // namespace matloom::cuda
