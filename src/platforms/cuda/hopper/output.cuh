// Takes a warp's sums through the store to any C. Where TMA cannot store a tile, and for a mirror
// image, lanes store single elements.
#pragma once

#include "gpu/device/intrinsics.hpp"
#include "gpu/device/store.hpp"
#include "platforms/cuda/hopper/slots.cuh"

namespace matloom::gpu::cuda {

template <int Sums>
class TileOutput {
  using Words = std::uint32_t[Sums];

 public:
  __device__ TileOutput(const HopperArguments& args, const Operands& operands, OutputSlots& slots)
      : args_(args), operands_(operands), slots_(slots) {}

  /// Asks L2 for the part of C that beta will need.
  __device__ void prepare(const Tile& tile) const {
    const DeviceProblem& p = args_.problem;
    const Factor& beta = operands_.factors.beta;
    if ((beta.real.as<double>() == 0 && beta.pointer == nullptr) || p.c.strides.col != 1) return;
    const int row = slots_.top(tile) + warp_lane() % slot_rows;
    const int bytes = p.c.type == DType::f16 || p.c.type == DType::bf16 ? 2 : 4;
    if (row >= p.m || p.c.type < DType::i32) return;
    const auto* start = static_cast<const std::byte*>(operands_.c) +
                        (matrix(tile) + row * p.c.strides.row + tile.left) * bytes;
    const int length = min(2 * Sums, static_cast<int>(p.n) - tile.left) * bytes;
    for (int at = warp_lane() / slot_rows * box_row_bytes; at < length; at += 2 * box_row_bytes) {
      prefetch_to_l2(start + at);
    }
  }

  /// `sums` are floats, or integers for an integer result.
  __device__ __forceinline__ void store(const Tile& tile, Words& sums) const {
    if (slots_.top(tile) >= args_.problem.m) return;
    args_.problem.c.arithmetic == DType::f32 ? store_as_sums<float>(tile, sums)
                                             : store_as_sums<std::uint32_t>(tile, sums);
  }

 private:
  [[nodiscard]] __device__ Index matrix(const Tile& tile) const {
    return tile.c_plane * args_.c.plane_stride;
  }

  template <class T>
  __device__ __forceinline__ void store_as_sums(const Tile& tile, Words& sums) const {
    const Result& c = args_.problem.c;
    const Store<T> store(c, operands_.factors, true);
    if (!store.reads_inputs()) {
#pragma unroll
      for (std::uint32_t& sum : sums) sum = 0;
    }
    const bool plain = is_plain(tile);
    if (!plain || c.mirror != Symmetry::none) store_singly(tile, sums, store, plain);
    if (!plain) return;
    if constexpr (std::is_same_v<T, float>) {
      if (c.type == DType::bf16) return store_plain<bf16>(tile, sums, store);
      if (c.type == DType::f16) return store_plain<f16>(tile, sums, store);
    }
    store_plain<T>(tile, sums, store);
  }

  /// Each lane reads the pairs of C's elements that it has the sums of, 16 at a time.
  template <class Element, class T>
  __device__ __forceinline__ void store_plain(const Tile& tile, Words& sums,
                                              const Store<T>& store) const {
    using Pair = Pack<Element, 2>;
    const DeviceProblem& p = args_.problem;
    const auto row_of = [&](int i) { return slots_.top(tile) + i / 2 % 2 * 8 + warp_lane() / 4; };
    const auto pair_of = [&](int i) { return tile.left / 2 + i / 4 * 4 + warp_lane() % 4; };
    T values[Sums];
#pragma unroll
    for (int i = 0; i < Sums; ++i) values[i] = detail::bit_cast<T>(sums[i]);
    store.template apply<Element, 32>(
        values,
        [&](int i) {
          return Cell{row_of(i), 2 * pair_of(i) + i % 2};
        },
        [&](auto& old, int first) {
#pragma unroll
          for (int i = 0; i < 32; i += 2) {
            // Past an edge a lane reads the last row or pair again.
            const auto* const row = reinterpret_cast<const Pair*>(
                static_cast<const Element*>(operands_.c) + matrix(tile) +
                min(row_of(i), static_cast<int>(p.m) - 1) * p.c.strides.row);
            unpack(row[min(pair_of(first + i), static_cast<int>(p.n) / 2 - 1)], old + i);
          }
        });
#pragma unroll
    for (int i = 0; i < Sums; ++i) sums[i] = as_word(values[i]);
    slots_.store<Element>(tile, sums);
  }

