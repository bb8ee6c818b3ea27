// What the sparse kernels take, and an instruction set's table of them. Like isa.hpp, data only.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/isa.hpp"

namespace matloom::cpu {

/// Some columns of B and of C. Strides are in bytes, and columns are consecutive.
struct DenseStrip {
  const std::byte* b;
  Index b_row;
  std::byte* c;
  Index c_row;
  Index bytes;  ///< of a row
  bool conjugate_a;
  bool conjugate_b;
  bool in_order;  ///< a sum must be one chain, whatever the width
  bool fetch_b;   ///< request rows of B before they are needed
  bool gather;    ///< the CPU's gather instructions are fast, and columns have 31 bits
  bool bypass;    ///< write C around the caches; its rows are whole, aligned cache lines
  Scaling scaling;
};

/// Compressed rows. The first is the strip's first row of C.
struct RowRun {
  const void* starts;
  const void* cols;
  const std::byte* values;
  Index base;
  Index rows;
  Index entries;      ///< in the whole of `cols`, beyond which nothing may be read
  Index mean_length;  ///< of all the matrix's rows, rounded down
};

inline constexpr int slice_rows = 4;
inline constexpr int longest_run = 4;
inline constexpr int window_bits = 29;
/// Rows that are summed side by side, longest first. Step by step, their entries are interleaved;
/// the places beyond a row's end hold a valid column and the value zero.
struct Slice {
  /// As in a stencil: the rows are consecutive, and so are each step's columns.
  std::uint32_t diagonal : 1;
  /// If not 0, each stored column index stands for itself and this many consecutive ones, as in a
  /// mesh with several unknowns at each node. Kernels always read `longest_run` elements of B from
  /// it on, and as many steps of values, so all of those exist.
  std::uint32_t run : 2;
  std::uint32_t window : window_bits;  ///< the row from which `rows` count
  std::uint16_t lengths[slice_rows];
  /// A slice with fewer than four rows repeats its last, with a length of 0.
  std::uint8_t rows[slice_rows];
};

/// How many entries ahead the kernels for a vector request the matrix. A core's own prefetchers
/// keep too few lines in flight to stream it from beyond the L2 cache.
inline constexpr Index request_distance = 1024;

/// How many entries ahead the kernels request rows of B.
inline constexpr int fetch_distance = 16;

/// Consecutive slices. `fetch_distance` more columns follow the last.
struct SliceRun {
  const Slice* slices;
  Index count;
  Index first_row;  ///< the one at which the strip's C starts
  const void* cols;
  const std::byte* values;
  bool has_runs;
};

/// The kernels for strips of one width.
struct StripKernels {
  int bytes;
  bool or_less;  ///< they take any width that needs as many vectors
  void (*rows[2])(const RowRun&, const DenseStrip&);      ///< for 32-bit and 64-bit indices
  void (*slices[2])(const SliceRun&, const DenseStrip&);  ///< for 16-bit and 32-bit indices
};

/// Dot products of chosen lines of two dense operands. Pitches are in bytes.
struct SampledRun {
  const std::byte* a;
  Index a_pitch;
  const Index* rows;
  const std::byte* b;
  Index b_pitch;
  const Index* cols;
  Index count;
  Index bytes;  ///< of a line
  bool conjugate_a;
  bool conjugate_b;
  bool fetches;  ///< B's lines ahead of their use
  std::byte* sums;
};

/// From narrow to wide.
struct SparseFormat {
  int count = 0;
  bool reads_runs = false;  ///< in slices, times a consecutive vector and not `in_order`
  StripKernels widths[13] = {};
  void (*sampled)(const SampledRun&) = nullptr;
};

struct IndexChecks {
  bool (*any_outside)(const void* indices, Index count, Index lowest, Index highest);
  bool (*any_fall)(const void* indices, Index count);
  /// Finds row starts among sorted row indices. It scans the `count` indices after the first, which
  /// are numbered from `number`, for as long as each equals the one before or exceeds it by one.
  /// The numbers of those that rise go to `steps`, which has `room` for so many. Returns how many
  /// indices it has scanned; it may stop early. Null where a plain loop is as fast.
  Index (*find_steps)(const void* indices, Index count, Index number, void* steps, Index room);
};

struct SparseKernels {
  SparseFormat f32, f64, c64, c128, i32, i64;
  IndexChecks checks[2];  ///< for 32-bit and 64-bit indices
};

}  // namespace matloom::cpu
