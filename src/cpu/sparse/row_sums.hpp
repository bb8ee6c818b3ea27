// One thread's sums of rows of a product of two sparse matrices.
//
// A row's terms are added in the order of A's entries, whichever way they are collected. If its
// columns lie within a window, each has a place of its own there. If not, the terms are sorted by
// column, after the row has been halved until they fit.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "cpu/sparse/sorted_rows.hpp"

namespace matloom::cpu {

struct ColumnRange {
  Index first = 0;
  Index end = std::numeric_limits<Index>::max();

  [[nodiscard]] bool is_whole() const { return first == 0 && end == ColumnRange{}.end; }
};

/// Where a row's entries go. Without `cols`, `values` is the row of a dense matrix.
struct EntrySink {
  void* cols;
  bool wide;
  std::byte* values;
  Index next;
};

/// A type of its own, so that the compiler knows that writing one changes nothing else.
enum class Seen : std::uint8_t { no, yes };

/// A bit for each of 64 marks, which it clears.
inline std::uint64_t take_marks(Seen* marks) {
  std::uint64_t words[8], bits = 0;
  std::memcpy(words, marks, sizeof words);
  std::memset(marks, 0, sizeof words);
  // The product gathers the lowest bit of each byte in the highest byte.
  for (int i = 0; i < 8; ++i) bits |= words[i] * 0x0102'0408'1020'4080 >> 56 << 8 * i;
  return bits;
}

/// The parts of a thread's scratch.
struct RowScratch {
  static constexpr Index most_sorted = 1 << 16;
  /// Each of three levels of bits has one for each word of the level before.
  static constexpr int levels = 3;

  RowScratch(Index window_cols, Index terms, Index sum_bytes)
      : window(round_up(window_cols, 64)), sortable(std::min(terms, most_sorted)) {
    Layout layout;
    sums = layout.add(window * sum_bytes);
    seen = layout.add(window);
    list = layout.add((window + 1) * 4);
    for (int i = 0; i < levels; ++i) bits[i] = layout.add(((window >> 6 * (i + 1)) + 1) * 8);
    sorted = layout.add(sortable * (16 + sum_bytes));
    bytes = layout.size();
  }

  Index window;
  Index sortable;
  Index sums, seen, list, bits[levels], sorted, bytes;
};

/// Walks the terms of a row. `I` is the type of B's indices, whose columns are sorted.
template <class I>
class RowTerms {
 protected:
  /// Columns here count from B's base.
  struct Survey {
    Index terms = 0;
    Index low = std::numeric_limits<Index>::max();
    Index high = -1;

    [[nodiscard]] Index span() const { return high - low + 1; }
    /// Whether it is quicker to search the window for its entries than to list and sort them.
    [[nodiscard]] bool is_crowded() const { return span() <= 8 * terms; }
  };

  RowTerms(const SortedRows& a, const SortedRows& b, const RowScratch& parts, std::byte* scratch)
      : a_(a), b_(b), cols_(static_cast<const I*>(b.cols)), parts_(parts), scratch_(scratch) {}

  /// Calls `visit(entry, first, last)` with each entry of A, and the entries of B that it meets.
  template <class Visit>
  [[gnu::always_inline]] void for_each_entry(Index row, ColumnRange range, Visit visit) const {
    const I* const starts = static_cast<const I*>(b_.starts);
    const Index a_base = a_.base, b_base = b_.base, end = a_.start(row + 1);
    const bool whole = range.is_whole();
    for (Index entry = a_.start(row); entry < end; ++entry) {
      const Index k = a_.stored_col(entry) - a_base;
      Index first = starts[k] - b_base, last = starts[k + 1] - b_base;
      if (!whole) {
        first = std::lower_bound(cols_ + first, cols_ + last, range.first + b_base) - cols_;
        last = std::upper_bound(cols_ + first, cols_ + last, range.end - 1 + b_base) - cols_;
      }
      visit(entry, first, last);
    }
  }

  /// Calls one of the two for each part of the range that has terms, from left to right.
  template <class InWindow, class BySorting>
  void for_each_part(Index row, ColumnRange range, InWindow in_window, BySorting by_sorting) const {
    Survey found;
    for_each_entry(row, range, [&](Index, Index first, Index last) {
      if (first == last) return;
      found = {found.terms + last - first, std::min<Index>(found.low, cols_[first]),
               std::max<Index>(found.high, cols_[last - 1])};
    });
    if (found.terms == 0) return;
    if (found.high - found.low < parts_.window) return in_window(range, found);
    if (found.terms <= parts_.sortable) return by_sorting(range);
    const Index low = found.low - b_.base, end = found.high - b_.base + 1;
    const Index middle = low + (end - low) / 2;
    for_each_part(row, {low, middle}, in_window, by_sorting);
    for_each_part(row, {middle, end}, in_window, by_sorting);
  }

  template <class T>
  [[nodiscard]] T* part(Index offset) const {
    return reinterpret_cast<T*>(scratch_ + offset);
  }

