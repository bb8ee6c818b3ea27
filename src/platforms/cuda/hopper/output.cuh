// Scales a warp's sums and takes them to any C. Where TMA cannot store a tile, and for a mirror
// image, lanes store single elements.
#pragma once

#include "gpu/device/store.hpp"
#include "platforms/cuda/hopper/slots.cuh"
#include "platforms/cuda/ptx/global.cuh"

namespace matloom::cuda {

template <class T>
__device__ __forceinline__ std::uint32_t as_word(T x) {
  return detail::bit_cast<std::uint32_t>(x);
}

template <int Sums>
class Epilogue {
  using Words = std::uint32_t[Sums];

 public:
  __device__ Epilogue(const HopperArguments& args, const Operands& operands, Slots& slots)
      : args_(args), operands_(operands), slots_(slots) {}

  /// Asks L2 for the part of C that beta will need.
  __device__ void prepare(const Tile& tile) const {
    const Product& p = args_.product;
    const Factor& beta = operands_.beta;
    if ((beta.real == 0 && beta.pointer == nullptr) || p.c.strides.col != 1) return;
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
    if (slots_.top(tile) >= args_.product.m) return;
    args_.product.c.arithmetic == DType::f32 ? store_as_sums<float>(tile, sums)
                                             : store_as_sums<std::uint32_t>(tile, sums);
  }

 private:
  [[nodiscard]] __device__ Index matrix(const Tile& tile) const {
    return tile.c_plane * args_.c.plane_stride;
  }

  template <class T>
  __device__ __forceinline__ void store_as_sums(const Tile& tile, Words& sums) const {
    const Result& c = args_.product.c;
    const Scaling<T> scaling(operands_, c.arithmetic, true);
    if (!scaling.reads_inputs()) {
#pragma unroll
      for (std::uint32_t& sum : sums) sum = 0;
    }
    const bool plain = is_plain(tile);
    if (!plain || c.mirror != Symmetry::none) store_singly(tile, sums, scaling, plain);
    if (!plain) return;
    if (scaling.scale(T{1}) != T{1}) {
#pragma unroll
      for (std::uint32_t& sum : sums) sum = as_word(scaling.scale(detail::bit_cast<T>(sum)));
    }
    if constexpr (std::is_same_v<T, float>) {
      if (c.type == DType::bf16) return store_plain<bf16>(tile, sums, scaling);
      if (c.type == DType::f16) return store_plain<f16>(tile, sums, scaling);
    }
    store_plain<T>(tile, sums, scaling);
  }

  template <class Element, class T>
  __device__ __forceinline__ void store_plain(const Tile& tile, Words& sums,
                                              const Scaling<T>& scaling) const {
    if (scaling.reads_c()) add_c<Element>(tile, sums, scaling);
    slots_.store<Element>(tile, sums);
  }

  /// Each lane reads the pairs of elements that it has the sums of, 16 at a time.
  template <class Element, class T>
  __device__ __forceinline__ void add_c(const Tile& tile, Words& sums,
                                        const Scaling<T>& scaling) const {
    struct alignas(2 * sizeof(Element)) Pair {
      Element at[2];
    };
    const Product& p = args_.product;
    // Past an edge a lane reads the last row or pair again.
    const int last_pair = static_cast<int>(p.n) / 2 - 1;
    const Pair* rows[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int row = min(slots_.top(tile) + 8 * h + warp_lane() / 4, static_cast<int>(p.m) - 1);
      rows[h] = reinterpret_cast<const Pair*>(static_cast<const Element*>(operands_.c) +
                                              matrix(tile) + row * p.c.strides.row);
    }
#pragma unroll
    for (int first = 0; first < Sums; first += 32) {
      Pair old[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        old[i] = rows[i % 2][min(tile.left / 2 + first + i / 2 * 4 + warp_lane() % 4, last_pair)];
      }
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const T c = widen(old[i / 2].at[i % 2]);
        sums[first + i] = as_word(scaling.add(c, detail::bit_cast<T>(sums[first + i])));
      }
    }
  }

  [[nodiscard]] __device__ bool is_plain(const Tile& tile) const {
    const Product& p = args_.product;
    const int top = slots_.top(tile);
    const int right = tile.left + 2 * Sums;
    const bool meets_diagonal =
        p.c.side != 0 && (p.c.side < 0 ? right > top : tile.left < top + slot_rows);
    // TMA is only trusted to cut a row between chunks.
    const bool ragged = right > p.n && p.n * args_.c.element_bytes % chunk_bytes != 0;
    return args_.c.element_bytes != 0 && !meets_diagonal && !ragged;
  }

