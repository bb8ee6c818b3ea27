// Sparse rows times a strip of a dense matrix. A strip of C's row stays in registers while the
// row's entries each add a multiple of a row of B.
#pragma once

#include "cpu/kernels/arithmetic.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {
namespace {

/// Adds an offset that the compiler cannot reason about. Indices may count from 1, so the address
/// of item 0 can lie before its array, which the compiler would take for undefined behaviour.
MATLOOM_INLINE const std::byte* moved(const std::byte* address, Index bytes) {
  asm("" : "+r"(address));
  return address + bytes;
}

/// How much of a strip's last vector is in use.
enum class Fill : std::uint8_t { whole, masked, one_word, two_words };

/// Holds the strides of B and C, and does the steps of a row's running sums: clearing them, adding
/// an entry, and writing them to C.
template <class Math, int Vectors, Fill Last>
class Strip {
 public:
  using V = typename Math::V;
  using Simd = typename Math::Simd;
  using Row = V[Vectors][Math::components];
  static constexpr int word_bytes = Math::word_bytes;
  /// The bytes of the last vector that are in use, or if it is masked the most.
  static constexpr int last_bytes = Last == Fill::one_word    ? word_bytes
                                    : Last == Fill::two_words ? 2 * word_bytes
                                                              : Simd::bytes;
  static constexpr int registers = Vectors * Math::components;
  static constexpr int lines = (Vectors * Simd::bytes + cache_line - 1) / cache_line;

  /// How many rows are summed at once. More hide the latency of a multiply-add, as long as their
  /// sums fit the registers.
  static constexpr int side_by_side = 4 * registers <= Simd::sum_registers   ? 4
                                      : 2 * registers <= Simd::sum_registers ? 2
                                                                             : 1;
  /// Whether to prefetch rows of B. If a strip is one cache line wide, the CPU runs far enough
  /// ahead by itself. If it is more than four, the hardware's prefetcher takes over.
  static constexpr bool fetches = lines > 1 && lines <= 4;

  MATLOOM_INLINE Strip(const DenseStrip& dense, Index base)
      : dense_(dense),
        b_(moved(dense.b, -base * dense.b_row)),
        b_row_(dense.b_row),
        c_(dense.c),
        c_row_(dense.c_row),
        plain_(is_plain(dense.scaling)),
        bypass_(dense.bypass),
        join_(dense.conjugate_a, dense.conjugate_b) {
    if constexpr (Last == Fill::masked) {
      mask_ = Simd::mask(static_cast<int>(dense.bytes) - (Vectors - 1) * Simd::bytes);
    }
  }

  MATLOOM_INLINE static void clear(Row& row) {
    MATLOOM_UNROLL
    for (int i = 0; i < registers; ++i) row[i / Math::components][i % Math::components] = V{};
  }

  MATLOOM_INLINE static void merge(Row& row, const Row& other) {
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      MATLOOM_UNROLL
      for (int component = 0; component < Math::components; ++component)
        row[v][component] += other[v][component];
    }
  }

  MATLOOM_INLINE void add(Row& row, Index col, const std::byte* value) const {
    const std::byte* from = row_of_b(col);
    // This forces the address into one register. With a base and an index, each multiply-add would
    // take two micro-operations.
    if constexpr (Vectors > 1) asm("" : "+r"(from));
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const V right = read(from, v);
      MATLOOM_UNROLL
      for (int component = 0; component < Math::components; ++component) {
        row[v][component] =
            Math::mad(Math::broadcast(value, component), right, row[v][component], component);
      }
    }
  }

  MATLOOM_INLINE void request(Index col) const {
    const std::byte* from = row_of_b(col);
    MATLOOM_UNROLL
    for (int line = 0; line < lines; ++line) __builtin_prefetch(from + line * cache_line);
  }

  MATLOOM_INLINE void finish(const Row& row, Index c_row) const {
    std::byte* to = c_ + c_row * c_row_;
    V sums[Vectors];
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = join_(row[v]);
    if (__builtin_expect(!plain_, false)) {
      apply<Math>(sums, dense_.scaling, [&](int v) MATLOOM_LAMBDA { return read(to, v); });
    }
    if constexpr (Simd::tuned && Last == Fill::whole && Vectors * Simd::bytes >= cache_line) {
      if (bypass_) {
        MATLOOM_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          Simd::stream(to + v * Simd::bytes, as<Bits<Simd::bytes>>(sums[v]));
        }
        return;
      }
    }
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) write(to, v, as<Bits<Simd::bytes>>(sums[v]));
  }

 private:
  [[nodiscard]] MATLOOM_INLINE const std::byte* row_of_b(Index col) const {
    return b_ + col * b_row_;
  }

  MATLOOM_INLINE V read(const std::byte* row, int v) const {
    const std::byte* at = row + v * Simd::bytes;
    if constexpr (last_bytes < Simd::bytes) return as<V>(load_prefix<Simd::bytes, last_bytes>(at));
    if constexpr (Last == Fill::masked) {
      if (v == Vectors - 1) return as<V>(Simd::load(at, mask_));
    }
    return load<V>(at);
  }
  MATLOOM_INLINE void write(std::byte* row, int v, Bits<Simd::bytes> value) const {
    std::byte* at = row + v * Simd::bytes;
    if constexpr (last_bytes < Simd::bytes) return store_prefix<Simd::bytes, last_bytes>(at, value);
    if constexpr (Last == Fill::masked) {
      if (v == Vectors - 1) return Simd::store(at, value, mask_);
    }
    store(at, value);
  }

  const DenseStrip& dense_;

  const std::byte* b_;
  Index b_row_;
  std::byte* c_;
  Index c_row_;
  bool plain_;
  bool bypass_;
  typename Math::Finish join_;
  typename Simd::Mask mask_{};
};