  /// The window is cleared only as far as rows reach. Returns what is still to be cleared.
  std::pair<Index, Index> reach(const Survey& found) {
    const Index before = cleared_;
    cleared_ = std::max(cleared_, round_up(found.span(), 64));
    return {before, cleared_ - before};
  }

  const SortedRows& a_;
  const SortedRows& b_;
  const I* cols_;
  const RowScratch& parts_;
  std::byte* scratch_;
  Index cleared_ = 0;
};

template <class I>
class RowCounter : RowTerms<I> {
  using Base = RowTerms<I>;

 public:
  RowCounter(const SortedRows& a, const SortedRows& b, const RowScratch& parts, std::byte* scratch)
      : Base(a, b, parts, scratch) {}

  Index count(Index row, ColumnRange whole) {
    Index entries = 0;
    const I* const cols = this->cols_;
    const auto in_window = [&](ColumnRange range, const typename Base::Survey& found) {
      auto* const stamps = this->template part<std::uint32_t>(this->parts_.list);
      if (++stamp_ == 0) {
        stamp_ = 1;
        this->cleared_ = 0;
      }
      Seen* const seen = this->template part<Seen>(this->parts_.seen);
      if (const auto [from, fresh] = this->reach(found); fresh > 0) {
        std::fill_n(stamps + from, fresh, 0);
        std::fill_n(seen + from, fresh, Seen::no);
      }
      if (found.is_crowded()) {
        this->for_each_entry(row, range, [&, low = found.low](Index, Index i, Index last) {
#pragma GCC unroll 4
          for (; i < last; ++i) seen[cols[i] - low] = Seen::yes;
        });
        for (Index at = 0; at < found.span(); at += 64)
          entries += std::popcount(take_marks(seen + at));
        return;
      }
      Index distinct = 0;
      this->for_each_entry(row, range,
                           [&, stamp = stamp_, low = found.low](Index, Index i, Index last) {
                             for (; i < last; ++i)
                               distinct += std::exchange(stamps[cols[i] - low], stamp) != stamp;
                           });
      entries += distinct;
    };
    const auto by_sorting = [&](ColumnRange range) {
      I* const list = this->template part<I>(this->parts_.sorted);
      I* end = list;
      this->for_each_entry(row, range, [&](Index, Index first, Index last) {
        end = std::copy(cols + first, cols + last, end);
      });
      std::sort(list, end);
      entries += std::unique(list, end) - list;
    };
    this->for_each_part(row, whole, in_window, by_sorting);
    return entries;
  }

 private:
  std::uint32_t stamp_ = 0;  ///< of the columns that the current row has met
};

/// Sorts distinct numbers below `span`. The bits are all clear before and after.
inline void sort_places(std::int32_t* places, Index count, Index span, std::uint64_t* const* bits) {
  constexpr int few = 32;
  if (count <= few) {
    // Each goes behind as many as are less, which vectors count without a branch.
    using Four = std::int32_t __attribute__((vector_size(16)));
    Four given[few / 4];
    const Index fours = (count + 3) / 4;
    std::memcpy(given, places, sizeof given);
    for (Index i = 0; i < fours; ++i) {
      Four less{};
      for (Index j = 0; j < count; ++j) less -= given[j / 4][j % 4] < given[i];
      for (Index j = 0; j < std::min<Index>(4, count - 4 * i); ++j) places[less[j]] = given[i][j];
    }
    return;
  }
  std::uint64_t *const low = bits[0], *const middle = bits[1], *const high = bits[2];
  const auto for_each_bit = [](std::uint64_t* words, Index at, auto visit) {
    for (std::uint64_t word = std::exchange(words[at], 0); word != 0; word &= word - 1)
      visit(at * 64 + std::countr_zero(word));
  };
  const auto put = [&](Index place) { *places++ = static_cast<std::int32_t>(place); };
  const auto set = [](std::uint64_t* words, Index bit) {
    words[bit >> 6] |= std::uint64_t{1} << (bit & 63);
  };
  if (span <= 64 * count) {
    for (Index i = 0; i < count; ++i) set(low, places[i]);
    for (Index at = 0; at * 64 < span; ++at) for_each_bit(low, at, put);
    return;
  }
  for (Index i = 0; i < count; ++i) {
    set(low, places[i]);
    set(middle, places[i] >> 6);
    set(high, places[i] >> 12);
  }
  for (Index at = 0; at << 18 < span; ++at) {
    for_each_bit(high, at, [&](Index i) {
      for_each_bit(middle, i, [&](Index j) { for_each_bit(low, j, put); });
    });
  }
}

template <class I, class Value>
class RowSummer : RowTerms<I> {
  using Base = RowTerms<I>;
  using Math = Numbers<Value>;
  using Sum = typename Math::Sum;

