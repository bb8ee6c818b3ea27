// What the kernels of the segments route have in common: searches among the entries, and a block's
// slice.
#pragma once

#include "gpu/device/entries.hpp"
#include "gpu/sparse/words.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Holds an entry's place, a row, a column or a block's number.
template <bool Plain>
using Position = std::conditional_t<Plain, int, Index>;

/// The first number from `low` on for which `reached` holds, or `high` if there is none. `reached`
/// must also hold for all later numbers. Every lane of the sub-group must make the call.
template <class I, class Reached>
MATLOOM_INLINE I search_together(I low, I high, Reached reached) {
#pragma unroll 1
  while (low < high) {
    const I stride = (high - low + subgroup_lanes - 1) >> subgroup_log;
    const I at = low + static_cast<int>(lane_id() + 1) * stride - 1;
    low += count_bits(ballot(at < high && !reached(at))) * stride;
    high = min(high, low + stride - 1);
  }
  return low;
}

/// Like `take_digit`, but in the type `I`, because a division is much faster in 32 bits.
template <class I>
MATLOOM_INLINE I take_low(I& number, Index extent) {
  using Unsigned = std::make_unsigned_t<I>;
  const I whole = number;
  number = static_cast<I>(static_cast<Unsigned>(whole) / static_cast<Unsigned>(extent));
  return whole - number * static_cast<I>(extent);
}

/// The indices of `Entries`, counted from 0.
template <class I>
class Indices {
 public:
  MATLOOM_DEVICE explicit Indices(const Entries& entries) : entries_(entries) {}

  [[nodiscard]] MATLOOM_DEVICE I count() const { return static_cast<I>(entries_.count); }
  [[nodiscard]] MATLOOM_DEVICE I col(I entry) const { return read(entries_.cols, entry); }
  /// For COO. Past the last entry it is M.
  [[nodiscard]] MATLOOM_DEVICE I row(I entry) const {
    return entry < count() ? read(entries_.rows, entry) : static_cast<I>(entries_.m);
  }
  /// For CSR.
  [[nodiscard]] MATLOOM_DEVICE I start(I row) const { return read(entries_.rows, row); }

  /// Where an index lies, or the low half of one of 64 bits.
  [[nodiscard]] MATLOOM_DEVICE const int* address(const void* array, I at) const {
    return offset_by(static_cast<const int*>(array), Index{at} * entries_.index_bytes);
  }

 private:
  MATLOOM_DEVICE I read(const void* array, I at) const {
    const int* const index = address(array, at);
    const bool wide = sizeof(I) > sizeof(int) && entries_.index_bytes > sizeof(int);
    return (wide ? load_constant(reinterpret_cast<const I*>(index)) : load_constant(index)) -
           entries_.base;
  }

  const Entries& entries_;
};

template <class I>
struct RowSpan {
  I first;
  I end;

  [[nodiscard]] MATLOOM_DEVICE bool is_long(const SegmentPlan& plan) const {
    return end - first >= plan.long_span;
  }
};

/// Where each share starts.
template <bool Plain, class I = Position<Plain>>
class Shares : public Indices<I> {
 public:
  MATLOOM_DEVICE explicit Shares(const SegmentArguments& args)
      : Indices<I>(args.entries), args_(args) {}

  [[nodiscard]] MATLOOM_DEVICE I first_entry(I share) const {
    if (!Plain && args_.plan.snaps) return static_cast<I>(args_.edges[share].entry);
    return min(share * args_.plan.share, this->count());
  }

  [[nodiscard]] MATLOOM_DEVICE I first_row(I share) const {
    if (args_.edges != nullptr) return static_cast<I>(args_.edges[share].row);
    return this->row(share * args_.plan.share);
  }

  [[nodiscard]] MATLOOM_DEVICE RowSpan<I> span(I share) const {
    return {share == 0 ? 0 : first_row(share), first_row(share + 1)};
  }

  /// The first word of a share's head. Its tail follows.
  template <class Sums>
  [[nodiscard]] MATLOOM_DEVICE Sums* head(I slice, I share) const {
    return static_cast<Sums*>(args_.partial_sums) +
           ((slice * static_cast<I>(args_.plan.shares) + share) * 2 << args_.plan.team_log);
  }