/// The kernel for compressed rows. In a narrow strip, one chain would wait for each multiply-add,
/// so a longer row's entries are dealt out to four chains.
template <class S, class I>
void rows_kernel(const RowRun& run, const DenseStrip& dense) {
  constexpr bool dealt = S::registers <= 2;
  const S strip(dense, run.base);
  const auto* starts = static_cast<const I*>(run.starts);
  const auto* cols = static_cast<const I*>(run.cols);
  const std::byte* values = run.values;
  const Index base = run.base, rows = run.rows;
  const Index shortest_dealt = dense.in_order ? INT64_MAX : 16;
  const Index fetch_end = dense.fetch_b ? run.entries - fetch_distance : 0;

  Index entry = starts[0] - base;
  const auto add = [&](typename S::Row& sums) MATLOOM_LAMBDA {
    if (S::fetches && entry < fetch_end) strip.request(cols[entry + fetch_distance]);
    strip.add(sums, cols[entry], values + entry * S::word_bytes);
    ++entry;
  };
  for (Index row = 0; row < rows; ++row) {
    const Index end = starts[row + 1] - base;
    typename S::Row sums;
    S::clear(sums);
    if constexpr (dealt) {
      if (end - entry >= shortest_dealt) {
        typename S::Row second = {}, third = {}, fourth = {};
        // NOLINTNEXTLINE(bugprone-infinite-loop): `add` moves on
        while (entry + 4 <= end) {
          add(sums);
          add(second);
          add(third);
          add(fourth);
        }
        S::merge(sums, second);
        S::merge(third, fourth);
        S::merge(sums, third);
      }
    }
    while (entry < end) add(sums);  // NOLINT(bugprone-infinite-loop)
    strip.finish(sums, row);
  }
}

/// Reads column index `i` of `Count`. Indices of 16 bits are loaded in pairs, since the number of
/// loads limits the speed of a narrow strip.
template <int Count, class I>
MATLOOM_INLINE Index column_at(const I* cols, int i) {
  if constexpr (sizeof(I) == 2 && Count % 2 == 0 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
    const auto pair = load<std::uint32_t>(reinterpret_cast<const std::byte*>(cols + i / 2 * 2));
    return i % 2 == 0 ? pair & 0xffffU : pair >> 16;
  }
  return cols[i];
}

/// The kernel for slices. Their rows are summed side by side, so they hide each other's latency and
/// share one loop. Each sum is one chain.
template <class S, class I>
void slices_kernel(const SliceRun& run, const DenseStrip& dense) {
  constexpr int height = S::side_by_side;
  const S strip(dense, 0);
  const auto* cols = static_cast<const I*>(run.cols);
  const std::byte* values = run.values;
  const bool fetch = dense.fetch_b;
  const Index first_row = run.first_row;

  for (const Slice *slice = run.slices, *end = slice + run.count; slice != end; ++slice) {
    MATLOOM_ROLLED
    for (int first = 0; first < slice_rows; first += height) {
      typename S::Row sums[height];
      MATLOOM_UNROLL
      for (auto& row : sums) S::clear(row);
      Index at = first;
      const auto advance = [&](auto rows_left) MATLOOM_LAMBDA {
        constexpr int live = rows_left;
        for (const Index stop = Index{slice->lengths[first + live - 1]} * slice_rows; at < stop;
             at += slice_rows) {
          if (S::fetches && fetch) {
            MATLOOM_UNROLL
            for (int i = 0; i < live; ++i) strip.request(cols[at + i + fetch_distance]);
          }
          MATLOOM_UNROLL
          for (int i = 0; i < live; ++i) {
            strip.add(sums[i], column_at<live>(cols + at, i), values + (at + i) * S::word_bytes);
          }
        }
      };
      advance(std::integral_constant<int, height>{});
      if (height > 1 && slice->lengths[first] != slice->lengths[first + height - 1]) {
        if constexpr (height > 2) {
          advance(std::integral_constant<int, 3>{});
          advance(std::integral_constant<int, 2>{});
        }
        advance(std::integral_constant<int, 1>{});
      }
      MATLOOM_UNROLL
      for (int i = 0; i < height; ++i) {
        const std::uint8_t* row = slice->rows + first + i;
        if (__builtin_expect(first + i > 0 && row[0] == row[-1], false)) break;
        strip.finish(sums[i], slice->window - first_row + *row);
      }
    }
    const Index size = Index{slice->lengths[0]} * slice_rows;
    cols += size;
    values += size * S::word_bytes;
  }
}

}  // namespace
}  // namespace matloom::cpu
