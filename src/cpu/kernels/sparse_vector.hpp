// Slices times a vector, where the work is in collecting the vector's elements.
#pragma once

#include "cpu/kernels/sparse_steps.hpp"

namespace matloom::cpu {
namespace {

/// A slice's four rows are the four words of one register, so a step is one multiply-add.
/// `Wide` is the arithmetic at the full vector width, and `Word` the strip for a strided vector, or
/// for sums that must be one chain.
template <class Wide, class Word, class I, bool Runs = false>
void slices_vector_kernel(const SliceRun& run, const DenseStrip& dense) {
  constexpr int word = Wide::word_bytes, bytes = slice_rows * word;
  using Math = typename Wide::template On<typename Wide::Simd::template Width<bytes>>;
  using V = typename Math::V;
  if (dense.b_row != word || dense.in_order) return slices_kernel<Word, I>(run, dense);
  if constexpr (reads_runs<Wide> && !Runs) {
    if (run.has_runs) return slices_vector_kernel<Wide, Word, I, true>(run, dense);
  }

  const auto* cols = static_cast<const I*>(run.cols);
  const std::byte* values = run.values;
  const std::byte* const b = dense.b;
  std::byte* const c = const_cast<std::byte*>(moved(dense.c, -run.first_row * dense.c_row));
  [[maybe_unused]] const bool gather = dense.gather;
  const bool direct = dense.c_row == word && is_plain(dense.scaling);
  const typename Math::Finish join(dense.conjugate_a, dense.conjugate_b);
  const auto elements_at = [&](Index at) MATLOOM_LAMBDA {
    return collect<bytes, word>(
        [&](int r) MATLOOM_LAMBDA { return b + column_at<slice_rows>(cols + at, r) * word; });
  };
  // In a long slice each multiply-add would wait for the one before, so from this length on the
  // steps alternate between two chains.
  constexpr Index shortest_dealt = 8 * slice_rows;

  for (const Slice *slice = run.slices, *end = slice + run.count; slice != end; ++slice) {
    const Index even = Index{slice->lengths[slice_rows - 1]} * slice_rows;
    const Index size = Index{slice->lengths[0]} * slice_rows;
    V sums[Math::components] = {};
    Index at = 0;
    const auto finish = [&](V result) MATLOOM_LAMBDA {
      const auto write = [&](Index c_row) MATLOOM_LAMBDA {
        std::byte* const window = c + slice->window * c_row;
        const auto in_c = [&](int r) MATLOOM_LAMBDA { return window + slice->rows[r] * c_row; };
        V words[1] = {result};
        if (!direct) {
          apply<Math>(words, dense.scaling,
                      [&](int) MATLOOM_LAMBDA { return as<V>(collect<bytes, word>(in_c)); });
        }
        if (slice->diagonal && c_row == word) return store(in_c(0), words[0]);
        // A slice of fewer than four rows repeats its last row with a sum of zero. Writing
        // backwards lets the real row overwrite those repeats.
        MATLOOM_UNROLL
        for (int r = slice_rows - 1; r >= 0; --r) {
          __builtin_memcpy(in_c(r), reinterpret_cast<const std::byte*>(words) + r * word, word);
        }
      };
      __builtin_expect(direct, true) ? write(word) : write(dense.c_row);
      values += size * word;
    };
    request_entries(cols, values, word);
    if constexpr (Runs) {
      if (slice->run != 0) {
        finish(sum_runs<Wide, Math>(b, cols, values, *slice, dense));
        cols += (slice->lengths[0] + slice->run) / (slice->run + 1U) * slice_rows;
        continue;
      }
    }
    if (slice->diagonal) {
      for (; at < size; at += slice_rows) {
        add_products<Math>(sums, values + at * word, load<Bits<bytes>>(b + Index{cols[at]} * word));
      }
    } else {
      if constexpr (requires { Wide::Simd::template gather<word>(b, cols); }) {
        if (gather && even >= 2 * lanes_of<Wide>)
          at = add_gathered<Wide, Math>(sums, b, cols, values, even);
      }
      if (even - at >= shortest_dealt) {
        V second[Math::components] = {};
        for (; at + 2 * slice_rows <= even; at += 2 * slice_rows) {
          add_products<Math>(sums, values + at * word, elements_at(at));
          add_products<Math>(second, values + (at + slice_rows) * word,
                             elements_at(at + slice_rows));
        }
        MATLOOM_UNROLL
        for (int component = 0; component < Math::components; ++component)
          sums[component] += second[component];
      }
      for (; at < even; at += slice_rows)
        add_products<Math>(sums, values + at * word, elements_at(at));
      if (at < size) {
        // Beyond a row's end its value is zero, and its element is made zero too: it might be NaN.
        const auto lengths = lengths_of<bytes, word>(*slice);
        for (; at < size; at += slice_rows) {
          const auto live = as<Bits<bytes>>(lengths > static_cast<std::int32_t>(at / slice_rows));
          add_products<Math>(sums, values + at * word, elements_at(at) & live);
        }
      }
    }

    finish(join(sums));
    cols += size;
  }
}

}  // namespace
}  // namespace matloom::cpu
