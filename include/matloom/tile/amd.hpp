// The back end for AMD's GPUs: a tile is spread over a wavefront's registers.
//
// A tile has 16 or 32 *lines*, which are rows of A and columns of B and of a sum. A lane holds part
// of one line. Sums lie as the instructions leave them. The order of K is free as long as A and B
// agree on it, so there a lane's part is always one run of steps, which it can load at once.
//
// The layout depends on the chip that the code is compiled for, not on the architecture that a tile
// names. So a kernel for one of AMD's architectures also uses the others' instructions.
#pragma once

#include "matloom/tile/amd_instructions.hpp"
#include "matloom/tile/emulated.hpp"
#include "matloom/tile/lanes.hpp"

namespace matloom::detail {
namespace amd {

/// Whether the family has an instruction for tiles of this type of A and B, with so many lines.
MATLOOM_HOST_DEVICE constexpr bool has_instruction(Family family, TileType type, int lines) {
  if (lines != 16 && !is_cdna(family)) return false;
  if (type == TileType::tf32) return multiplies<tf32>(family);
  return type == TileType::f64 ? multiplies<double>(family) : multiplies<f16>(family);
}

}  // namespace amd

#if !defined(__AMDGCN__) || defined(__SYCL_DEVICE_ONLY__)

template <class T, Use use, int rows, int columns>
using AmdTile = EmulatedTile<T, use, rows, columns>;

#else

template <amd::Family family, class T, Use use, int rows, int columns>
class WavefrontTile {
 public:
  using Element = T;
  using Value = TileValue<T>;
  static constexpr int packed_size = rows * columns;
  static constexpr bool in_lanes = true;

  template <class Visit>
  MATLOOM_TILE_INLINE void visit(Visit visitor) const {
    for_each([&](int i, int row, int column) MATLOOM_TILE_LAMBDA {
      const Value x = get(i);
      visitor(x, row, column);
    });
  }
  template <class Visit>
  MATLOOM_TILE_INLINE void update(Visit visitor) {
    for_each([&](int i, int row, int column) MATLOOM_TILE_LAMBDA {
      Value x = get(i);
      visitor(x, row, column);
      set(i, x);
    });
  }