  /// The 16 sums of a slot that one lane stores.
  struct Strand {
    std::uint32_t sums[slot_rows];
    Index at;
    Index step;
    unsigned wanted;  ///< a bit for each
  };

  /// A column of the slot, or for its mirror image every other element of a row.
  __device__ __forceinline__ Strand read_strand(const Tile& tile, int left, bool mirrored) const {
    const Product& p = args_.product;
    const int row = mirrored ? warp_lane() % slot_rows : 0;
    const int col = mirrored ? warp_lane() / slot_rows : warp_lane();
    const int i = slots_.top(tile) + row;
    const int j = left + col;
    const auto below = [](int count) { return (1U << min(max(count, 0), slot_rows)) - 1; };
    const auto [down, across] = p.c.strides;
    Strand strand;
    if (mirrored) {
      strand = {{}, j * down + i * across, 2 * down, i < p.m ? below((i - j + 1) / 2) : 0};
#pragma unroll
      for (int n = 0; n < slot_rows; ++n) strand.sums[n] = slots_.word(row, col + 2 * n);
    } else {
      strand = {{}, i * down + j * across, down, j < p.n ? below(static_cast<int>(p.m) - i) : 0};
      if (p.c.side != 0) strand.wanted &= p.c.side < 0 ? ~below(j - i) : below(j - i + 1);
#pragma unroll
      for (int n = 0; n < slot_rows; ++n) strand.sums[n] = slots_.word(n, col);
    }
    strand.at += matrix(tile);

    return strand;
  }

  /// No step has a branch of its own, so that a lane's 16 accesses overlap.
  template <class Element, class T>
  __device__ __forceinline__ void write_as(const Strand& strand, const Scaling<T>& scaling) const {
    constexpr DType type = dtype_of<Element>;
    const auto is_wanted = [&](int i) { return (strand.wanted >> i & 1) != 0; };
    Element* const first = static_cast<Element*>(operands_.c) + strand.at;
    T values[slot_rows];
#pragma unroll
    for (int i = 0; i < slot_rows; ++i)
      values[i] = scaling.scale(detail::bit_cast<T>(strand.sums[i]));
    if (scaling.reads_c()) {
      T old[slot_rows];
      const Element* from = first;
#pragma unroll
      for (int i = 0; i < slot_rows; ++i, from += strand.step) {
        // C's first element is in every triangle.
        old[i] = load_as<T>(type, is_wanted(i) ? from : operands_.c, 0);
      }
#pragma unroll
      for (int i = 0; i < slot_rows; ++i) values[i] = scaling.add(old[i], values[i]);
    }
    Element* to = first;
#pragma unroll
    for (int i = 0; i < slot_rows; ++i, to += strand.step) {
      Element element;
      store_as(type, &element, 0, values[i]);
      store_if(is_wanted(i), to, element);
    }
  }

  __device__ __forceinline__ void write_strand(const Strand& strand,
                                               const Scaling<float>& scaling) const {
    switch (args_.product.c.type) {
      case DType::bf16: return write_as<bf16>(strand, scaling);
      case DType::f16: return write_as<f16>(strand, scaling);
      default: return write_as<float>(strand, scaling);
    }
  }

  __device__ __forceinline__ void write_strand(const Strand& strand,
                                               const Scaling<std::uint32_t>& scaling) const {
    const DType type = args_.product.c.type;
    if (type == DType::boolean) return write_as<bool>(strand, scaling);
    if (type <= DType::u8) return write_as<std::uint8_t>(strand, scaling);
    type <= DType::u16 ? write_as<std::uint16_t>(strand, scaling)
                       : write_as<std::uint32_t>(strand, scaling);
  }

  template <class T>
  __device__ __forceinline__ void store_singly(const Tile& tile, const Words& sums,
                                               const Scaling<T>& scaling, bool only_mirror) const {
    const Product& p = args_.product;
#pragma unroll 1
    for (int i = 0; i < Sums / 16 && tile.left + i * slot_words < p.n; ++i) {
      slots_.show(i, sums);
#pragma unroll 1
      for (int image = only_mirror ? 1 : 0; image < (p.c.mirror == Symmetry::none ? 1 : 2);
           ++image) {
        write_strand(read_strand(tile, tile.left + i * slot_words, image == 1), scaling);
      }
    }
  }

  const HopperArguments& args_;
  const Operands& operands_;
  Slots& slots_;
};

}  // namespace matloom::cuda
