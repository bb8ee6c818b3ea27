// Real rows, as they are stored, times a vector. The products of many entries are made first,
// heedless of rows. A row that fits a register is then summed without a loop, whose end the CPU
// could not foresee.
#pragma once

#include "cpu/kernels/sparse_vector.hpp"

namespace matloom::cpu {
namespace {

/// The products of a stretch of entries. Entries are numbered as the row starts number them.
template <class T, class I, int Bytes>
class Products {
 public:
  using V = Vector<T, Bytes>;
  static constexpr int lanes = lane_count<V>;

  /// Makes those from `entry` on, and returns where they end.
  [[gnu::noinline]] Index make(const RowRun& run, const std::byte* b, Index entry, Index total) {
    constexpr int word = sizeof(T), bytes = 4 * word < Bytes ? 4 * word : Bytes;
    using Some = Vector<T, bytes>;
    const I* cols = static_cast<const I*>(run.cols) + (entry - run.base);
    const std::byte* values = run.values + (entry - run.base) * word;
    const std::byte* const origin = moved(b, -run.base * word);
    const auto in_b = [&](Index i) MATLOOM_LAMBDA { return origin + Index{cols[i]} * word; };
    const Index count = least(room, total - entry);
    Index i = 0;
    for (; i + lane_count<Some> <= count; i += lane_count<Some>) {
      const auto elements = collect<bytes, word>([&](int j) MATLOOM_LAMBDA { return in_b(i + j); });
      store(memory_ + i * word, load<Some>(values + i * word) * as<Some>(elements));
    }
    for (; i < count; ++i) store(memory_ + i * word, load<T>(values + i * word) * load<T>(in_b(i)));
    store(memory_ + count * word, V{});
    first_ = entry;
    return entry + count;
  }

  /// The address that entry 0 would have.
  [[nodiscard]] MATLOOM_INLINE const std::byte* origin() const {
    return moved(memory_, -first_ * Index{sizeof(T)});
  }

 private:
  static constexpr Index room = 4096 / sizeof(T);  // a small part of the L1 cache

  alignas(Bytes) std::byte memory_[room * sizeof(T) + Bytes];
  Index first_ = 0;
};

/// `x` and `y` each hold `Rows` rows' partial sums. The result holds all, with half as many each.
template <int Rows, class V>
MATLOOM_INLINE V fold(V x, V y) {
  constexpr int lanes = lane_count<V>, half = lanes / Rows / 2;
  return shuffle<lanes>(x, y, [](int i) { return i / half * 2 * half + i % half; }) +
         shuffle<lanes>(x, y, [](int i) { return i / half * 2 * half + i % half + half; });
}

/// Leaves the total of each of `Rows` vectors in the first lanes, by one tree wherever it stands.
template <int Rows, class V>
MATLOOM_INLINE V totals(const V (&sums)[Rows]) {
  V x = fold<1>(sums[0], sums[1]);
  if constexpr (Rows == 4) x = fold<2>(x, fold<1>(sums[2], sums[3]));
  if constexpr (lane_count<V> >= 8) x = fold<4>(x, x);
  if constexpr (lane_count<V> >= 16) x = fold<8>(x, x);
  return x;
}

/// `Word` is the strip for a strided vector, or for sums that must be one chain.
template <class Math, class Word, class I>
void rows_vector_kernel(const RowRun& run, const DenseStrip& dense) {
  using V = typename Math::V;
  using T = std::remove_cvref_t<decltype(V{}[0])>;
  using Simd = typename Math::Simd;
  constexpr int word = sizeof(T), lanes = lanes_of<Math>, height = lanes < 4 ? lanes : 4;
  if (dense.b_row != word || dense.in_order) return rows_kernel<Word, I>(run, dense);

  const auto* starts = static_cast<const I*>(run.starts);
  const Index rows = run.rows;
  Products<T, I, Simd::bytes> products;
  Index at = starts[0], made = products.make(run, dense.b, at, starts[rows]);
  const std::byte* origin = products.origin();
  const auto sum_up_to = [&](Index end) MATLOOM_LAMBDA {
    V sum = {};
    while (__builtin_expect(end > made, false)) {
      for (; at + lanes <= made; at += lanes) sum += load<V>(origin + at * word);
      made = products.make(run, dense.b, at, starts[rows]);
      origin = products.origin();
    }
    for (; at + lanes < end; at += lanes) sum += load<V>(origin + at * word);
    using Lanes = Vector<std::int32_t, Simd::bytes>;
    const Lanes live = [&]<int... L>(std::integer_sequence<int, L...>) MATLOOM_LAMBDA {
      return Lanes{L * 4 / word...} < static_cast<std::int32_t>(end - at);
    }
    (std::make_integer_sequence<int, Simd::bytes / 4>{});
    sum += as<V>(load<Lanes>(origin + at * word) & live);
    at = end;
    return sum;
  };

  const Word strip(dense, 0);
  const bool consecutive = dense.c_row == word && is_plain(dense.scaling);
  std::byte* const c = dense.c;
  for (Index row = 0; row < rows; row += height) {
    V sums[height];
    MATLOOM_UNROLL
    for (int i = 0; i < height; ++i) sums[i] = sum_up_to(starts[least(row + i + 1, rows)]);
    const V result = totals(sums);
    if (__builtin_expect(consecutive && row + height <= rows, true)) {
      store_pieces<Simd::bytes, height * word>(c + row * word, as<Bits<Simd::bytes>>(result));
      continue;
    }
    for (int i = 0; i < height && row + i < rows; ++i)
      strip.finish({{typename Word::V{result[i]}}}, row + i);
  }
}

}  // namespace
}  // namespace matloom::cpu
