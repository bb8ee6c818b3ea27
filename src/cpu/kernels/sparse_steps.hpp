// The ways to collect a vector's elements for a matrix's entries: one by one, with a gather
// instruction, or in runs of consecutive columns.
#pragma once

#include "cpu/kernels/sparse.hpp"

namespace matloom::cpu {
namespace {

/// Loads words from `address(First)`, `address(First + 1)` and so on into one vector.
template <int Bytes, int Word, int First = 0, class Address>
MATLOOM_INLINE Bits<Bytes> collect(Address address) {
  if constexpr (Bytes == Word) {
    return load<Bits<Bytes>>(address(First));
  } else if constexpr (Bytes > 16) {
    return shuffle<Bytes / 4>(collect<Bytes / 2, Word, First>(address),
                              collect<Bytes / 2, Word, First + Bytes / 2 / Word>(address),
                              [](int i) { return i; });
  } else if constexpr (Word == 8) {
    return as<Bits<16>>(
        Vector<double, 16>{load<double>(address(First)), load<double>(address(First + 1))});
  } else {
    return as<Bits<16>>(
        Vector<float, 16>{load<float>(address(First)), load<float>(address(First + 1)),
                          load<float>(address(First + 2)), load<float>(address(First + 3))});
  }
}

template <class V>
MATLOOM_INLINE V lane_numbers() {
  return []<int... L>(std::integer_sequence<int, L...>) MATLOOM_LAMBDA { return V{L...}; }
  (std::make_integer_sequence<int, lane_count<V>>{});
}

/// Prefetches one cache line of column indices and one of values.
template <class I>
MATLOOM_INLINE void request_entries(const I* cols, const std::byte* values, int word) {
  __builtin_prefetch(cols + request_distance);
  __builtin_prefetch(values + request_distance * word);
}

template <class Math, class Words = Bits<Math::Simd::bytes>>
MATLOOM_INLINE void add_products(typename Math::V (&sums)[Math::components], Words values,
                                 Words elements) {
  using V = typename Math::V;
  MATLOOM_UNROLL
  for (int component = 0; component < Math::components; ++component) {
    sums[component] = Math::mad(Math::left(as<V>(values), component), as<V>(elements),
                                sums[component], component);
  }
}

template <class Math>
MATLOOM_INLINE void add_products(typename Math::V (&sums)[Math::components],
                                 const std::byte* values, Bits<Math::Simd::bytes> elements) {
  add_products<Math>(sums, load<decltype(elements)>(values), elements);
}

/// A wide register holds the sums of several steps side by side. This adds them into one step's
/// width.
template <class V, class WideV, int Parts>
MATLOOM_INLINE void join_steps(V (&sums)[Parts], const WideV (&wide)[Parts]) {
  MATLOOM_UNROLL
  for (int component = 0; component < Parts; ++component) {
    const auto half = low_half(wide[component]) + high_half(wide[component]);
    if constexpr (sizeof half == sizeof(V)) sums[component] = half;
    if constexpr (sizeof half > sizeof(V)) sums[component] = low_half(half) + high_half(half);
  }
}

/// A vector that gives each 32-bit lane the length of the row that it belongs to.
template <int Bytes, int Word>
MATLOOM_INLINE Vector<std::int32_t, Bytes> lengths_of(const Slice& slice) {
  if constexpr (Bytes > slice_rows * Word) {
    const auto half = lengths_of<Bytes / 2, Word>(slice);
    return shuffle<Bytes / 4>(half, half, [](int i) { return i; });
  } else {
    const Vector<std::int32_t, 16> four = {slice.lengths[0], slice.lengths[1], slice.lengths[2],
                                           slice.lengths[3]};
    return shuffle<Bytes / 4>(four, four, [](int i) { return i / (Word / 4); });
  }
}

/// Adds entries with gather instructions, several steps to a register. Takes as many of the
/// `places` as fill whole registers, and returns how many that is.
template <class Wide, class Math, class I>
MATLOOM_INLINE Index add_gathered(typename Math::V (&sums)[Math::components], const std::byte* b,
                                  const I* cols, const std::byte* values, Index places) {
  constexpr int word = Wide::word_bytes;
  typename Wide::V wide[Wide::components] = {};
  Index at = 0;
  for (; at + lanes_of<Wide> <= places; at += lanes_of<Wide>) {
    request_entries(cols + at, values + at * word, word);
    add_products<Wide>(wide, values + at * word, Wide::Simd::template gather<word>(b, cols + at));
  }
  join_steps(sums, wide);
  return at;
}

/// Whether two registers hold a run of each of a slice's rows.
template <class Wide>
inline constexpr bool reads_runs = (slice_rows * longest_run <= 2 * lanes_of<Wide>);

/// `x` and `y` each hold the vector's elements for the runs of two rows. Rearranges them into the
/// order of the values, step by step, from step `First` on.
template <class Wide, int First, class Pair>
MATLOOM_INLINE auto by_step(Pair x, Pair y) {
  return shuffle<Wide::Simd::bytes / 4>(x, y, [](int i) {
    constexpr int lanes = Wide::word_bytes / 4;
    const int place = First * slice_rows + i / lanes;
    return (place % slice_rows * longest_run + place / slice_rows) * lanes + i % lanes;
  });
}

/// A slice whose columns come in runs: one load for each row, and a shuffle into the values' order.
template <class Wide, class Math, class I>
MATLOOM_INLINE typename Math::V sum_runs(const std::byte* b, const I* cols, const std::byte* values,
                                         const Slice& slice, const DenseStrip& dense) {
  using Simd = typename Wide::Simd;
  using Words = Bits<Simd::bytes>;
  using Pair = Bits<2 * longest_run * Wide::word_bytes>;
  constexpr int word = Wide::word_bytes, step_bytes = slice_rows * word;
  constexpr int steps = Simd::bytes / step_bytes, registers = longest_run / steps;
  const int run = slice.run + 1;
  const auto steps_in = [&](int i) MATLOOM_LAMBDA {
    return lane_numbers<Vector<std::int32_t, Simd::bytes>>() / (step_bytes / 4) + i * steps;
  };

  typename Wide::V wide[registers][Wide::components] = {};
  int step = 0;
  const auto add_up_to = [&](int end, auto live) MATLOOM_LAMBDA {
    for (; step < end; step += run, cols += slice_rows, values += Index{run} * step_bytes) {
      request_entries(cols, values, word);
      const auto x =
          Simd::template load_halves<Pair>(b + Index{cols[0]} * word, b + Index{cols[1]} * word);
      const auto y =
          Simd::template load_halves<Pair>(b + Index{cols[2]} * word, b + Index{cols[3]} * word);
      add_products<Wide>(wide[0], load<Words>(values) & live(0), by_step<Wide, 0>(x, y) & live(0));
      if constexpr (registers == 2) {
        add_products<Wide>(wide[1], load<Words>(values + Simd::bytes) & live(1),
                           by_step<Wide, steps>(x, y) & live(1));
      }
    }
  };
  add_up_to(slice.lengths[slice_rows - 1] - run + 1, [](int) MATLOOM_LAMBDA { return ~Words{}; });
  // Beyond a row's end, both the values and the vector's elements may be NaN, so both are masked.
  add_up_to(slice.lengths[0],
            [&, lengths = lengths_of<Simd::bytes, word>(slice)](int i)
                MATLOOM_LAMBDA { return as<Words>(lengths - steps_in(i) > step); });

  typename Wide::V kept[Wide::components] = {};  // without the steps beyond a run
  MATLOOM_UNROLL
  for (int i = 0; i < registers * Wide::components; ++i) {
    const Words sum = as<Words>(wide[i / Wide::components][i % Wide::components]);
    kept[i % Wide::components] +=
        as<typename Wide::V>(sum & as<Words>(steps_in(i / Wide::components) < run));
  }
  typename Math::V sums[Math::components];
  join_steps(sums, kept);
  return typename Math::Finish(dense.conjugate_a, dense.conjugate_b)(sums);
}

}  // namespace
}  // namespace matloom::cpu