  MATLOOM_TILE_INLINE void fill(Value value) {
    update([&](Value& x, int, int) { x = value; });
  }
  template <Layout layout, class Body>
  MATLOOM_TILE_INLINE static void for_each_pass(const Value* /*data*/, std::ptrdiff_t /*stride*/,
                                                Body body) {
    body(0);
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void load(const Value* from, std::ptrdiff_t stride, int /*pass*/) {
    update([&](Value& x, int i, int j) { x = from[offset_of<layout>(i, j, stride)]; });
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void store(Value* to, std::ptrdiff_t stride, int /*pass*/) const {
    visit([&](Value x, int i, int j) { to[offset_of<layout>(i, j, stride)] = x; });
  }

  /// Packed, the lanes' registers lie one after another.
  MATLOOM_TILE_INLINE void load_packed(const Value* from) {
    __builtin_memcpy(words_, own_part(from), sizeof words_);
  }
  MATLOOM_TILE_INLINE void store_packed(Value* to) const {
    __builtin_memcpy(static_cast<void*>(own_part(to)), words_, sizeof words_);
  }

  template <int first_row, int first_column, class Other, Use other_use, int height, int width>
  MATLOOM_TILE_INLINE void copy(
      const WavefrontTile<family, Other, other_use, height, width>& from) {
    constexpr bool alike = first_row == 0 && first_column == 0 && height == rows &&
                           width == columns && other_use == use &&
                           (sizeof(TileValue<Other>) == 8) == (size == 8);
    for_each([&](int i, int own_row, int own_column) MATLOOM_TILE_LAMBDA {
      if constexpr (alike) {
        set(i, convert<T>(from.get(i)));
      } else {
        const int row = first_row + own_row, column = first_column + own_column;
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        const auto x = from.at(inside ? row : 0, inside ? column : 0);
        if (inside) set(i, convert<T>(x));
      }
    });
  }

  /// `c` has this tile's type, and may be this tile.
  template <class A, class B>
  MATLOOM_TILE_INLINE void mad(const A& a, const B& b, const WavefrontTile& c) {
    *this = c;
    if constexpr (amd::has_instruction(family, tile_type<typename A::Element>, lines)) {
      accumulate(a, b);
    } else {
      using Model = EmulatedTile<typename A::Element, Use::a, rows, A::length>;
      for (int k = 0; k < A::length; ++k) {
        const Word right = Model::template factor<Word>(b.at(k, lane_index() % lines));
        for_each([&](int i, int row, int) MATLOOM_TILE_LAMBDA {
          words_[i] += Model::template factor<Word>(a.at(row, k)) * right;
        });
      }
    }
  }

 private:
  template <amd::Family, class, Use, int, int>
  friend class WavefrontTile;

  static constexpr int size = sizeof(Value);
  static constexpr int lines = use == Use::a ? rows : columns;
  static constexpr int length = packed_size / lines;  // of a line
  using Instruction = amd::Instruction<family, T, lines>;
  static constexpr int lanes = Instruction::lanes;
  static constexpr int count = packed_size / lanes;  // elements in a lane

  using Word = std::conditional_t<OneOf<T, float, double>, T, std::uint32_t>;
  static constexpr int per_word = sizeof(Word) / size;
  static constexpr int words = count / per_word;

  /// How far along its line the lane's element `i` is.
  MATLOOM_TILE_INLINE static constexpr int step_of(int lane, int i) {
    return use == Use::accumulator ? Instruction::row(lane, i) : lane / lines * count + i;
  }

  /// Calls `body(index, row, column)` for each of the lane's elements.
  template <class Body>
  MATLOOM_TILE_INLINE static void for_each(Body body) {
    const int lane = lane_index() % lanes, line = lane % lines;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int step = step_of(lane, i);
      body(i, use == Use::a ? line : step, use == Use::a ? step : line);
    }
  }

  MATLOOM_TILE_INLINE static Value extract(Word word, int i) {
    if constexpr (per_word == 1) {
      return bit_cast<Value>(word);
    } else {
      return bit_cast<Value>(static_cast<BitsOf<Value> >(word >> i % per_word * 8 * size));
    }
  }
  MATLOOM_TILE_INLINE Value get(int i) const { return extract(words_[i / per_word], i); }
  MATLOOM_TILE_INLINE void set(int i, Value x) {
    Word& word = words_[i / per_word];
    if constexpr (per_word == 1) {
      word = bit_cast<Word>(x);
    } else {
      const int shift = i % per_word * 8 * size;
      const Word mask = ((1U << 8 * size) - 1) << shift;
      word = (word & ~mask) | Word{bit_cast<BitsOf<Value> >(x)} << shift;
    }
  }

  /// Any element, whichever lane holds it. Every lane calls it, each with a place of its own.
  MATLOOM_TILE_INLINE Value at(int row, int column) const {
    const int line = use == Use::a ? row : column, step = use == Use::a ? column : row;
    // Some bits of a step come from the lane, and the others from the index.
    constexpr int lane_bits = step_of(lanes - 1, 0), unit = lanes == lines ? 1 : step_of(lines, 0);
    const int owner = (step & lane_bits) / unit * lines + line, rest = step & ~lane_bits;
    // Which register is wanted differs by lane, so each lane sees them all and keeps one.
    Word kept = 0;
#pragma unroll
    for (int i = 0; i < words; ++i) {
      const Word seen = from_lane(words_[i], owner);
      if (rest / per_word * per_word == step_of(0, i * per_word)) kept = seen;
    }
    return extract(kept, rest);
  }

  template <class Memory>
  MATLOOM_TILE_INLINE static Memory* own_part(Memory* packed) {
    return static_cast<Memory*>(__builtin_assume_aligned(packed, 16)) + lane_index() * count;
  }

  /// On RDNA, the word of the lane that is 16 away.
  MATLOOM_TILE_INLINE static Word from_other_half(Word word) {
    return __builtin_amdgcn_permlanex16(word, word, 0x76543210U, 0xfedcba98U, false, false);
  }

  /// The registers of A or B for the instruction numbered `part`. Zeros follow the last step of K.
  MATLOOM_TILE_INLINE void operand(int part, Word* to) const {
    // RDNA 3 wants the whole line in both of the lanes that share it.
    constexpr int own = family == amd::Family::rdna3 ? Instruction::words / 2 : Instruction::words;
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const Word mine = part * own + i < words ? words_[part * own + i] : 0;
      if constexpr (family == amd::Family::rdna3) {
        const Word other = from_other_half(mine);
        const bool upper = lane_index() >= lines;
        to[i] = upper ? other : mine;
        to[own + i] = upper ? mine : other;
      } else {
        to[i] = mine;
      }
    }
  }

  template <class A, class B>
  MATLOOM_TILE_INLINE void accumulate(const A& a, const B& b) {
    using Product = typename A::Instruction;
#pragma unroll
    for (int part = 0; part * Product::depth < A::length; ++part) {
      typename Product::Word left[Product::words], right[Product::words];
      a.operand(part, left);
      b.operand(part, right);
      Product::template multiply<OneOf<typename A::Element, std::int8_t>,
                                 OneOf<typename B::Element, std::int8_t> >(words_, left, right);
    }
  }

  Word words_[words] = {};
};

template <class T, Use use, int rows, int columns>
using AmdTile = std::conditional_t<amd::compiled_family == amd::Family::none,
                                   EmulatedTile<T, use, rows, columns>,
                                   WavefrontTile<amd::compiled_family, T, use, rows, columns> >;

#endif

}  // namespace matloom::detail
