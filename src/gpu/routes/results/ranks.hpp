// For rows of middling length. A block marks the row's columns in a bitmap, one window of columns
// at a time. The bits below a column are its entry's place, so the row comes out sorted without a
// sort. The block then takes many terms at once, and those of one sum add in turn, in A's order.
#pragma once

#include "gpu/routes/results/methods.hpp"
#include "gpu/sparse/scan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int rank_threads = 256;
inline constexpr int rank_window = 1 << 16;
/// The turns of a row are numbered in 24 bits.
inline constexpr Index most_ranked_terms = 1 << 23;

template <class T>
class RankedRow {
 public:
  MATLOOM_INLINE RankedRow(const RowArguments& args, int row)
      : args_(args),
        own_(shared_object<Shared>()),
        row_(row),
        thread_(static_cast<int>(thread_id())) {}

  MATLOOM_INLINE void run() {
    for (int i = thread_; i < claim_count; i += rank_threads) own_.claims[i] = 0;
    Index at = counts<T> ? 0 : args_.starts[row_];
    for (int low = 0; low != no_column;) {
      const int width = min(+rank_window, args_.n - low), words = (width + 31) / 32;
      const int next = mark(low, width, words), entries = rank(words);
      if constexpr (!counts<T>) {
        // As many words at a time as have room for their sums.
        const auto before = [&](int word) { return word < words ? own_.before[word] : entries; };
        for (int word = 0, done = 0; done < entries; done = before(word)) {
          const int first = word;
          word +=
              search(words - first, [&](int i) { return before(first + i + 1) - done <= room; });
          sum(low, 32 * first, min(32 * word, width), done, before(word) - done, at + done);
        }
      }
      at += entries;
      low = next;
    }
    if (counts<T> && thread_ == 0) args_.starts[row_] = at;
  }

 private:
  static constexpr int room = counts<T> ? 1 : min<int>(2048, 12288 / sizeof(T));
  static constexpr int claim_count = counts<T> ? 1 : 1024;
  static constexpr int spread_sums = room < claim_count ? room : claim_count;
  /// A thread loads so many terms before it uses the first.
  static constexpr int ahead = 4;

  struct Shared {
    T sums[room];
    T factors[rank_threads];
    unsigned bits[rank_window / 32];
    unsigned claims[claim_count];
    int terms_before[rank_threads];  ///< each thread's entry of A
    int firsts[rank_threads];        ///< of the entries of B that this meets
    int of_subgroups[rank_threads / subgroup_lanes];
    unsigned next;                           ///< how far the next column is below `no_column`
    std::uint16_t before[rank_window / 32];  ///< the bits that are set in earlier words
    std::uint16_t cols[room];
  };

  /// All threads call `visit(col, term)` together, for the terms in these columns and in their
  /// order. Those that have none give a negative `col`. Returns the least later column that this
  /// thread has met.
  template <bool Multiplies, class Visit>
  MATLOOM_INLINE int for_each_term(int low, int high, Visit visit) {
    const Rows &a = args_.a, &b = args_.b;
    int after = no_column;
    for (Index entry = a.starts[row_], end = a.starts[row_ + 1]; entry < end;
         entry += rank_threads) {
      const auto used = static_cast<int>(min<Index>(end - entry, rank_threads));
      int from = 0, to = 0;
      T factor{};
      if (thread_ < used) {
        const int own = static_cast<int>(entry) + thread_, k = a.cols[own], stop = b.starts[k + 1];
        from = low == 0 ? b.starts[k] : b.find(b.starts[k], stop, low);
        to = high == args_.n ? stop : b.find(from, stop, high);
        if (to < stop) after = min(after, b.cols[to]);
        if constexpr (Multiplies) factor = conjugate_if(args_.sink.flips_a, a.value<T>(own));
      }
      const auto [before, terms] =
          scan_threads_of_block<rank_threads>(to - from, own_.of_subgroups);
      own_.terms_before[thread_] = before;
      own_.firsts[thread_] = from;
      own_.factors[thread_] = factor;
      sync_block();
      for (int first = 0; first < terms; first += ahead * rank_threads) {
        int cols[ahead];
        T products[ahead]{};
#pragma unroll
        for (int i = 0; i < ahead; ++i) {
          const int term = first + i * rank_threads + thread_;
          cols[i] = -1;
          if (term >= terms) continue;
          const int source = search(used, [&](int x) { return own_.terms_before[x] <= term; }) - 1;
          const int of_b = own_.firsts[source] + (term - own_.terms_before[source]);
          cols[i] = b.cols[of_b];
          if constexpr (Multiplies)
            products[i] = add_term(own_.factors[source], b.value<T>(of_b), T{});
        }
#pragma unroll
        for (int i = 0; i < ahead; ++i) {
          if (first + i * rank_threads < terms) visit(cols[i], products[i]);
        }
      }
    }
    return after;
  }

