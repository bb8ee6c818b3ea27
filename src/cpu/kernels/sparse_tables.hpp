// Instantiates the sparse kernels and the index checks with an instruction set's traits.
#pragma once

#include <type_traits>

#include "cpu/kernels/sampled.hpp"
#include "cpu/kernels/sparse.hpp"
#include "cpu/kernels/sparse_dots.hpp"
#include "cpu/kernels/sparse_vector.hpp"

namespace matloom::cpu {
namespace {

template <class Math, int Vectors, Fill Last>
constexpr void add_width(SparseFormat& format) {
  using S = Strip<Math, Vectors, Last>;
  format.widths[format.count++] = {
      (Vectors - 1) * Math::Simd::bytes + S::last_bytes,
      Last == Fill::masked,
      {rows_kernel<S, std::int32_t>, rows_kernel<S, std::int64_t>},
      {slices_kernel<S, std::uint16_t>, slices_kernel<S, std::uint32_t>}};
}

/// Masked strips of up to four vectors can take any width. The other kernels only add speed, and
/// are built only for `tuned` types: they need no masks, and load no more than the strip is wide.
template <class Math, bool tuned>
constexpr SparseFormat sparse_format() {
  using Simd = typename Math::Simd;
  using Smallest = typename Math::template On<typename Simd::template Width<16>>;
  SparseFormat format;
  format.sampled = sampled_kernel<Math>;
  add_width<Smallest, 1, Fill::one_word>(format);
  using Word = Strip<Smallest, 1, Fill::one_word>;
  if constexpr (tuned && slice_rows * Math::word_bytes <= Simd::bytes) {
    format.widths[0].slices[0] = slices_vector_kernel<Math, Word, std::uint16_t>;
    format.widths[0].slices[1] = slices_vector_kernel<Math, Word, std::uint32_t>;
    format.reads_runs = reads_runs<Math>;
  }
  if constexpr (tuned && Math::components == 1) {
    format.widths[0].rows[0] = rows_vector_kernel<Math, Word, std::int32_t>;
    format.widths[0].rows[1] = rows_vector_kernel<Math, Word, std::int64_t>;
  }
  // Two words are one complex number, for a real matrix times a complex vector.
  if constexpr (tuned && Math::components == 1 && 2 * Math::word_bytes < Simd::bytes / 2)
    add_width<Smallest, 1, Fill::two_words>(format);
  if constexpr (tuned && Simd::bytes > 16) {
    using Half = typename Math::template On<typename Simd::template Width<Simd::bytes / 2>>;
    add_width<Half, 1, Fill::whole>(format);
    if constexpr (Simd::cheap_masks) add_width<Half, 1, Fill::masked>(format);
  }
  for_constants<4>([&](auto i) {
    if constexpr (i == 3 || (tuned && i != 2)) add_width<Math, i + 1, Fill::whole>(format);
    add_width<Math, i + 1, Fill::masked>(format);
  });
  for_constants<2>([&](auto i) {
    constexpr int vectors = 8 << i;
    if constexpr (tuned && vectors * Math::components <= Simd::sum_registers)
      add_width<Math, vectors, Fill::whole>(format);
  });
  return format;
}

/// Whether `fault(at)` has a lane set for any index below `count`. `fault` takes a vector's or a
/// single index's type, and a byte offset.
template <class Simd, class I, class Fault>
MATLOOM_INLINE bool any_fault(Index count, Fault fault) {
  using V = Vector<I, Simd::bytes>;
  V found{};
  Index at = 0;
  for (; at + lane_count<V> <= count; at += lane_count<V>) found |= fault(V{}, at * sizeof(I));
  I any = 0;
  for (int lane = 0; lane < lane_count<V>; ++lane) any |= found[lane];
  for (; at < count; ++at) any |= fault(I{}, at * sizeof(I));
  return any != 0;
}

template <class Simd, class I>
Index find_steps(const void* indices, Index count, Index number, void* steps, Index room) {
  using Unsigned = std::make_unsigned_t<I>;
  using V = Vector<Unsigned, Simd::bytes>;
  constexpr int lanes = lane_count<V>;
  V numbers = lane_numbers<V>() + static_cast<Unsigned>(number);
  Index at = 0;
  for (Index found = 0; at + lanes <= count && found + lanes <= room; at += lanes) {
    const std::byte* first = static_cast<const std::byte*>(indices) + at * sizeof(I);
    __builtin_prefetch(first + request_distance * sizeof(I));
    const V rises = load<V>(first + sizeof(I)) - load<V>(first);
    if (Simd::any(rises >> 1)) break;
    found += Simd::store_chosen(static_cast<std::byte*>(steps) + found * sizeof(I), numbers, rises);
    numbers += lanes;
  }
  return at;
}

template <class Simd, class I>
constexpr IndexChecks index_checks() {
  decltype(IndexChecks::find_steps) steps = nullptr;
  if constexpr (requires { Simd::any(Bits<Simd::bytes>{}); }) steps = find_steps<Simd, I>;
  return {[](const void* indices, Index count, Index lowest, Index highest) {
            constexpr Index largest = sizeof(I) == 4 ? INT32_MAX : INT64_MAX;
            const auto low = static_cast<I>(lowest), high = static_cast<I>(least(highest, largest));
            return any_fault<Simd, I>(count, [&]<class T>(T, Index at) MATLOOM_LAMBDA {
              const T x = load<T>(static_cast<const std::byte*>(indices) + at);
              return (x < low) | (x > high);
            });
          },
          [](const void* indices, Index count) {
            return any_fault<Simd, I>(count - 1, [&]<class T>(T, Index at) MATLOOM_LAMBDA {
              const std::byte* first = static_cast<const std::byte*>(indices) + at;
              return load<T>(first + sizeof(I)) < load<T>(first);
            });
          },
          steps};
}

template <class Simd>
constexpr SparseKernels sparse_kernels() {
  constexpr bool tuned = Simd::tuned || Simd::registers > 16;
  return {sparse_format<Plain<Simd, float>, tuned>(),
          sparse_format<Plain<Simd, double>, tuned>(),
          sparse_format<Complex<Simd, float>, tuned>(),
          sparse_format<Complex<Simd, double>, tuned>(),
          sparse_format<Plain<Simd, std::uint32_t>, false>(),
          sparse_format<Plain<Simd, std::uint64_t>, false>(),
          {index_checks<Simd, std::int32_t>(), index_checks<Simd, std::int64_t>()}};
}

}  // namespace
}  // namespace matloom::cpu
