// A block's copy of its share in shared memory, which is the same for every format and index type.
#pragma once

#include "gpu/routes/segments/shares.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// In place of a row, for an entry that is not the last of its row.
inline constexpr int row_goes_on = -1;

template <class T>
using Step = Pack<T, segment_step>;

/// Loads aligned elements that are read once.
template <class T, class I>
MATLOOM_INLINE Step<T> load_step(const void* array, I at) {
  constexpr int bytes = alignof(Step<T>);
  using Part = Pack<unsigned, bytes / 4>;
  const auto* const from = reinterpret_cast<const Part*>(static_cast<const T*>(array) + at);
  Pack<Part, sizeof(Step<T>) / bytes> parts;
#pragma unroll
  for (int i = 0; i < sizeof(Step<T>) / bytes; ++i) parts.at[i] = load_once(from + i);
  return detail::bit_cast<Step<T>>(parts);
}

/// Unless `Terms` is 0, `values` are already multiplied by B's elements, and there are no `cols`.
/// A lane then loads that many entries at a time.
template <class Element, bool Plain, int Terms, class I = Position<Plain>>
class StagedShare {
 public:
  using T = SumOf<Element>;

  Step<I>* cols;
  Step<I>* ends;  ///< for each entry, the row that it ends
  Step<T>* values;
  int count;  ///< of entries; the last step is filled up with some that end no row

  MATLOOM_DEVICE StagedShare(const SegmentArguments& args, I share, void* memory)
      : args_(args), shares_(args), share_(share), begin_(shares_.first_entry(share)) {
    const int steps = step_count();
    ends = static_cast<Step<I>*>(memory);
    values = reinterpret_cast<Step<T>*>(ends + steps);
    cols = reinterpret_cast<Step<I>*>(values + steps);
    count = static_cast<int>(shares_.first_entry(share + 1) - begin_);
  }

  /// The shared memory after the entries.
  [[nodiscard]] MATLOOM_DEVICE void* rest() const { return cols + (Terms ? 0 : step_count()); }

  /// The whole block calls it. Returns whether the span has an empty row, if it is not long.
  MATLOOM_INLINE bool load(const Element* b, I row_bytes) const {
    const Entries& entries = args_.entries;
    bool gaps = false;
    if constexpr (Terms != 0) {
      gaps = load_terms(b, row_bytes);
    } else {
      gaps = load_entries();
    }
    if (entries.csr) {
      sync_block();
      gaps = mark_ends();
    }
    return any_in_block(gaps || (!Plain && shares_.count() == 0));
  }

 private:
  [[nodiscard]] MATLOOM_DEVICE int step_count() const {
    return (Terms ? args_.plan.threads : args_.plan.teams()) * args_.plan.steps;
  }

  MATLOOM_INLINE bool load_entries() const {
    const Entries& entries = args_.entries;
    // Loading a chunk also reads the row of the entry after it, so the matrix's last entry is
    // always loaded singly.
    const int chunked =
        entries.chunks
            ? static_cast<int>(min(I{count}, shares_.count() - 1 - begin_)) & -segment_step
            : 0;
    bool gaps = false;
#pragma unroll 1
    for (int at = thread_id() * segment_step; at < chunked; at += block_size() * segment_step) {
      gaps |= entries.index_bytes == sizeof(int) ? load_chunks<int>(at) : load_chunks<Index>(at);
    }
    // The rest go to the threads from the last one down, since the first ones are busy with chunks.
#pragma unroll 1
    for (int at = chunked + block_size() - 1 - thread_id(); (at & -segment_step) < count;
         at += block_size()) {
      gaps |= load_one(at);
    }
    return gaps;
  }

  /// Neighbouring lanes take neighbouring entries, whose elements of B often share a cache line.
  /// Past the last entry they take that one again.
  MATLOOM_INLINE bool load_terms(const Element* b, int row_bytes) const {
    constexpr int round = Terms * subgroup_lanes;
    const Entries& entries = args_.entries;
    const int lane = lane_id();
    const int length = args_.plan.steps * segment_step * subgroup_lanes;
    const int first = subgroup_id() * length;
    const int last = shares_.count() - 1;
    const int past_rows = static_cast<int>(entries.m) + entries.base;
    if (const int later = round + lane * (length - round) / subgroup_lanes; length > round) {
      prefetch(min(begin_ + first + later, last));
    }
    bool gaps = false;
    int at = first + lane;
#pragma unroll 1
    do {
      Pack<int, Terms> own_cols, rows, next_rows;
      Pack<T, Terms> factors;
      const int left =
          entries.csr ? -1 : last - begin_ - at;  // row indices after this lane's first
#pragma unroll
      for (int j = 0; j < Terms; ++j) {
        const int entry = min(begin_ + at + j * subgroup_lanes, last);
        own_cols.at[j] = load_once(shares_.address(entries.cols, entry));
        factors.at[j] = oriented(value(entry), args_.strips.problem);
        rows.at[j] = next_rows.at[j] = past_rows;
        const int* const row = shares_.address(entries.rows, entry);
        if (j * subgroup_lanes <= left) rows.at[j] = load_constant(row);
        if (j * subgroup_lanes < left)
          next_rows.at[j] = load_constant(offset_by(row, entries.index_bytes));
      }
      Pack<Element, 1> loaded[Terms];
#pragma unroll
      for (int j = 0; j < Terms; ++j) {
        loaded[j] = load_constant(reinterpret_cast<const Pack<Element, 1>*>(
            offset_by(b, Index{own_cols.at[j] - entries.base} * row_bytes)));
      }
      gaps |= begin_ + at == 0 && rows.at[0] != entries.base;
#pragma unroll
      for (int j = 0; j < Terms; ++j) {
        const int place = at + j * subgroup_lanes;
        const int step = next_rows.at[j] - rows.at[j];
        reinterpret_cast<int*>(ends)[place] = step != 0 ? rows.at[j] - entries.base : row_goes_on;
        gaps |= step > 1;
        Pack<T, 1> term{};
        add_terms(term, factors.at[j], loaded[j]);
        reinterpret_cast<T*>(values)[place] = term.at[0];
      }
    } while ((at += round) < first + length);
    return gaps;
  }