  /// Returns the row's first column after the window.
  MATLOOM_INLINE int mark(int low, int width, int words) {
    sync_block();
    for (int i = thread_; i < words; i += rank_threads) own_.bits[i] = 0;
    if (thread_ == 0) own_.next = 0;
    const int after = for_each_term<false>(low, low + width, [&](int col, const T&) {
      if (col < 0) return;
      // Atomic changes of one word take turns, and in a crowded row most would change nothing.
      unsigned* const word = &own_.bits[(col - low) / 32];
      const unsigned bit = 1U << (col - low) % 32;
      if ((*static_cast<volatile unsigned*>(word) & bit) == 0) or_in_shared(word, bit);
    });
    if (after != no_column) max_in_shared(&own_.next, no_column - after);
    sync_block();
    return no_column - static_cast<int>(own_.next);
  }

  /// Returns the window's number of entries.
  MATLOOM_INLINE int rank(int words) {
    const int run = (words + rank_threads - 1) / rank_threads;
    const int first = thread_ * run, last = min(first + run, words);
    int count = 0;
    for (int i = first; i < last; ++i) count += count_bits(own_.bits[i]);
    auto [before, entries] = scan_threads_of_block<rank_threads>(count, own_.of_subgroups);
    if constexpr (!counts<T>) {
      for (int i = first; i < last; before += count_bits(own_.bits[i++]))
        own_.before[i] = static_cast<std::uint16_t>(before);
      sync_block();
    }
    return entries;
  }

  /// Writes the `count` entries in the window's columns from `first` up to `last`, which follow
  /// `done` others of the window.
  MATLOOM_INLINE void sum(int low, int first, int last, int done, int count, Index at) {
    // Few entries have several sums each, so that fewer threads take turns at one.
    const int copies_log = min(highest_bit(static_cast<unsigned>(max(spread_sums / count, 1))), 6);
    const int copy = (thread_ << copies_log) / rank_threads * count;
    for (int i = thread_; i < count << copies_log; i += rank_threads) own_.sums[i] = {};
    for_each_term<true>(low + first, low + last, [&](int col, const T& term) {
      bool waits = col >= 0;
      const int place = waits ? col - low : 0, word = place / 32;
      const int entry =
          own_.before[word] + count_bits(own_.bits[word] & ((1U << place % 32) - 1)) - done;
      unsigned* const claim = &own_.claims[(copy + entry) & (claim_count - 1)];
      // In each turn the first thread that claims an entry adds to it.
      do {
        const unsigned ticket = ++turn_ * rank_threads + (rank_threads - 1 - thread_);
        if (waits) max_in_shared(claim, ticket);
        sync_block();
        if (waits && *claim == ticket) {
          own_.sums[copy + entry] = own_.sums[copy + entry] + term;
          own_.cols[entry] = static_cast<std::uint16_t>(place);
          waits = false;
        }
      } while (any_in_block(waits));
    });
    for (int i = thread_; i < count; i += rank_threads) {
      T total = own_.sums[i];
      for (int j = 1; j < 1 << copies_log; ++j) total = total + own_.sums[j * count + i];
      args_.sink.put_entry(at + i, low + own_.cols[i], total);
    }
    if (copies_log > 0) sync_block();  // a thread has read sums that others will clear
  }

  const RowArguments& args_;
  Shared& own_;
  int row_;
  int thread_;
  unsigned turn_ = 0;
};

template <class T>
MATLOOM_KERNEL(rank_threads)
rank_rows(const MATLOOM_IN_PLACE Given<RowArguments> args, const Operands /*operands*/,
          const Index first_block) {
  wait_for_earlier_kernel();
  RankedRow<T>(args, args.ranked_rows[first_block + block_id()]).run();
}

}  // namespace matloom::gpu::MATLOOM_TARGET