 public:
  RowSummer(const SortedRows& a, const SortedRows& b, const Problem& p, const RowScratch& parts,
            std::byte* scratch)
      : Base(a, b, parts, scratch),
        flips_a_(p.a.conjugate != p.b.conjugate),
        flips_sums_(p.b.conjugate) {
    for (int i = 0; i < RowScratch::levels; ++i)
      bits_[i] = this->template part<std::uint64_t>(parts.bits[i]);
    std::memset(bits_[0], 0, parts.sorted - parts.bits[0]);
  }

  void sum(Index row, ColumnRange whole, EntrySink& sink) {
    this->for_each_part(
        row, whole,
        [&](ColumnRange range, const auto& found) { sum_in_window(row, range, found, sink); },
        [&](ColumnRange range) { sum_by_sorting(row, range, sink); });
  }

 private:
  /// To conjugate B, we conjugate A and the sum.
  [[nodiscard]] Sum factor(Index entry) const {
    return Math::oriented(reinterpret_cast<const Value*>(this->a_.values.data)[entry], flips_a_);
  }
  [[nodiscard]] const Value* b_values() const {
    return reinterpret_cast<const Value*>(this->b_.values.data);
  }

  [[gnu::always_inline]] void put(EntrySink& sink, Index col, Sum sum) const {
    const auto value = static_cast<Value>(Math::oriented(sum, flips_sums_));
    reinterpret_cast<Value*>(sink.values)[sink.cols == nullptr ? col : sink.next] = value;
    if (sink.cols == nullptr) return;
    if (sink.wide) {
      static_cast<std::int64_t*>(sink.cols)[sink.next++] = col;
    } else {
      static_cast<std::int32_t*>(sink.cols)[sink.next++] = static_cast<std::int32_t>(col);
    }
  }

  void sum_in_window(Index row, ColumnRange range, const typename Base::Survey& found,
                     EntrySink& to) {
    Sum* const sums = this->template part<Sum>(this->parts_.sums);
    Seen* const seen = this->template part<Seen>(this->parts_.seen);
    auto* const list = this->template part<std::int32_t>(this->parts_.list);
    if (const auto [from, fresh] = this->reach(found); fresh > 0) {
      std::fill_n(sums + from, fresh, Sum{});
      std::fill_n(seen + from, fresh, Seen::no);
    }
    const I* const cols = this->cols_;
    const Value* const values = b_values();
    const Index low = found.low;
    const Index first_col = low - this->b_.base;
    if (found.is_crowded()) {
      this->for_each_entry(row, range, [&](Index entry, Index i, Index last) {
        const Sum x = factor(entry);
#pragma GCC unroll 4
        for (; i < last; ++i) {
          const Index place = cols[i] - low;
          sums[place] += Math::product(x, values[i]);
          seen[place] = Seen::yes;
        }
      });
      EntrySink sink = to;
      for (Index at = 0; at < found.span(); at += 64) {
        for (std::uint64_t bits = take_marks(seen + at); bits != 0; bits &= bits - 1) {
          const Index place = at + std::countr_zero(bits);
          put(sink, first_col + place, std::exchange(sums[place], Sum{}));
        }
      }
      to.next = sink.next;
      return;
    }
    Index count = 0;
    this->for_each_entry(row, range, [&](Index entry, Index i, Index last) {
      // No branch depends on whether a column is new.
      for (const Sum x = factor(entry); i < last; ++i) {
        const Index place = cols[i] - low;
        sums[place] += Math::product(x, values[i]);
        list[count] = static_cast<std::int32_t>(place);
        count += 1 - static_cast<int>(std::exchange(seen[place], Seen::yes));
      }
    });
    if (to.cols != nullptr && this->a_.start(row + 1) - this->a_.start(row) > 1)
      sort_places(list, count, found.span(), bits_);
    EntrySink sink = to;
    for (Index i = 0; i < count; ++i) {
      const Index place = list[i];
      seen[place] = Seen::no;
      put(sink, first_col + place, std::exchange(sums[place], Sum{}));
    }
    to.next = sink.next;
  }

  void sum_by_sorting(Index row, ColumnRange range, EntrySink& sink) {
    struct Term {
      I col;
      int number;
      Sum value;
    };
    Term* const terms = this->template part<Term>(this->parts_.sorted);
    int count = 0;
    this->for_each_entry(row, range, [&](Index entry, Index i, Index last) {
      for (; i < last; ++i, ++count)
        terms[count] = {this->cols_[i], count, Math::product(factor(entry), b_values()[i])};
    });
    std::sort(terms, terms + count, [](const Term& x, const Term& y) {
      return x.col != y.col ? x.col < y.col : x.number < y.number;
    });
    for (int i = 0; i < count;) {
      const I col = terms[i].col;
      Sum sum{};
      for (; i < count && terms[i].col == col; ++i) sum += terms[i].value;
      put(sink, col - this->b_.base, sum);
    }
  }

  bool flips_a_;
  bool flips_sums_;
  std::uint64_t* bits_[RowScratch::levels];
};

}  // namespace matloom::cpu
