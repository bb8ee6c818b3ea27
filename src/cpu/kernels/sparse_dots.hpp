// The kernel for compressed real rows times a vector. It first multiplies many entries by their
// elements of the vector, whatever rows they belong to. A row whose terms fit a register is then
// summed without a loop. A loop would end at a different length in each row, and the CPU would
// mispredict that branch.
#pragma once

#include "cpu/kernels/sparse_steps.hpp"

namespace matloom::cpu {
namespace {

/// The terms of a stretch of entries. Entries are numbered as the row starts number them.
template <class Simd, class T, class I>
class Terms {
 public:
  /// The most that are read at once.
  static constexpr int widest_span = 16;

  /// Computes the terms from `entry` on, as many as there is room for, and returns where they end.
  [[gnu::noinline]] Index make(const RowRun& run, const DenseStrip& dense, Index entry,
                               Index total) {
    constexpr int word = sizeof(T), per_line = cache_line / word;
    const I* cols = static_cast<const I*>(run.cols) + (entry - run.base);
    const std::byte* values = run.values + (entry - run.base) * word;
    const std::byte* const origin = moved(dense.b, -run.base * word);
    const auto in_b = [&](Index i) MATLOOM_LAMBDA { return origin + Index{cols[i]} * word; };
    const Index count = least(room, total - entry);
    Index i = 0;
    const auto make_terms = [&](auto elements_at) MATLOOM_LAMBDA {
      using V = Vector<T, sizeof elements_at(0)>;
      for (; i + per_line <= count; i += per_line) {
        request_entries(cols + i, values + i * word, word);
        if constexpr (sizeof(I) > word)
          request_entries(cols + i + per_line / 2, values + i * word, word);
        MATLOOM_UNROLL
        for (int j = 0; j < per_line; j += lane_count<V>) {
          const Index at = (i + j) * word;
          store(memory_ + at, load<V>(values + at) * as<V>(elements_at(i + j)));
        }
      }
    };
    if constexpr (requires { Simd::template gather<word>(origin, cols); }) {
      if (dense.gather) {
        make_terms([&](Index at)
                       MATLOOM_LAMBDA { return Simd::template gather<word>(origin, cols + at); });
      }
    }
    make_terms([&](Index at) MATLOOM_LAMBDA {
      constexpr int bytes = 4 * word < Simd::bytes ? 4 * word : Simd::bytes;
      return collect<bytes, word>([&](int j) MATLOOM_LAMBDA { return in_b(at + j); });
    });
    for (; i < count; ++i) store(memory_ + i * word, load<T>(values + i * word) * load<T>(in_b(i)));
    __builtin_memset(memory_ + count * word, 0, widest_span * word);
    first_ = entry;
    return entry + count;
  }

  /// The address that entry 0 would have.
  [[nodiscard]] MATLOOM_INLINE const std::byte* origin() const {
    return moved(memory_, -first_ * Index{sizeof(T)});
  }

 private:
  /// The batch of terms is small, so that the CPU can still be summing one batch while it waits for
  /// the entries of the next.
  static constexpr Index room = 256;

