// For the rows that no other method suits, however long. The terms of several rows are listed,
// sorted by row and column, and added up. All of the GPU works on each step, so no row holds it up.
// The sums are kept until the result has its place.
#pragma once

#include <algorithm>
#include <vector>

#include "gpu/device/each.hpp"
#include "gpu/routes/results/methods.hpp"
#include "gpu/sparse/scan.hpp"
#include "gpu/sparse/sorting.hpp"
#include "gpu/sparse/words.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Some of the rows of this method.
struct Listed {
  const int* rows;
  const Index* terms_before;  ///< among all such rows; one more follows
  int count;
  int col_bits;
};

struct Origin {
  int a;  ///< entries
  int b;
};

template <class Word>
struct ListTerms {
  Rows a;
  Rows b;
  const Index* terms_before_entry;
  Listed listed;
  Pairs<Word> pairs;
  Origin* origins;

  MATLOOM_DEVICE void operator()(Index i) const {
    const Index* const before = listed.terms_before;
    const Index among_rows = before[0] + i;
    const int rank = search(listed.count, [&](int x) { return before[x + 1] <= among_rows; });
    const int row = listed.rows[rank], first = a.starts[row];
    const Index term = among_rows - before[rank] + terms_before_entry[first];
    const int entry = first + search(a.length(row), [&](int x) {
                        return terms_before_entry[first + x + 1] <= term;
                      });
    const int of_b = b.starts[a.cols[entry]] + static_cast<int>(term - terms_before_entry[entry]);
    pairs.keys[i] = static_cast<Word>(rank) << listed.col_bits | static_cast<Word>(b.cols[of_b]);
    pairs.values[i] = static_cast<Word>(i);
    origins[i] = {entry, of_b};
  }
};

/// Sorted pairs of either width.
struct SortedTerms {
  const void* keys;
  const void* numbers;
  bool wide;
  Index count;

  [[nodiscard]] MATLOOM_INLINE Index word(const void* array, Index i) const {
    return wide ? static_cast<const Index*>(array)[i] : static_cast<const std::uint32_t*>(array)[i];
  }
  /// 1 for the first term of an entry.
  MATLOOM_DEVICE Index operator()(Index i) const {
    return i < count && (i == 0 || word(keys, i) != word(keys, i - 1)) ? 1 : 0;
  }
};

template <class T>
struct AddTerms {
  Rows a;
  Rows b;
  bool flips_a;
  SortedTerms terms;
  const Origin* origins;
  const Index* entries_before;
  int col_bits;
  int* cols;
  T* sums;

  MATLOOM_DEVICE void operator()(Index first) const {
    if (terms(first) == 0) return;
    const Index key = terms.word(terms.keys, first);
    // With the end known, the loads of several terms overlap.
    const auto is_own = [&](Index i) {
      return i < terms.count && terms.word(terms.keys, i) == key;
    };
    Index reach = 1;
    while (is_own(first + reach)) reach *= 2;
    const Index known = first + reach / 2 + 1;
    const Index end =
        known + search(first + reach - known, [&](Index i) { return is_own(known + i); });
    Tally<T> sum;
#pragma unroll 4
    for (Index i = first; i < end; ++i) {
      const Origin origin = origins[terms.word(terms.numbers, i)];
      sum.add(add_term(conjugate_if(flips_a, a.value<T>(origin.a)), b.value<T>(origin.b), T{}));
    }
    cols[entries_before[first]] = static_cast<int>(key & ((Index{1} << col_bits) - 1));
    sums[entries_before[first]] = sum.total();
  }
};

struct NoteRows {
  Listed listed;
  const Index* entries_before;  ///< each sorted term
  Index* row_firsts;            ///< among the kept entries
  Index* lengths;               ///< of all the result's rows

  MATLOOM_DEVICE void operator()(Index rank) const {
    const Index* const terms = listed.terms_before;
    row_firsts[rank] = entries_before[terms[rank] - terms[0]];
    lengths[listed.rows[rank]] = entries_before[terms[rank + 1] - terms[0]] - row_firsts[rank];
  }
};

/// The entries of some rows.
struct KeptRows {
  Listed listed;
  Index entries;
  Owned<Index> row_firsts;
  Owned<int> cols;
  Owned<std::byte> sums;
};

template <class T>
struct PlaceEntries {
  Listed listed;
  const Index* row_firsts;
  const int* cols;
  const T* sums;
  const Index* starts;
  Sink sink;

  MATLOOM_DEVICE void operator()(Index i) const {
    const int rank = search(listed.count, [&](int x) { return row_firsts[x] <= i; }) - 1;
    sink.put_entry(starts[listed.rows[rank]] + i - row_firsts[rank], cols[i], sums[i]);
  }
};

/// The most memory that `sum_by_sorting` takes for a term.
inline constexpr Index sorted_term_bytes = 40;

/// `Word` holds a row's rank and a column. It sets the rows' lengths in `args.starts`.
template <class Word>
KeptRows sum_by_sorting(const RowArguments& args, const Index* terms_before_entry, Listed listed,
                        Index count, DType type, const Stream& stream) {
  // The one that the sort leaves spare then holds a running sum, with one more number.
  const Owned<Word> own(2 * count + 2, stream), other(2 * count + 2, stream);
  const Owned<Origin> origins(count, stream);
  const Pairs<Word> pairs{own.get(), own.get() + count}, spare{other.get(), other.get() + count};
  for_each(count, stream,
           ListTerms<Word>{args.a, args.b, terms_before_entry, listed, pairs, origins.get()});
  const Pairs<Word> sorted =
      sort_pairs(pairs, spare, count, listed.col_bits + log2_up(listed.count), stream);
  const SortedTerms terms{sorted.keys, sorted.values, sizeof(Word) == 8, count};
  auto* const before =
      reinterpret_cast<Index*>(sorted.keys == pairs.keys ? spare.keys : pairs.keys);
  const Index entries = scan_and_wait(count + 1, terms, before, stream);

  KeptRows kept{listed, entries, {listed.count, stream}, {}, {}};
  kept.cols = {kept.entries, stream};
  kept.sums = {kept.entries * size_of(type), stream};
  with_sum(type, [&]<class T>(T) {
    for_each(count, stream,
             AddTerms<T>{args.a, args.b, args.sink.flips_a, terms, origins.get(), before,
                         listed.col_bits, kept.cols.get(), reinterpret_cast<T*>(kept.sums.get())});
  });
  for_each(listed.count, stream, NoteRows{listed, before, kept.row_firsts.get(), args.starts});
  return kept;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