  [[nodiscard]] __device__ bool is_plain(const Tile& tile) const {
    const DeviceProblem& p = args_.problem;
    const int top = slots_.top(tile);
    const int right = tile.left + 2 * Sums;
    const bool meets_diagonal =
        p.c.side != 0 && (p.c.side < 0 ? right > top : tile.left < top + slot_rows);
    // We rely on TMA to clip a row at the edge of C only if that edge lies between two chunks.
    const bool ragged = right > p.n && p.n * args_.c.element_bytes % chunk_bytes != 0;
    return args_.c.element_bytes != 0 && !meets_diagonal && !ragged;
  }

  /// The 16 sums of a slot that one lane stores.
  struct Strand {
    std::uint32_t sums[slot_rows];
    Cell first;
    int row_step;  ///< from sum to sum, in rows of C
    Index at;
    Index step;
    unsigned wanted;  ///< a bit for each
  };

  /// A column of the slot, or for its mirror image every other element of a row.
  __device__ __forceinline__ Strand read_strand(const Tile& tile, int left, bool mirrored) const {
    const DeviceProblem& p = args_.problem;
    const int row = mirrored ? warp_lane() % slot_rows : 0;
    const int col = mirrored ? warp_lane() / slot_rows : warp_lane();
    const int i = slots_.top(tile) + row;
    const int j = left + col;
    const auto below = [](int count) { return (1U << min(max(count, 0), slot_rows)) - 1; };
    const auto [down, across] = p.c.strides;
    Strand strand;
    if (mirrored) {
      strand = {
          {}, {j, i}, 2, j * down + i * across, 2 * down, i < p.m ? below((i - j + 1) / 2) : 0};
#pragma unroll
      for (int n = 0; n < slot_rows; ++n) strand.sums[n] = slots_.word(row, col + 2 * n);
    } else {
      strand = {{},   {i, j},
                1,    i * down + j * across,
                down, j < p.n ? below(static_cast<int>(p.m) - i) : 0};
      if (p.c.side != 0) strand.wanted &= p.c.side < 0 ? ~below(j - i) : below(j - i + 1);
#pragma unroll
      for (int n = 0; n < slot_rows; ++n) strand.sums[n] = slots_.word(n, col);
    }
    strand.at += matrix(tile);

    return strand;
  }

  /// No step has a branch of its own, so that a lane's 16 accesses overlap.
  template <class Element, class T>
  __device__ __forceinline__ void write_as(const Strand& strand, const Store<T>& store) const {
    const auto is_wanted = [&](int i) { return (strand.wanted >> i & 1) != 0; };
    Element* const first = static_cast<Element*>(operands_.c) + strand.at;
    T values[slot_rows];
#pragma unroll
    for (int i = 0; i < slot_rows; ++i) values[i] = detail::bit_cast<T>(strand.sums[i]);
    store.template apply<Element>(
        values,
        [&](int i) {
          return Cell{strand.first.row + i * strand.row_step, strand.first.col};
        },
        [&](auto& old, int) {
          const Element* from = first;
#pragma unroll
          for (int i = 0; i < slot_rows; ++i, from += strand.step) {
            // C's first element is in every triangle, and so is safe to read in place of another.
            old[i] = *(is_wanted(i) ? from : static_cast<const Element*>(operands_.c));
          }
        });
    Element* to = first;
#pragma unroll
    for (int i = 0; i < slot_rows; ++i, to += strand.step) {
      store_if(is_wanted(i), to, store.template round<Element>(values[i]));
    }
  }

  __device__ __forceinline__ void write_strand(const Strand& strand,
                                               const Store<float>& store) const {
    switch (args_.problem.c.type) {
      case DType::bf16: return write_as<bf16>(strand, store);
      case DType::f16: return write_as<f16>(strand, store);
      default: return write_as<float>(strand, store);
    }
  }

  __device__ __forceinline__ void write_strand(const Strand& strand,
                                               const Store<std::uint32_t>& store) const {
    const DType type = args_.problem.c.type;

    if (type <= DType::u8) return write_as<std::int8_t>(strand, store);
    type <= DType::u16 ? write_as<std::uint16_t>(strand, store)
                       : write_as<std::uint32_t>(strand, store);
  }

  template <class T>
  __device__ __forceinline__ void store_singly(const Tile& tile, const Words& sums,
                                               const Store<T>& store, bool only_mirror) const {
    const DeviceProblem& p = args_.problem;
#pragma unroll 1
    for (int i = 0; i < Sums / 16 && tile.left + i * slot_words < p.n; ++i) {
      slots_.show(i, sums);
#pragma unroll 1
      for (int image = only_mirror ? 1 : 0; image < (p.c.mirror == Symmetry::none ? 1 : 2);
           ++image) {
        write_strand(read_strand(tile, tile.left + i * slot_words, image == 1), store);
      }
    }
  }

  const HopperArguments& args_;
  const Operands& operands_;
  OutputSlots& slots_;
};

}  // namespace matloom::gpu::cuda
