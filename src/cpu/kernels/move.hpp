// The vector loops behind packing: transposing words, and cutting rows into panels.
#pragma once

#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

/// Exchanges the off-diagonal `Size` x `Size` blocks of words, then does so within each block.
template <int Size, int Count, class V>
MATLOOM_INLINE void transpose_registers(V (&rows)[Count]) {
  if constexpr (Size > 0) {
    constexpr int lanes = lane_count<V>;
    constexpr int span = Size * lanes / Count;
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) {
      if ((i & Size) != 0) continue;
      const V x = rows[i];
      const V y = rows[i + Size];
      rows[i] = shuffle<lanes>(x, y, [](int j) { return (j & span) != 0 ? lanes + j - span : j; });
      rows[i + Size] =
          shuffle<lanes>(x, y, [](int j) { return (j & span) != 0 ? lanes + j : j + span; });
    }
    transpose_registers<Size / 2>(rows);
  }
}

template <class Simd, int WordBytes>
void transpose_words(const std::byte* from, Index from_row, std::byte* to, Index to_row, Index rows,
                     Index cols) {
  constexpr int side = Simd::bytes / WordBytes;
  using V = Vector<std::conditional_t<WordBytes == 4, float, double>, Simd::bytes>;
  for (Index i = 0; i < rows; i += side) {
    for (Index j = 0; j < cols; j += side) {
      const std::byte* in = from + i * from_row + j * WordBytes;
      std::byte* out = to + j * to_row + i * WordBytes;
      V block[side];
      if (i + side <= rows && j + side <= cols) {
        if constexpr (Simd::bytes > 16) {
          // Loading halves does the first exchange without the shuffle unit.
          using Half = decltype(low_half(V{}));
          MATLOOM_UNROLL
          for (int r = 0; r < side / 2; ++r) {
            const std::byte* lower = in + side / 2 * from_row;
            const std::byte* upper = step_on(in, from_row);
            block[r] = Simd::template load_halves<V>(upper, lower);
            block[r + side / 2] =
                Simd::template load_halves<V>(upper + sizeof(Half), lower + sizeof(Half));
          }
          transpose_registers<side / 4>(block);
        } else {
          MATLOOM_UNROLL
          for (V& row : block) row = load<V>(step_on(in, from_row));
          transpose_registers<side / 2>(block);
        }
        MATLOOM_UNROLL
        for (V row : block) store(step_on(out, to_row), row);
        continue;
      }
      const auto height = static_cast<int>(least<Index>(side, rows - i));
      const auto width = static_cast<int>(least<Index>(side, cols - j));
      const auto in_mask = Simd::mask(width * WordBytes);
      const auto out_mask = Simd::mask(height * WordBytes);
      MATLOOM_UNROLL
      for (int r = 0; r < side; ++r) {
        block[r] = r < height ? as<V>(Simd::load(in + r * from_row, in_mask)) : V{};
      }
      transpose_registers<side / 2>(block);
      MATLOOM_UNROLL
      for (int r = 0; r < side; ++r) {
        if (r < width) Simd::store(out + r * to_row, as<Bits<Simd::bytes>>(block[r]), out_mask);
      }
    }
  }
}

/// Fills `to` with `used` bytes, fewer than it holds, and then zeros.
template <class Simd, int Size>
MATLOOM_INLINE void read_padded(std::byte (&to)[Size], const std::byte* from, Index used) {
  if constexpr (Simd::cheap_masks) {
    store(to, Simd::template load_bytes<Size>(from, used));
  } else {
    __builtin_memset(to, 0, Size);
    __builtin_memcpy(to, from, used);
  }
}

/// One vector of words, each made of the elements that `Group` rows have in one column.
template <class Simd, int Group>
MATLOOM_INLINE Bits<Simd::bytes> interleave(const std::byte* from, Index from_row) {
  if constexpr (Group == 1) {
    return load<Bits<Simd::bytes>>(from);
  } else {
    Bits<Simd::bytes> words{};
    MATLOOM_UNROLL
    for (int r = 0; r < Group; ++r) {
      words |= Simd::template widen<4 / Group>(from + r * from_row) << (r * 32 / Group);
    }
    return words;
  }
}

template <class Simd, int Group>
void spread_rows(const Spread& given) {
  constexpr Index bytes = Simd::bytes;
  const Spread s = given;  // the stores could alias `given`, as far as the compiler knows
  const Index whole = s.row_bytes / bytes * bytes;
  const auto rest = static_cast<int>(s.row_bytes - whole);
  for (Index group = 0; group < s.groups; ++group) {
    const std::byte* from = s.from + group * Group * s.from_row;
    std::byte* panel = s.to + group * s.panel_bytes;
    Index within = 0;
    for (Index done = 0; done < whole; done += bytes, from += bytes / Group) {
      // A block covers too little of each row for the hardware's prefetcher to get ahead.
      fetch(from + s.ahead + (done / bytes & (Group - 1)) * s.from_row);
      store(panel + within, interleave<Simd, Group>(from, s.from_row));
      within += bytes;
      if (within == s.panel_bytes) {
        within = 0;
        panel += s.panel_next;
      }
    }
    if (rest == 0) continue;
    if constexpr (Group == 1) {
      store(panel + within, Simd::load(from, Simd::mask(rest)));
    } else {
      std::byte padded[Group][bytes / Group];
      MATLOOM_UNROLL
      for (int r = 0; r < Group; ++r)
        read_padded<Simd>(padded[r], from + r * s.from_row, rest / Group);
      store(panel + within, interleave<Simd, Group>(padded[0], bytes / Group));
    }
  }
}

template <class Simd>
void stream_lines(const std::byte* from, std::byte* to, Index lines) {
  for (Index at = 0; at < lines * cache_line; at += Simd::bytes)
    Simd::stream(to + at, load<Bits<Simd::bytes>>(from + at));
}

/// Converts consecutive elements a vector at a time; `Step` does one vector.
template <class Simd, int FromBytes, int ToBytes, void (*Step)(const std::byte*, std::byte*)>
void convert_vectors(const std::byte* from, Index /*unit*/, std::byte* to, Index /*unit*/,
                     Index count) {
  constexpr Index lanes = Simd::bytes / (FromBytes > ToBytes ? FromBytes : ToBytes);
  for (; count >= lanes; count -= lanes, from += lanes * FromBytes, to += lanes * ToBytes) {
    Step(from, to);
  }
  if (count == 0) return;
  std::byte in[lanes * FromBytes];
  std::byte out[lanes * ToBytes];
  read_padded<Simd>(in, from, count * FromBytes);
  Step(in, out);
  if constexpr (Simd::cheap_masks) {
    Simd::template store_bytes<sizeof out>(to, load<Bits<sizeof out>>(out), count * ToBytes);
  } else {
    __builtin_memcpy(to, out, count * ToBytes);
  }
}

}  // namespace
}  // namespace matloom::cpu
