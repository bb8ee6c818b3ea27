// The route for two kinds of problem that memory bandwidth limits: batches of small matrices, and
// long matrices whose other two sizes are small.
#pragma once

#include <optional>

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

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
  bool stalls = false;  ///< whether many loads are too narrow to be asynchronous
  Divisor moves_per_run{};
  Divisor runs_per_plane{};
  int planes = 0;  ///< how many the block moves at a time
  int places = 0;  ///< in those planes
  int start = 0;   ///< in shared memory; this and the rest count bytes
  int size = 0;    ///< with padding
  int item = 0;    ///< strides in shared memory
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

/// The part of a matrix that is summed at a time: by a thread, or by a sub-group on the matrix
/// engine.
struct SmallTile {
  int rows;
  int cols;

  [[nodiscard]] constexpr bool is_for_subgroup() const { return rows >= engine_side; }
};

/// Which rows or columns of a sub-group's 32 by 32 tile the engine takes as its lines. It reads 8
/// lines at a time, and choosing them well keeps those reads in different banks of shared memory.
struct Spread {
  int within = 1;   ///< from one of those 8 lines to the next
  int between = 8;  ///< from one such set of lines to the next
};

/// The side of the largest square of sums that a thread's registers hold.
constexpr int longest_square_tile(bool complex, int element_bytes) {
  if (!complex) return 4;
  return element_bytes == 8 ? 3 : 2;
}

/// For the small kernel, in which a block computes one box.
struct SmallArguments {
  DType a_type;
  DType b_type;

  bool conjugate_a;
  bool conjugate_b;
  bool twins;  ///< whether A's share serves as B's if the two have one address
  Box box;
  int k;
  Cut cut;
  int cut_axis;   ///< the axis of `walk` that steps from box to box along the cut
  int shortfall;  ///< how much shorter the last box along that axis is
  SmallTile tile;
  Spread row_spread;
  Spread col_spread;
  Divisor tiles_down;  ///< in one item of a box
  Divisor tiles_across;
  int shared_bytes;
  float cycles;  ///< an estimate of the time
  Staging a;
  Staging b;
  Staging c;
  Result result;  ///< its type is that of A and B but for the sign, or that of their sum
  Walk walk;
};

/// Nothing for a problem that another route does better.
std::optional<SmallArguments> plan_small(const Problem& problem, const Gpu& gpu,
                                         const Force& force);

std::string describe(const SmallArguments& args);

}  // namespace matloom::gpu
