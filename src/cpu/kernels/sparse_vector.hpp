// Slices times a vector, where the work is in collecting the vector's elements.
#pragma once

#include "cpu/kernels/sparse.hpp"

namespace matloom::cpu {
namespace {

/// A vector of the words at `address(First)` and on.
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

template <class Math>
MATLOOM_INLINE void add_products(typename Math::V (&sums)[Math::parts], const std::byte* values,
                                 Bits<Math::Simd::bytes> elements) {
  using V = typename Math::V;
  MATLOOM_UNROLL
  for (int part = 0; part < Math::parts; ++part) {
    sums[part] = Math::mad(Math::left(load<V>(values), part), as<V>(elements), sums[part], part);
  }
}

/// Several steps to a register, for as many of `places` as fill registers. Returns how many did.
template <class Wide, class Math, class I>
MATLOOM_INLINE Index add_gathered(typename Math::V (&sums)[Math::parts], const std::byte* b,
                                  const I* cols, const std::byte* values, Index places) {
  constexpr int word = Wide::word_bytes;
  typename Wide::V wide[Wide::parts] = {};
  Index at = 0;
  for (; at + lanes_of<Wide> <= places; at += lanes_of<Wide>) {
    add_products<Wide>(wide, values + at * word, Wide::Simd::template gather<word>(b, cols + at));
  }
  MATLOOM_UNROLL
  for (int part = 0; part < Math::parts; ++part) {
    const auto half = low_half(wide[part]) + high_half(wide[part]);
    if constexpr (sizeof half == sizeof sums[0]) sums[part] = half;
    if constexpr (sizeof half > sizeof sums[0]) sums[part] = low_half(half) + high_half(half);
  }
  return at;
}

/// A slice's four rows are the four words of one register, so a step is one multiply-add.
/// `Wide` is the arithmetic at the full vector width, and `Word` the strip for a strided vector, or
/// for sums that must be one chain.

template <class Wide, class Word, class I>
void slices_vector_kernel(const SliceRun& run, const DenseStrip& dense) {
  constexpr int word = Wide::word_bytes, bytes = slice_rows * word;
  using Math = typename Wide::template On<typename Wide::Simd::template Width<bytes>>;
  using V = typename Math::V;
  if (dense.b_row != word || dense.in_order) return slices_kernel<Word, I>(run, dense);

  const auto* cols = static_cast<const I*>(run.cols);
  const std::byte* values = run.values;
  const std::byte* const b = dense.b;
  std::byte* const c = dense.c;
  const Index c_row = dense.c_row, first_row = run.first_row;
  [[maybe_unused]] const bool gather = dense.gather;
  const bool plain = is_plain(dense.scaling);
  const typename Math::Finish join(dense.conjugate_a, dense.conjugate_b);
  const auto elements_at = [&](Index at) MATLOOM_LAMBDA {
    return collect<bytes, word>(
        [&](int r) MATLOOM_LAMBDA { return b + column_at<slice_rows>(cols + at, r) * word; });
  };
  // A sum is a chain of multiply-adds, whose latency a longer slice does not hide.
  constexpr Index shortest_dealt = 8 * slice_rows;

  for (const Slice *slice = run.slices, *end = slice + run.count; slice != end; ++slice) {
    const Index even = Index{slice->lengths[slice_rows - 1]} * slice_rows;
    const Index size = Index{slice->lengths[0]} * slice_rows;
    V sums[Math::parts] = {};
    Index at = 0;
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
        V second[Math::parts] = {};
        for (; at + 2 * slice_rows <= even; at += 2 * slice_rows) {
          add_products<Math>(sums, values + at * word, elements_at(at));
          add_products<Math>(second, values + (at + slice_rows) * word,
                             elements_at(at + slice_rows));
        }
        MATLOOM_UNROLL
        for (int part = 0; part < Math::parts; ++part) sums[part] += second[part];
      }
      for (; at < even; at += slice_rows)
        add_products<Math>(sums, values + at * word, elements_at(at));
      if (at < size) {
        // Beyond a row's end its value is zero, and its element is made zero too: it might be NaN.
        using Lanes = Vector<std::int32_t, bytes>;
        const Vector<std::int32_t, 16> four = {slice->lengths[0], slice->lengths[1],
                                               slice->lengths[2], slice->lengths[3]};
        const Lanes lengths = shuffle<bytes / 4>(four, four, [](int i) { return i / (word / 4); });
        for (; at < size; at += slice_rows) {
          const auto live = as<Bits<bytes>>(lengths > static_cast<std::int32_t>(at / slice_rows));
          add_products<Math>(sums, values + at * word, elements_at(at) & live);
        }
      }
    }

    std::byte* const window = c + (slice->window - first_row) * c_row;
    const auto in_c = [&](int r) MATLOOM_LAMBDA { return window + slice->rows[r] * c_row; };
    V result[1] = {join(sums)};
    if (__builtin_expect(!plain, false)) {
      apply<Math>(result, dense.scaling,
                  [&](int) MATLOOM_LAMBDA { return as<V>(collect<bytes, word>(in_c)); });
    }
    if (slice->diagonal && c_row == word) {
      store(in_c(0), result[0]);
    } else {
      // Last to first, so that a row comes after its repeats.
      MATLOOM_UNROLL
      for (int r = slice_rows - 1; r >= 0; --r) {
        __builtin_memcpy(in_c(r), reinterpret_cast<const std::byte*>(result) + r * word, word);
      }
    }
    cols += size;
    values += size * word;
  }
}

}  // namespace
}  // namespace matloom::cpu
