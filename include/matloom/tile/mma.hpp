// The back end for NVIDIA's tensor cores, from sm_80 on: a tile is spread over a warp's registers.
//
// It is built on `mma`, not `wmma`, because PTX says which lane holds which element. That is what
// gives `apply` its coordinates, and lets `load` and `store` take any address and stride.
//
// Every tile is a grid of blocks of 8 lines. Four lanes share a line, and each holds a run of it.
// Lines are rows of A, columns of B and rows of a sum. No instruction has 8 rows of halves or
// bytes, so 8 × 32 is computed as its transpose, with B on the left; its sums' lines are columns.
#pragma once

#include "matloom/tile/emulated.hpp"
#include "matloom/tile/lanes.hpp"
#include "matloom/tile/mma_instructions.hpp"

namespace matloom::detail {

#if !defined(MATLOOM_TILES_ON_MMA)

template <class T, Use use, int rows, int columns>
using MmaTile = EmulatedTile<T, use, rows, columns>;

#else

template <class T, Use use, int rows, int columns>
class MmaTile {
 public:
  using Element = T;
  using Value = TileValue<T>;
  static constexpr int packed_size = rows * columns;
  static constexpr bool in_lanes = true;

  template <class Visit>
  __device__ __forceinline__ void visit(Visit visitor) const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Value x = get(i);
      visitor(x, row_of(lane, i), column_of(lane, i));
    }
  }
  template <class Visit>
  __device__ __forceinline__ void update(Visit visitor) {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < count; ++i) {
      Value x = get(i);
      visitor(x, row_of(lane, i), column_of(lane, i));
      set(i, x);
    }
  }

  __device__ __forceinline__ void fill(Value value) {
    update([&](Value& x, int, int) { x = value; });
  }

  /// There is one pass, with the widest access that this memory allows. A grid asks once for all
  /// its parts, since a branch for each would keep their loads from overlapping.
  template <Layout layout, class Memory, class Body>
  __device__ __forceinline__ static void for_each_pass(Memory* data, std::ptrdiff_t stride,
                                                       Body body) {
    if constexpr (std::is_const_v<Memory> && use != Use::accumulator &&
                  (along_lines<layout> ? size <= 4 : size == 2)) {
      if (__isShared(data) && aligned<16>(data, stride)) return body(Constant<by_matrices>{});
    }
    if constexpr (along_lines<layout> && run > 1) {
      if (aligned<run * size>(data, stride)) return body(Constant<by_runs>{});
    }
    body(Constant<by_elements>{});
  }

  template <Layout layout, int access>
  __device__ __forceinline__ void load(const Value* from, std::ptrdiff_t stride,
                                       Constant<access> /*pass*/) {
    if constexpr (access == by_matrices) {
      load_shared<layout>(from, stride);
    } else if constexpr (access == by_runs) {
      for_each_run<layout>(from, stride,
                           [&](const Value* at, int word) { read<run_words>(word, at); });
    } else {
      update([&](Value& x, int i, int j) { x = from[offset_of<layout>(i, j, stride)]; });
    }
  }
  template <Layout layout, int access>
  __device__ __forceinline__ void store(Value* to, std::ptrdiff_t stride,
                                        Constant<access> /*pass*/) const {
    if constexpr (access == by_runs) {
      for_each_run<layout>(to, stride, [&](Value* at, int word) { write<run_words>(word, at); });
    } else {
      visit([&](Value x, int i, int j) { to[offset_of<layout>(i, j, stride)] = x; });
    }
  }

  /// Packed, the lanes' registers lie side by side in pieces of up to 16 bytes.
  __device__ __forceinline__ void load_packed(const Value* from) {
#pragma unroll
    for (int word = 0; word < words; word += piece) read<piece>(word, from + packed_offset(word));
  }
  __device__ __forceinline__ void store_packed(Value* to) const {
#pragma unroll
    for (int word = 0; word < words; word += piece) write<piece>(word, to + packed_offset(word));
  }

  template <int first_row = 0, int first_column = 0, Use other_use, class Other, int height,
            int width>
  __device__ __forceinline__ void copy(const MmaTile<Other, other_use, height, width>& from) {
    using From = MmaTile<Other, other_use, height, width>;
    if constexpr (first_row == 0 && first_column == 0 && height == rows && width == columns &&
                  From::by_rows == by_rows && From::run == run && From::pair == pair) {
#pragma unroll
      for (int i = 0; i < count; ++i) set(i, convert<T>(from.get(i)));
    } else {
      // Which register is wanted differs by lane, so each lane sees them all and keeps one.
      update([&](Value& x, int own_row, int own_column) {
        const int row = first_row + own_row, column = first_column + own_column;
        const int line = From::by_rows ? row : column, step = From::by_rows ? column : row;
        const int lane = line % 8 * 4 + step / From::run % 4;
        const int wanted =
            From::block_at(line / 8, step / (4 * From::run)) * From::run + step % From::run;
        typename From::Word word = 0;
#pragma unroll
        for (int i = 0; i < From::words; ++i) {
          const auto seen = __shfl_sync(~0U, from.words_[i], lane);
          if (i == wanted / From::per_word) word = seen;
        }
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        if (inside) x = convert<T>(From::extract(word, wanted));
      });
    }
  }

  template <class A, class B, class C>
  __device__ __forceinline__ void mad(const A& a, const B& b, const C& c) {
    // `mma` wants one type for C and D, so a mix of f16 and f32 is summed in f32.
    using Sum = std::conditional_t<OneOf<T, typename C::Element>, T, float>;
    MmaTile<Sum, use, rows, columns> sums;
    sums.copy(c);
    if constexpr (by_rows) {
      sums.accumulate(a, b);
    } else {
      sums.accumulate(b, a);
    }
    copy(sums);
  }

 private:
  template <class, Use, int, int>
  friend class MmaTile;

  static constexpr int by_elements = 0, by_runs = 1, by_matrices = 2;

  static constexpr int size = sizeof(Value);
  static constexpr int count = rows * columns / 32;  // elements in a lane
  static constexpr bool by_rows = use == Use::a || (use == Use::accumulator && columns != 32);
  static constexpr int per_word = size < 4 ? 4 / size : 1;
  static constexpr int run = use == Use::accumulator ? 2 : per_word;
  static constexpr int blocks_down = (by_rows ? rows : columns) / 8;
  static constexpr int blocks_along = (by_rows ? columns : rows) / (4 * run);
  /// An instruction takes 16 lines of its left operand and of its sums, so their blocks are paired.
  static constexpr int pair = blocks_down > 1 && (use != Use::b || columns == 32) ? 2 : 1;

  using Word = std::conditional_t<OneOf<T, float, double>, T, std::uint32_t>;
  static constexpr int words = count / per_word;
  static constexpr int run_words = run / per_word;
  static constexpr int piece = words * sizeof(Word) < 16 ? words : 16 / sizeof(Word);

  template <Layout layout>
  static constexpr bool along_lines = (layout == Layout::row_major) == by_rows;

  __device__ static constexpr int block_at(int down, int along) {
    return (down / pair * blocks_along + along) * pair + down % pair;
  }
  __device__ static constexpr int first_line(int block) {
    return (block / (pair * blocks_along) * pair + block % pair) * 8;
  }
  __device__ static constexpr int first_step(int block) {
    return block / pair % blocks_along * 4 * run;
  }
  __device__ static constexpr int line_of(int lane, int i) {
    return first_line(i / run) + lane / 4;
  }
  __device__ static constexpr int step_of(int lane, int i) {
    return first_step(i / run) + lane % 4 * run + i % run;
  }
  __device__ static constexpr int row_of(int lane, int i) {
    return by_rows ? line_of(lane, i) : step_of(lane, i);
  }
  __device__ static constexpr int column_of(int lane, int i) {
    return by_rows ? step_of(lane, i) : line_of(lane, i);
  }

  using Bits = BitsOf<Value>;

  __device__ __forceinline__ static Value extract(Word word, int i) {
    if constexpr (per_word == 1) {
      return bit_cast<Value>(word);
    } else {
      return bit_cast<Value>(static_cast<Bits>(word >> i % per_word * 8 * size));
    }
  }
  __device__ __forceinline__ Value get(int i) const { return extract(words_[i / per_word], i); }
  __device__ __forceinline__ void set(int i, Value x) {
    Word& word = words_[i / per_word];
    if constexpr (per_word == 1) {
      word = bit_cast<Word>(x);
    } else {
      const int shift = i % per_word * 8 * size;
      word = (word & ~(Word{static_cast<Bits>(~0U)} << shift)) | Word{bit_cast<Bits>(x)} << shift;
    }
  }

  template <int length>
  struct alignas(length * sizeof(Word)) __attribute__((may_alias)) Vector {
    Word words[length];
  };
  template <int length>
  __device__ __forceinline__ void read(int first, const Value* from) {
    const Vector<length> vector = *reinterpret_cast<const Vector<length>*>(from);
#pragma unroll
    for (int i = 0; i < length; ++i) words_[first + i] = vector.words[i];
  }
  template <int length>
  __device__ __forceinline__ void write(int first, Value* to) const {
    Vector<length> vector;
#pragma unroll
    for (int i = 0; i < length; ++i) vector.words[i] = words_[first + i];
    *reinterpret_cast<Vector<length>*>(to) = vector;
  }
  __device__ __forceinline__ static int packed_offset(int word) {
    return (word * 32 + lane_index() * piece) * per_word;
  }

  template <int bytes>
  __device__ __forceinline__ static bool aligned(const Value* data, std::ptrdiff_t stride) {
    return (reinterpret_cast<std::uintptr_t>(data) | stride * size) % bytes == 0;
  }
  template <Layout layout, class Pointer, class Visit>
  __device__ __forceinline__ static void for_each_run(Pointer data, std::ptrdiff_t stride,
                                                      Visit visitor) {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < count; i += run) {
      visitor(data + offset_of<layout>(row_of(lane, i), column_of(lane, i), stride), i / per_word);
    }
  }

  template <Layout layout>
  __device__ __forceinline__ void load_shared(const Value* from, std::ptrdiff_t stride) {
    const int lane = lane_index();
#pragma unroll
    for (int first = 0; first < words; first += piece) {
      const int block = first + lane / 8 % piece;
      const int line = first_line(block), step = first_step(block);
      const std::ptrdiff_t at = along_lines<layout> ? (line + lane % 8) * stride + step
                                                    : (step + lane % 8) * stride + line;
      load_matrices<piece>(words_ + first, from + at, !along_lines<layout>);
    }
  }

  template <class Left, class Right>
  __device__ __forceinline__ void accumulate(const Left& left, const Right& right) {
#pragma unroll
    for (int down = 0; down < blocks_down; down += pair) {
#pragma unroll
      for (int along = 0; along < blocks_along; ++along) {
        Word* sums = words_ + block_at(down, along) * run_words;
        const auto* x = left.words_ + Left::block_at(down, 0);
        const auto* y = right.words_ + Right::block_at(along, 0);
        if constexpr (OneOf<T, double>) {
          mma_f64<rows, 4 * Left::blocks_along>(sums, x, y);
        } else {
          mma<typename Left::Element>(sums, x, y);
        }
      }
    }
  }

  Word words_[words] = {};
};

#endif

}  // namespace matloom::detail