  alignas(cache_line) std::byte memory_[(room + widest_span) * sizeof(T)];
  Index first_ = 0;
};

/// Adds each pair of lanes that are `Apart` lanes apart. The first lane of a pair gets the sum from
/// `x`, and the second gets that from `y`.
template <int Apart, class V>
MATLOOM_INLINE V fold(V x, V y) {
  constexpr int lanes = lane_count<V>;
  return shuffle<lanes>(x, y, [](int i) { return (i & Apart) != 0 ? i + lanes : i; }) +
         shuffle<lanes>(x, y, [](int i) { return ((i & Apart) != 0 ? i + lanes : i) ^ Apart; });
}

/// Adds up the lanes of each of `Rows` vectors. The order of the additions is the same for each, so
/// a row's bits do not depend on its place in the group.
template <int Rows, class V>
MATLOOM_INLINE auto totals(const V (&sums)[Rows]) {
  constexpr int lanes = lane_count<V>;
  V x = fold<lanes / 2>(sums[0], sums[Rows / 2]);
  if constexpr (Rows == 4) x = fold<lanes / 4>(x, fold<lanes / 2>(sums[1], sums[3]));
  if constexpr (lanes >= 16) x = fold<2>(x, x);
  if constexpr (lanes >= 8) x = fold<1>(x, x);
  return shuffle<Rows>(x, x, [](int i) { return i * lanes / Rows; });
}

/// Row `n` selects the first `n` of `Span` words.
template <int Span, int Word>
struct FirstWords {
  constexpr FirstWords() {
    for (int n = 0; n <= Span; ++n) {
      for (int i = 0; i < n * Word; ++i) masks[n][i] = std::byte{0xff};
    }
  }
  alignas(cache_line) std::byte masks[Span + 1][Span * Word] = {};
};

/// A row of up to `Span` entries takes no loop.
template <int Span, class Simd, class T, class Word, class I>
void sum_terms(const RowRun& run, const DenseStrip& dense) {
  constexpr int word = sizeof(T), bytes = Span * word < Simd::bytes ? Span * word : Simd::bytes;
  using V = Vector<T, bytes>;
  constexpr int height = lane_count<V> < 4 ? lane_count<V> : 4;
  static constexpr FirstWords<Span, word> first;

  const auto* starts = static_cast<const I*>(run.starts);
  const Index rows = run.rows;
  Terms<Simd, T, I> terms;
  Index at = starts[0], made = terms.make(run, dense, at, starts[rows]);
  const std::byte* origin = terms.origin();
  const auto take = [&](Index count) MATLOOM_LAMBDA {
    const auto masked = [&](int offset) MATLOOM_LAMBDA {
      return as<V>(load<Bits<bytes>>(origin + at * word + offset) &
                   load<Bits<bytes>>(first.masks[count] + offset));
    };
    V sum = masked(0);
    MATLOOM_UNROLL
    for (int offset = bytes; offset < Span * word; offset += bytes) sum += masked(offset);
    at += count;
    return sum;
  };
  const auto add_rest = [&](V sum, Index end) MATLOOM_LAMBDA {
    while (at + Span < end) {  // NOLINT(bugprone-infinite-loop): `take` advances
      sum += take(Span);
      // Without this the compiler first computes the loop's trip count, which is slower.
      asm("" : "+r"(at));
    }
    return sum + take(end - at);
  };

  const Word strip(dense, 0);
  const bool direct = dense.c_row == word && is_plain(dense.scaling);
  const Index direct_rows = direct ? rows - height + 1 : 0;
  std::byte* const c = dense.c;
  for (Index row = 0; row < rows; row += height) {
    V sums[height];
    for (; row < direct_rows && starts[row + height] <= made; row += height) {
      MATLOOM_UNROLL
      for (int i = 0; i < height; ++i) {
        const Index end = starts[row + i + 1];
        sums[i] = __builtin_expect(end - at <= Span, true) ? take(end - at) : add_rest(V{}, end);
      }
      // Adding 0 turns -0 into +0, as in the kernels whose sums start from zero.
      store(c + row * word, totals(sums) + 0);
    }
    MATLOOM_UNROLL
    for (int i = 0; i < height; ++i) {
      const Index end = starts[least(row + i + 1, rows)];
      V sum = {};
      for (; end > made; origin = terms.origin()) {
        while (at + Span <= made) sum += take(Span);  // NOLINT(bugprone-infinite-loop): likewise
        made = terms.make(run, dense, at, starts[rows]);
      }
      sums[i] = add_rest(sum, end);
    }
    const auto result = totals(sums) + 0;
    if (row < direct_rows) {
      store(c + row * word, result);
      continue;
    }
    for (int i = 0; i < height && row + i < rows; ++i)
      strip.finish({{typename Word::V{result[i]}}}, row + i);
  }
}

/// `Word` is the `Strip` of the general kernel, which takes over if the vector is strided or each
/// sum must be one chain.
template <class Math, class Word, class I>
void rows_vector_kernel(const RowRun& run, const DenseStrip& dense) {
  using T = std::remove_cvref_t<decltype(typename Math::V{}[0])>;
  using Simd = typename Math::Simd;
  if (dense.b_row != sizeof(T) || dense.in_order) return rows_kernel<Word, I>(run, dense);
  // A wider span lets more rows do without a loop, but makes every row slower.
  if (run.mean_length < 8) return sum_terms<8, Simd, T, Word, I>(run, dense);
  sum_terms<16, Simd, T, Word, I>(run, dense);
}

}  // namespace
}  // namespace matloom::cpu
