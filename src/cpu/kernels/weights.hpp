// Kernels that read a packed matrix where it lies, and turn its words into floats in registers.
// With few rows of A they multiply at once. Otherwise they fill the panels that register tiles
// read.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

/// The `Vectors` vectors of a block's columns from `col` on. In a compact matrix, lanes beyond the
/// last column hold parts of the next row, and what comes of them is never stored.
template <class Simd, int Vectors>
class WeightColumns {
 public:
  using V = Vector<float, Simd::bytes>;

  /// Vectors beyond the block's last repeat that one.
  MATLOOM_INLINE WeightColumns(const Weights& block, Index col) : block_(block) {
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Index first = block.first_col + least(col + v * lanes, (block.cols - 1) & -lanes);
      panels_[v] = first / block.panel_cols * block.panel_bytes;
      within_[v] = first % block.panel_cols;
    }
  }

  MATLOOM_INLINE void find_words(const std::byte* (&words)[Vectors]) const {
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) words[v] = block_.words + panels_[v] + 4 * within_[v];
  }

  MATLOOM_INLINE void read_group(Index group, Index ahead, V (&scales)[Vectors],
                                 V (&offsets)[Vectors]) const {
    const DType type = block_.scale_type;
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Index at =
          panels_[v] + group * block_.group_bytes + within_[v] * (type == DType::f32 ? 4 : 2);
      fetch(block_.scales + at + ahead);
      scales[v] = read_factors(block_.scales + at, type);
      if (block_.offsets == nullptr) continue;
      fetch(block_.offsets + at + ahead);
      offsets[v] = read_factors(block_.offsets + at, type);
    }
  }

 private:
  static constexpr Index lanes = Simd::bytes / 4;

  MATLOOM_INLINE static V read_factors(const std::byte* from, DType type) {
    if (type == DType::f32) return load<V>(from);
    if (type == DType::bf16) return as<V>(Simd::template widen<2>(from) << 16);
    V values{};
    if constexpr (Simd::converts_f16) {
      Simd::from_f16(from, reinterpret_cast<std::byte*>(&values));
    } else {
      for (Index i = 0; i < lanes; ++i) values[i] = load<f16>(from + 2 * i);
    }
    return values;
  }

  const Weights& block_;
  Index panels_[Vectors];  ///< in bytes
  Index within_[Vectors];  ///< in columns
};

/// In bytes, from a row of words.
struct WordSteps {
  Index next;   ///< to the next row
  Index ahead;  ///< to what is prefetched
};

/// Reads the row of words that lies `at` bytes after the first.
template <class Simd, int Vectors>
MATLOOM_INLINE void read_words(const std::byte* const (&words)[Vectors], Index at, WordSteps steps,
                               Bits<Simd::bytes> (&read)[Vectors]) {
  MATLOOM_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    if (v * Simd::bytes % cache_line == 0) fetch(words[v] + steps.ahead + at);
    read[v] = load<Bits<Simd::bytes>>(words[v] + at);
  }
}

/// Walks along K through such columns.
template <class Simd, Code Coded, int Vectors>
class WeightReader {
 public:
  using V = Vector<float, Simd::bytes>;
  using Words = Bits<Simd::bytes>;
  static constexpr Index lanes = Simd::bytes / 4;

  MATLOOM_INLINE WeightReader(const Weights& block, Index col)
      : block_(block), columns_(block, col) {}

  /// Calls `step(k, is_odd, weights)` for each k.
  template <class Step>
  MATLOOM_INLINE void walk(WordSteps steps, Step step) const {
    const std::byte* words[Vectors];
    columns_.find_words(words);
    const Index depth = block_.depth;
    const float zero = block_.zero;
    Index k = 0, group = 0, at = 0;
    for (Index end = block_.first_run; k < depth; end += block_.group, ++group) {
      V scales[Vectors] = {}, offsets[Vectors] = {}, weights[Vectors];
      Words read[Vectors];
      if constexpr (bits < 16) columns_.read_group(group, steps.ahead, scales, offsets);
      MATLOOM_ROLLED
      for (const Index last = least(end, depth); k + in_word <= last;
           k += in_word, at += steps.next) {
        read_words<Simd>(words, at, steps, read);
        MATLOOM_UNROLL
        for (int place = 0; place < in_word; ++place) {
          MATLOOM_UNROLL
          for (int v = 0; v < Vectors; ++v)
            weights[v] = weight(read[v], place, zero, scales[v], offsets[v]);
          step(k + place, place % 2 != 0, weights);
        }
      }
      if (in_word == 1 || end < depth || k == depth) continue;
      read_words<Simd>(words, at, steps, read);
      MATLOOM_ROLLED
      for (; k < depth; ++k) {
        MATLOOM_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          weights[v] = weight(read[v], 0, zero, scales[v], offsets[v]);
          read[v] >>= bits % 32;
        }
        step(k, k % 2 != 0, weights);
      }
    }
  }

 private:
  static constexpr int bits = 32 >> static_cast<int>(Coded);
  static constexpr int in_word = 32 / bits;

  MATLOOM_INLINE static V weight(Words word, int place, float zero, V scale, V offset) {
    if constexpr (bits == 32) {
      return as<V>(word);
    } else if constexpr (bits == 16) {
      return as<V>(place == 0 ? word << 16 : word & 0xffff0000U);
    } else if constexpr (bits == 4 && lanes == 16) {
      // Picking a lane reads just the lowest four bits.
      const V table = V{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} - zero;
      return Simd::fma(as<V>(Simd::pick_lanes(as<Words>(table), word >> 4 * place)), scale, offset);
    } else {
      // The integer stays in its place, and gets the exponent at which its lowest bit is worth 1.
      // Subtracting that power of two is exact, and takes the zero point with it.
      const int shift = place * bits % 16;
      const Words half = place * bits < 16 ? word : word >> 16;
      const std::uint32_t power = (127U + 23 - shift) << 23;
      const V raised = as<V>((half & ((1U << bits) - 1) << shift) | power);
      return Simd::fma(raised - (as<float>(power) + zero), scale, offset);
    }
  }

  const Weights& block_;
  WeightColumns<Simd, Vectors> columns_;
};