  /// The block calls `put(row)` in one of its teams for each of `rows` that has no entry. They lie
  /// in the span of `share`.
  template <class Put>
  MATLOOM_INLINE void for_empty_rows(I share, RowSpan<I> rows, Put put) const {
    const I begin = first_entry(share);
    const I count = first_entry(share + 1) - begin;
    const auto is_empty = [&](I row) {
      if (args_.entries.csr) return this->start(row) == this->start(row + 1);
      return this->row(begin + search(count, [&](I i) { return this->row(begin + i) < row; })) !=
             row;
    };
    const int lane = lane_id();
    const int team_log = args_.plan.team_log;
#pragma unroll 1
    for (I first = rows.first + thread_id() - lane; first < rows.end; first += block_size()) {
      const LaneMask empty = ballot(first + lane < rows.end && is_empty(first + lane));
#pragma unroll 1
      for (int i = lane >> team_log; i < subgroup_lanes && empty >> i != 0;
           i += subgroup_lanes >> team_log) {
        if ((empty >> i & 1) != 0) put(first + i);
      }
    }
  }

 private:
  const SegmentArguments& args_;
};

/// Where a slice lies in B and C.
template <class I>
struct Slice {
  WalkOffset offset;
  I first_word;

  /// `number` counts from the start of the pass.
  MATLOOM_DEVICE Slice(const SegmentArguments& args, I number) {
    I item = static_cast<I>(args.first_slice) + number;
    if (__builtin_expect(args.strips.problem.batch.rank == 0, true)) {
      first_word = item << args.plan.team_log;
    } else {
      first_word = take_low(item, args.plan.strips) << args.plan.team_log;
      offset = locate(args.strips.problem.batch, 0, item);
    }
  }
};

/// Stores one lane's word, which is below `Strips::words`, in any row of any C.
template <class Element, int Size, bool Plain>
class LaneStore {
 public:
  using Sums = Pack<SumOf<Element>, Size>;

  MATLOOM_DEVICE LaneStore(const Strips& strips, const Operands& operands, Index item, Index word)
      : store_(strips, operands, item), word_(word) {}

  /// Adding zero makes +0 of a sum that underflowed to -0, as joining it to another would.
  MATLOOM_INLINE void put(Index row, const Sums& sums) const {
    put_word(store_, row, word_, store_.reads_inputs() ? sums + Sums{} : Sums{});
  }

 private:
  static MATLOOM_OUTLINE void put_word(WordStore<Element, Size> store, Index row, Index word,
                                       Sums sums) {
    store.put(row, word, sums);
  }

  WordStore<Element, Size> store_;
  Index word_;
};

/// The same in a few instructions, for a plan that is `plain`.
template <class Element, int Size>
class LaneStore<Element, Size, true> {
 public:
  using T = SumOf<Element>;
  using Sums = Pack<T, Size>;

  MATLOOM_DEVICE LaneStore(const Strips& strips, const Operands& operands, Index item, int word)
      : c_(static_cast<Element*>(operands.c) + item +
           Index{word * Size} * static_cast<int>(strips.problem.c.strides.col)),
        row_bytes_(static_cast<int>(strips.problem.c.strides.row * sizeof(Element))),
        col_(word * Size),
        store_(Store<T>::scaling(operands.factors)) {}

  MATLOOM_INLINE void put(int row, const Sums& sums) const {
    Element* const to = offset_by(c_, Index{row} * row_bytes_);
    store_once(reinterpret_cast<Pack<Element, Size>*>(to),
               finish_word(store_, {row, col_}, sums, to));
  }

 private:
  Element* c_;
  int row_bytes_;
  int col_;
  Store<T> store_;
};

/// Calls `visit(Pack<Element, Size>{}, std::bool_constant<Plain>{})`.
template <class Visit>
const void* with_variant(const SegmentArguments& args, Visit visit) {
  return with_word(args.strips, [&]<class Element, int Size>(Pack<Element, Size> word) {
    if constexpr (!std::is_integral_v<Element>) {
      if (args.plan.plain) return visit(word, std::true_type{});
    }
    return visit(word, std::false_type{});
  });
}

}  // namespace matloom::gpu::MATLOOM_TARGET
