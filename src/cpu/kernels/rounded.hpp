// Kernels for `Precision::int8`. They round A to bytes, and multiply those by the integers of a
// quantised matrix where it lies.
//
// A row of A is cut into runs along K, each inside one group of the weights. A rounded run is a
// `RunHead` and then its integers. An instruction multiplies the two or four numbers of a word of A
// by as many weights, which a shift and a mask take from their word. Those are not neighbours along
// K, so A's integers are stored in the order that suits them.
#pragma once

#include "cpu/kernels/weights.hpp"

namespace matloom::cpu {
namespace {

struct RunHead {
  float step;          ///< what an integer of 1 stands for
  float total;         ///< of the integers, which is the factor of the weights' offset
  std::int32_t start;  ///< of each dot product; it takes away what the zero point adds
  std::int32_t unused;
};

MATLOOM_INLINE Index run_for(const Weights& block) {
  return least(block.group & -block.group, longest_rounded_run);
}

/// `Step::mad(weights, numbers, sum)` adds to each word the products of the `Element`s in it. If
/// there is a `Step::total`, such sums are narrow, and it must widen them after 32 terms.
template <class Math, class Step, class Element, int WeightBits>
struct RoundedKernels {
  using Simd = typename Math::Simd;
  using V = typename Math::V;
  using Words = Bits<Simd::bytes>;
  using Integers = Vector<std::int32_t, Simd::bytes>;
  static constexpr Index lanes = Simd::bytes / 4;
  static constexpr int in_word = 32 / WeightBits;
  static constexpr int together = 4 / sizeof(Element);
  static constexpr int parts = in_word / together;
  static constexpr std::uint32_t mask =
      ((1U << WeightBits) - 1) * (together == 4 ? 0x01010101 : 0x10001);
  static constexpr bool has_narrow_sums = requires(Words x) { Step::total(x); };

  /// `count` floats at `from` become a run at `to`, which is not further on.
  MATLOOM_INLINE static void round_run(const std::byte* from, Index count, std::byte* to,
                                       float zero) {
    V values[longest_rounded_run / lanes];
    const Index vectors = (count + lanes - 1) / lanes;
    values[vectors - 1] = V{};
    __builtin_memcpy(values, from, 4 * count);
    // The bits of magnitudes are in their order, and NaN's come last.
    Integers magnitudes{};
    for (Index i = 0; i < vectors; ++i) {
      const Integers magnitude = as<Integers>(values[i]) & 0x7fffffff;
      magnitudes = magnitude > magnitudes ? magnitude : magnitudes;
    }
    std::int32_t greatest = 0;
    for (Index i = 0; i < lanes; ++i)
      greatest = magnitudes[i] > greatest ? magnitudes[i] : greatest;
    const bool is_finite = greatest < 0x7f800000;

    constexpr float rounder = 0x1.8p23F;  // the lowest bits of a sum with it are the integer
    Integers totals{};
    for (Index i = 0; i < vectors; ++i) {
      Integers q{};
      if (is_finite && greatest != 0) {
        q = as<Integers>(values[i] / as<float>(greatest) * 127 + rounder) -
            as<std::int32_t>(rounder);
      }
      totals += q;
      q = shuffle<lanes>(q, q, [](int at) {
        return at - at % in_word + at % together * parts + at % in_word / together;
      });
      store(to + sizeof(RunHead) + i * lanes * sizeof(Element),
            __builtin_convertvector(q, Vector<Element, lanes * sizeof(Element)>));
    }
    std::int32_t total = 0;
    for (Index i = 0; i < lanes; ++i) total += totals[i];
    store(to, RunHead{is_finite ? as<float>(greatest) / 127 : __builtin_nanf(""),
                      static_cast<float>(total), -total * static_cast<std::int32_t>(zero), 0});
  }

  static void round_rows(std::byte* first, Index rows, Index row_bytes, const Weights& block) {
    const Index run = run_for(block);
    for (std::byte* row = first; row < first + rows * row_bytes; row += row_bytes) {
      std::byte* to = row;
      for (Index k = 0; k < block.depth; k += run, to += sizeof(RunHead) + run * sizeof(Element))
        round_run(row + 4 * k, least(run, block.depth - k), to, block.zero);
    }
  }