/// For a kernel that takes `cols` columns at a time. Short panels are fetched a whole turn early,
/// since the hardware would find each too late.
MATLOOM_INLINE WordSteps steps_for(const Weights& block, Index cols) {
  const Index turn = (cols + block.panel_cols - 1) / block.panel_cols;
  return {4 * block.panel_cols,
          turn * block.run_bytes <= 64 << 10 ? turn * block.panel_bytes : 2 << 10};
}

template <class Math>
[[gnu::noinline]] void update_from_sums(const Tile& t, const std::byte* sums, Index sums_row,
                                        Index col, Index cols) {
  update_block<Math>(t.scaling, sums, sums_row, t.c + 4 * col, t.c_row, t.rows,
                     static_cast<int>(cols));
}

/// Each sum is the same chain of multiply-adds as in a register tile. A is consecutive along K.
template <class Math, Code Coded, int Rows, int Vectors>
void multiply_weights(const Tile& t, const Weights& block) {
  using V = typename Math::V;
  using Reader = WeightReader<typename Math::Simd, Coded, Vectors>;
  constexpr Index width = Vectors * Reader::lanes;
  const WordSteps steps = steps_for(block, width);
  const std::byte* rows[Rows];
  MATLOOM_UNROLL
  for (int i = 0; i < Rows; ++i) rows[i] = t.a + i * t.a_row;
  for (Index col = 0; col < block.cols; col += width) {
    Sums<Math, Rows, Vectors> sums;
    Reader(block, col).walk(steps, [&](Index k, bool, const V(&right)[Vectors]) MATLOOM_LAMBDA {
      MATLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) sums.mad_word(i, rows[i] + 4 * k, right);
    });
    V results[Rows * Vectors];
    sums.finish({false, false}, results);
    update_from_sums<Math>(t, reinterpret_cast<const std::byte*>(results), 4 * width, col,
                           least(width, block.cols - col));
  }
}

/// Writes floats, or with `Pairs` words of two bf16, rounded to nearest with ties away from zero.
template <class Simd, Code Coded, bool Pairs>
void expand_weights(const Weights& block, const Panels& to) {
  using Reader = WeightReader<Simd, Coded, 1>;
  using Words = typename Reader::Words;
  const WordSteps steps = steps_for(block, Reader::lanes);
  const Index to_row = 4 * to.cols;
  for (Index col = 0; col < block.cols; col += Reader::lanes) {
    std::byte* row = to.data + col / to.cols * to.next + col % to.cols * 4;
    Words low{};
    Reader(block, col).walk(steps, [&](Index, bool is_odd, const auto& weights) MATLOOM_LAMBDA {
      if (!Pairs) return store(step_on(row, to_row), weights[0]);
      const Words rounded = as<Words>(weights[0]) + 0x8000U;
      if (is_odd) return store(step_on(row, to_row), (rounded & 0xffff0000U) | low);
      low = rounded >> 16;
    });
    if (Pairs && block.depth % 2 != 0) store(row, low);
  }
}

template <class Math, Code Coded>
constexpr WeightKernels make_weight_kernels() {
  using Simd = typename Math::Simd;
  // Half of the registers hold sums, and a tile is at least one panel wide.
  constexpr int sums = Simd::registers / 2, narrowest = Simd::bytes == 16 ? 4 : 2;
  WeightKernels kernels{sums / narrowest};
  for_constants<sums / narrowest>([&](auto i) {
    constexpr int vectors = 4 * (i + 1) <= sums ? 4 : 2;
    kernels.multiply[i] = multiply_weights<Math, Coded, i + 1, vectors>;
    kernels.cols[i] = vectors * lanes_of<Math>;
  });
  kernels.expand = expand_weights<Simd, Coded, false>;
  if constexpr (Coded >= Code::int8) kernels.expand_pairs = expand_weights<Simd, Coded, true>;
  return kernels;
}

template <class Math, Code Coded>
constexpr WeightKernels weight_kernels = make_weight_kernels<Math, Coded>();

}  // namespace
}  // namespace matloom::cpu
