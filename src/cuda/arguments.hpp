// What the host tells each kernel. Plain data, shared by the planner and the device code.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace matloom::cuda {

/// The widest access that one thread can make.
inline constexpr int chunk_bytes = 16;

/// Numbers the pieces of a job: a piece's number is its position along each axis, as digits.
struct Walk {
  int rank = 0;
  BatchAxis axes[max_rank];  ///< innermost first; only `rank` of them are set

  /// Adds an axis outside the others.
  void push(const BatchAxis& axis) { axes[rank++] = axis; }

  [[nodiscard]] Index count() const {
    Index pieces = 1;
    for (int i = 0; i < rank; ++i) pieces *= axes[i].extent;
    return pieces;
  }
};

/// alpha or beta.
struct Factor {
  double value;
  const void* pointer;  ///< if not null, where to read the value instead
};

/// What may change between runs of one plan.
struct Operands {
  const void* a;
  const void* b;
  void* c;
  Factor alpha;
  Factor beta;
};

/// Element (i, j) of C is part of the product if `side_of(triangle) * (j - i) >= 0`.
constexpr int side_of(Triangle triangle) {
  if (triangle == Triangle::full) return 0;
  return triangle == Triangle::upper ? 1 : -1;
}

struct Strides {
  Index row;
  Index col;
};

inline constexpr int general_threads = 256;
inline constexpr int narrow_tile = 64;
inline constexpr int wide_tile = 128;

/// For the general kernel, in which a block computes one square tile of C.
struct GeneralArguments {
  int tile;  ///< `narrow_tile` or `wide_tile`
  int side;  ///< see `side_of`
  Index m;
  Index n;
  Index k;
  Strides a;
  Strides b;
  Strides c;
  Walk walk;  ///< tiles along N, tiles along M, then the batch
};

/// Divides by multiplying: `x / value` is the high word of `2 * x * inverse` if `x * value < 2^31`.
struct Divisor {
  std::uint32_t value;
  std::uint32_t inverse;
};

constexpr Divisor make_divisor(int value) {
  return {static_cast<std::uint32_t>(value),
          static_cast<std::uint32_t>(ceil_div(Index{1} << 31, value))};
}

/// One loop of a copy between global and shared memory. Strides count elements.
struct Level {
  int size = 1;
  int per_cut = 0;  ///< how much `size` shrinks for each step by which the last box falls short
  int side = 0;     ///< what a step adds to `side * (j - i)`
  int shared = 0;
  Index global = 0;
};

/// What one access moves. With chunks, each element has the same place within a chunk in both
/// memories, and the ends of a run that fill no chunk move singly.
enum class Moves : std::uint8_t {
  flat,    ///< chunks of a single run
  chunks,  ///< chunks of many runs
  elements,
};

/// How a block moves its share of one operand, and where that lies in shared memory. Unless it is
/// flat, a thread takes one place in a plane of `run` and `middle`, and sweeps it along `outer`.
struct Staging {
  Level run;  ///< the levels rise in their global stride
  Level middle;
  Level outer;
  Moves moves = Moves::elements;
  Divisor moves_per_run{};
  Divisor runs_per_plane{};
  int planes = 0;  ///< how many the block moves at a time
  int places = 0;  ///< in those planes
  int start = 0;   ///< the element of shared memory at which its first chunk lies
  int size = 0;    ///< in elements, with padding
  int item = 0;    ///< strides in shared memory, in bytes
  int row = 0;
  int col = 0;
};

/// The dimension along which a problem is cut into boxes. A box has the whole of the others.
enum class Cut : std::uint8_t { items, rows, cols };

/// Part of a problem: `rows` x `cols` of C, for each of `items` neighbours along one batch axis.
struct Box {
  int items;
  int rows;
  int cols;
};

/// Few enough that each thread has many chunks to move for the cost of finding its place.
inline constexpr int small_threads = 128;
/// The most rows or columns of C that a thread of the small kernel sums at a time.
inline constexpr int small_max_tile = 4;

/// For the small kernel, in which a block computes one box.
struct SmallArguments {
  Box box;
  int k;
  Cut cut;
  int cut_axis;   ///< the axis of `walk` that steps from box to box along the cut
  int shortfall;  ///< how much shorter the last box along that axis is
  int tile_rows;
  int tile_cols;
  Divisor tiles_down;  ///< in one item of a box
  Divisor tiles_across;
  int shared_bytes;
  Staging a;
  Staging b;
  Staging c;
  Walk walk;
};

/// For the copy kernel, in which a thread moves one word.
struct CopyArguments {
  const void* from;
  void* to;
  int word_bytes;  ///< 1, 2, 4 or 8
  Walk walk;       ///< strides count words: `a` of `from` and `c` of `to`
};

}  // namespace matloom::cuda