  /// Adds the terms of `count` rows of words, and moves the pointers past them.
  template <int Rows, int Vectors>
  MATLOOM_INLINE static void add_terms(Words (&dots)[Rows][Vectors], const std::byte*& a,
                                       Index a_row, const std::byte* (&words)[Vectors], Index count,
                                       WordSteps steps) {
    Index at = 0;
    MATLOOM_ROLLED
    for (; count > 0; --count, at += steps.next) {
      Words read[Vectors];
      read_words<Simd>(words, at, steps, read);
      MATLOOM_UNROLL
      for (int part = 0; part < parts; ++part) {
        Words weights[Vectors];
        MATLOOM_UNROLL
        for (int v = 0; v < Vectors; ++v)
          weights[v] = parts == 1 ? read[v] : read[v] >> WeightBits * part & mask;
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) {
          const auto numbers = splat<Words>(load<std::uint32_t>(a + i * a_row + 4 * Index{part}));
          MATLOOM_UNROLL
          for (int v = 0; v < Vectors; ++v) dots[i][v] = Step::mad(weights[v], numbers, dots[i][v]);
        }
      }
      a += 4 * Index{parts};
    }
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) words[v] += at;
  }

  template <int Rows, int Vectors>
  MATLOOM_INLINE static void add_run(Words (&dots)[Rows][Vectors], const std::byte*& a, Index a_row,
                                     const std::byte* (&words)[Vectors], Index count,
                                     WordSteps steps) {
    if constexpr (has_narrow_sums) {
      constexpr Index stretch = 32 / in_word;
      MATLOOM_ROLLED
      for (; count > 0; count -= stretch) {
        Words narrow[Rows][Vectors] = {};
        add_terms(narrow, a, a_row, words, least(count, stretch), steps);
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) {
          MATLOOM_UNROLL
          for (int v = 0; v < Vectors; ++v) dots[i][v] += Step::total(narrow[i][v]);
        }
      }
    } else {
      add_terms(dots, a, a_row, words, count, steps);
    }
  }

  template <int Rows, int Vectors>
  static void multiply(const Tile& t, const Weights& block) {
    constexpr Index width = Vectors * lanes;
    const WordSteps steps = steps_for(block, width);
    const Index run = run_for(block), a_row = t.a_row;
    for (Index col = 0; col < block.cols; col += width) {
      const WeightColumns<Simd, Vectors> columns(block, col);
      const std::byte* words[Vectors];
      columns.find_words(words);
      const std::byte* a = t.a;
      V sums[Rows][Vectors] = {};
      for (Index k = 0, group = 0, end = block.first_run; k < block.depth; k += run) {
        if (k == end) {
          ++group;
          end += block.group;
        }
        const std::byte* const heads = a;
        Words dots[Rows][Vectors];
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) {
          MATLOOM_UNROLL
          for (int v = 0; v < Vectors; ++v)
            dots[i][v] =
                splat<Words>(load<std::uint32_t>(heads + i * a_row + offsetof(RunHead, start)));
        }
        a += sizeof(RunHead);
        add_run(dots, a, a_row, words, (least(run, block.depth - k) + in_word - 1) / in_word,
                steps);

        V scales[Vectors], offsets[Vectors] = {};
        columns.read_group(group, steps.ahead, scales, offsets);
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) {
          const V step = splat<V>(load<float>(heads + i * a_row + offsetof(RunHead, step)));
          const V total = splat<V>(load<float>(heads + i * a_row + offsetof(RunHead, total)));
          MATLOOM_UNROLL
          for (int v = 0; v < Vectors; ++v) {
            const V dot = __builtin_convertvector(as<Integers>(dots[i][v]), V);
            const V term = Simd::fma(offsets[v], total, scales[v] * dot);
            sums[i][v] = Simd::fma(term, step, sums[i][v]);
          }
        }
      }
      update_from_sums<Math>(t, reinterpret_cast<const std::byte*>(sums), 4 * width, col,
                             least(width, block.cols - col));
    }
  }

  static constexpr WeightKernels make() {
    // Half of the registers hold the dot products.
    constexpr int rows = 4, vectors = Simd::registers / 2 / rows;
    WeightKernels kernels{rows};
    for_constants<rows>([&](auto i) {
      constexpr int wide = i == 0 ? 4 : vectors;
      kernels.multiply[i] = multiply<i + 1, wide>;
      kernels.cols[i] = wide * lanes;
    });
    kernels.round_rows = round_rows;
    return kernels;
  }
};

template <class Simd, class Step, class Element, int WeightBits>
constexpr WeightKernels rounded_kernels() {
  return RoundedKernels<Plain<Simd, float>, Step, Element, WeightBits>::make();
}

}  // namespace
}  // namespace matloom::cpu