  [[nodiscard]] MATLOOM_DEVICE T value(I entry) const {
    const void* const all = args_.entries.values;
    return has_halves() ? Reader({}, false)(static_cast<const Element*>(all)[entry])
                        : static_cast<const T*>(all)[entry];
  }

  template <class Stored>
  MATLOOM_INLINE bool load_chunks(int at) const {
    const Entries& entries = args_.entries;
    const I entry = begin_ + at;
    const Step<Stored> stored_cols = load_step<Stored>(entries.cols, entry);
    Step<Stored> rows{};
    I next_row = 0;
    if (!entries.csr) {
      rows = load_step<Stored>(entries.rows, entry);
      next_row = static_cast<I>(
          load_constant(static_cast<const Stored*>(entries.rows) + entry + segment_step));
    }
    Step<T> factors;
    if (has_halves()) {
      const Step<Element> halves = load_step<Element>(entries.values, entry);
#pragma unroll
      for (int j = 0; j < segment_step; ++j) factors.at[j] = Reader({}, false)(halves.at[j]);
    } else {
      factors = load_step<T>(entries.values, entry);
    }
    if (const int later = at + block_size() * segment_step; later < count) {
      prefetch(begin_ + later);
    }

    Step<I> own_cols, own_ends;
    bool gaps = false;
#pragma unroll
    for (int j = segment_step - 1; j >= 0; next_row = static_cast<I>(rows.at[j--])) {
      const auto row = static_cast<I>(rows.at[j]);
      own_cols.at[j] = static_cast<I>(stored_cols.at[j]) - entries.base;
      own_ends.at[j] = row != next_row ? row - entries.base : row_goes_on;
      gaps |= next_row - row > 1;
      factors.at[j] = oriented(factors.at[j], args_.strips.problem);
    }
    gaps |= entry == 0 && rows.at[0] != entries.base;
    const unsigned step = static_cast<unsigned>(at) / segment_step;
    cols[step] = own_cols;
    ends[step] = own_ends;
    values[step] = factors;
    return gaps;
  }

  MATLOOM_INLINE void prefetch(I entry) const {
    const Entries& entries = args_.entries;
    prefetch_to_l2(shares_.address(entries.cols, entry));
    prefetch_to_l2(offset_by(entries.values, entry * (has_halves() ? sizeof(Element) : sizeof(T))));
    if (!entries.csr) prefetch_to_l2(shares_.address(entries.rows, entry));
  }

  MATLOOM_INLINE bool load_one(int at) const {
    const I entry = begin_ + min(at, count - 1);
    const T factor = value(entry);
    const I col = shares_.col(entry);
    const bool has_row = !args_.entries.csr && at < count;
    const I row = shares_.row(has_row ? entry : shares_.count());
    const I next_row = shares_.row(has_row ? entry + 1 : shares_.count());
    reinterpret_cast<I*>(cols)[at] = col;
    reinterpret_cast<I*>(ends)[at] = row != next_row ? row : row_goes_on;
    reinterpret_cast<T*>(values)[at] = oriented(factor, args_.strips.problem);
    return next_row - row > 1 || (has_row && entry == 0 && row != 0);
  }

  /// For CSR, marks each entry that ends a row. It goes row by row, or entry by entry if the span
  /// is long.
  MATLOOM_INLINE bool mark_ends() const {
    const RowSpan<I> span = shares_.span(share_);
    const bool is_long = span.is_long(args_.plan);
    const int items = is_long ? count : static_cast<int>(span.end - span.first);
    bool gaps = false;
#pragma unroll 1
    for (int i = thread_id(); i < items; i += block_size()) {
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

  [[nodiscard]] MATLOOM_DEVICE bool has_halves() const {
    return sizeof(Element) < sizeof(T) && args_.entries.halves;
  }

  const SegmentArguments& args_;
  Shares<Plain> shares_;
  I share_;
  I begin_;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
