// An instruction set is a table: the compute formats it has, and the kernels for each.
//
// Files compiled with ISA flags include this header, so it holds data only. An inline function here
// could be emitted with AVX-512 instructions, and the linker might keep that copy for everyone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "matloom/types.hpp"

namespace matloom::cpu {

using Index = std::int64_t;

inline constexpr int cache_line = 64;

/// Alpha and beta as kernels/scaling.hpp applies them. Each holds one number of the sums' type.
struct Scaling {
  enum class Update : std::uint8_t { overwrite, add, scale_and_add };  // beta is 0, 1 or neither

  alignas(16) std::byte alpha[16];
  alignas(16) std::byte beta[16];
  bool unit_alpha;
  Update update;
};

/// `count` repeats, and the bytes from one to the next in each operand.
struct Repeat {
  Index count = 1;
  Index a = 0;
  Index b = 0;
  Index c = 0;
};

/// The arguments of a dense kernel: a tile, and how often to repeat it, within one product or
/// across a batch. All strides are in bytes.
///
/// A *word* is what one vector lane holds: an element, or a `Format::group` of narrow elements that
/// are neighbours along K. Columns of B and C are consecutive words.
struct Tile {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  Index k;  ///< in words
  int rows;
  int cols;
  Index a_row;
  Index a_step;  ///< along K
  Index b_step;  ///< along K; for dot kernels, where K is consecutive, from column to column
  Index c_row;
  Repeat outer;
  Repeat inner;  ///< only for register tiles
  /// Pairs of cache lines that the caller needs next. The main kernel fetches them as it computes.
  const std::byte* const* ahead = nullptr;
  Index ahead_count = 0;
  /// Prefetch distances for all kernels but the main one. If either is not 0, a kernel that reads
  /// an address of A or B also prefetches the address this many bytes further. `a_ahead` must be 0
  /// unless A's rows are consecutive along K.
  Index a_ahead = 0;
  Index b_ahead = 0;
  bool conjugate_a;
  bool conjugate_b;
  /// The row after B's last holds a correction to subtract from the sums. See `flips_a`.
  bool corrected;
  /// For `Format::has_halves`. A's rows end in the middle of their last word.
  bool odd_k = false;
  /// Likewise. The sums are rounded to A's type and written to C, and `scaling` is not used.
  bool narrows = false;
  Scaling scaling;
};

using Kernel = void (*)(const Tile&);

/// Products so small that one vector holds all of A, one all of B and one all of C, for one or more
/// items. Lanes are counted in 4 bytes, whatever the type.
struct Shuffled {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  Repeat repeat;
  int a_bytes;  ///< in use, from the start of each vector
  int b_bytes;
  int c_bytes;
  std::uint32_t a_step;  ///< lanes, along K
  std::uint32_t b_step;
  /// For each lane of C, the lanes of A and of B that hold its factors at the first step of K.
  std::uint32_t a_lanes[16];
  std::uint32_t b_lanes[16];
  Scaling scaling;
};

inline constexpr int max_shuffled_k = 4;

/// Where packed words go.
struct Panels {
  std::byte* data;
  Index cols;  ///< of one panel
  Index next;  ///< bytes from one panel to the next
};

/// What the words of a packed matrix hold. Each has half the bits of the one before.
enum class Code : std::uint8_t { f32, bf16, int8, int4 };
inline constexpr int code_count = 4;

/// A block of a packed matrix; see `PackedLayout`. The pointers are to its first row and its first
/// group in the matrix's first panel.
struct Weights {
  const std::byte* words;
  const std::byte* scales;
  const std::byte* offsets;  ///< may be null
  Index panel_cols;
  Index panel_bytes;
  Index group_bytes;
  Index run_bytes;  ///< of the block's words in one panel
  Index first_col;  ///< a multiple of a vector's lanes
  Index cols;
  Index depth;
  Index group;
  Index first_run;  ///< what is left of the first group
  DType scale_type;
  float zero;
};

inline constexpr int max_weight_rows = 8;

struct WeightKernels {
  int rows = 0;  ///< the most that one kernel takes
  /// By the number of rows, less one. They use the tile's A, C, rows and scaling, and go through
  /// all the block's columns, `cols` at a time.
  void (*multiply[max_weight_rows])(const Tile&, const Weights&) = {};
  int cols[max_weight_rows] = {};
  void (*expand)(const Weights&, const Panels&) = nullptr;        ///< to f32
  void (*expand_pairs)(const Weights&, const Panels&) = nullptr;  ///< to bf16, if quantised
  /// Set if `multiply` reads an A that is rounded to bytes. It makes that from rows of floats, in
  /// their place, which must be whole cache lines. It uses the block's depth, group and zero.
  void (*round_rows)(std::byte* first, Index rows, Index row_bytes, const Weights&) = nullptr;
};

/// So many elements of a rounded A share a step at most. Its blocks of K start on multiples of it.
inline constexpr Index longest_rounded_run = 128;

inline constexpr int max_tile_vectors = 4;
inline constexpr int max_dot_cols = 4;

/// A type and layout that kernels read, with those kernels. Packing converts any strides and types
/// to one.
struct Format {
  const char* name = nullptr;
  DType a{};  ///< the element types that the kernels read
  DType b{};
  DType sum{};
  int word_bytes = 0;
  int group = 1;  ///< elements in a word
  int lanes = 0;  ///< words in a vector
  /// Multiply-adds a cycle, roughly; the planner weighs arithmetic against traffic with it.
  int rate = 1;

  /// The most rows in a tile that is 1, 2, ... vectors wide; 0 if there is no such tile.
  int tile_rows[max_tile_vectors] = {};
  int tile_vectors = 0;  ///< the width of the main tile
  Kernel (*tile)(int rows, int cols) = nullptr;
  /// The full main tile, for a packed B and an A that is consecutive along K. Null on an engine.
  Kernel main_tile = nullptr;
  /// The words of K that are taken at a time from a B that comes from memory and is read once.
  int stream_depth = 0;
  /// A faster kernel for tiles of one row and the main width, when K is exactly `stream_depth`. It
  /// repeats along B and C as `Tile::inner` says, and prefetches nothing. May be null.
  Kernel row_tile = nullptr;

  /// The most rows in a block of dot products with 1, 2, ... columns.
  int dot_rows[max_dot_cols] = {};
  Kernel (*dots)(int rows, int cols) = nullptr;

  /// Any number of rows against a B, one vector wide, that stays in registers. A is consecutive
  /// along K.
  int small_k = 0;
  Kernel (*small)(int cols, int k) = nullptr;
  /// Indexed by K - 1. Null where the instruction set cannot shuffle lanes.
  void (*shuffled[max_shuffled_k])(const Shuffled&) = {};

  /// VNNI multiplies unsigned by signed bytes, so this is set where A and B have the same sign. The
  /// packer then flips the top bit of A's bytes, which changes their sign and shifts them by 128,
  /// and the kernel subtracts what that shift adds to each sum.
  bool flips_a = false;

  /// Whether register tiles can read half a word of A, and write half words of C. See `Tile::odd_k`
  /// and `Tile::narrows`.
  bool has_halves = false;

  /// For a packed B, by its `Code`. Null where there are none. They count K in this format's words.
  const WeightKernels* weights[code_count] = {};

  /// A matrix engine works on blocks of this many rows of A and words of K, and reads all of them.
  int block = 1;
  void (*acquire)() = nullptr;  ///< per thread, around the use of a matrix engine
  void (*release)() = nullptr;
};

/// Converts `count` elements. Strides are in elements.
using Convert = void (*)(const std::byte* from, Index from_stride, std::byte* to, Index to_stride,
                         Index count);

/// Word `(i, j)` of `from` becomes word `(j, i)` of `to`. Strides are in bytes.
using Transpose = void (*)(const std::byte* from, Index from_row, std::byte* to, Index to_row,
                           Index rows, Index cols);

/// Cuts rows of consecutive elements into panels of whole vectors, padded with zeros. Each row of a
/// panel is made of the words of one group of rows.
struct Spread {
  const std::byte* from;
  Index from_row;
  std::byte* to;
  Index groups;
  Index row_bytes;    ///< of words, over all panels
  Index panel_bytes;  ///< of one row of a panel
  Index panel_next;
  Index ahead = 0;  ///< the prefetch distance in `from`, in bytes
};

/// Sets `to` to `activation(values + bias) * factors`, for consecutive numbers of one type.
struct Activating {
  const std::byte* values;
  const std::byte* bias;     ///< may be null
  const std::byte* factors;  ///< may be null
  std::byte* to;             ///< may be `values`
  Index bytes;
};
using Activate = void (*)(const Activating&);

/// All of `Activation` but the last, `swiglu`, which is `silu` with factors.
inline constexpr int activation_kernels = 5;

struct SparseKernels;

/// What all instruction sets with one vector width share.
struct VectorKernels {
  Format f32, f64, c64, c128, i32, i64;  ///< their words are single elements
  Format boolean;
  Transpose transpose[3];            ///< words of 4, 8 and 16 bytes
  void (*spread[3])(const Spread&);  ///< groups of 1, 2 and 4
  /// Consecutive elements only. Null where the generic conversion is as good.
  Convert from_f16 = nullptr, to_f16 = nullptr, from_bf16 = nullptr, to_bf16 = nullptr;
  Convert to_f64 = nullptr;  ///< from f32
  /// Copies aligned cache lines to memory without reading them first or caching them. Other threads
  /// see them after a sequentially consistent fence. Null where the CPU cannot.
  void (*stream)(const std::byte* from, std::byte* to, Index lines) = nullptr;
  const SparseKernels* sparse = nullptr;
  /// Only dot products, in double precision, which widen an A of single precision as they read it.
  /// Their `dots` may be null.
  Format widening_f64{}, widening_c128{};
  Activate activate_f32[activation_kernels] = {}, activate_f64[activation_kernels] = {};
};

/// A format that an instruction set lacks is null, and the next wider one stands in.
struct Isa {
  const char* name;
  const VectorKernels* vector;
  const Format* pairs = nullptr;   ///< i16, summed in i32
  const Format* bytes[2][2] = {};  ///< summed in i32; indexed by whether A and B are signed
  const Format* bf16 = nullptr;    ///< summed in f32
  /// For `Precision::int8`: those for 8-bit weights, then those for 4-bit ones.
  const WeightKernels* rounded = nullptr;
};

}  // namespace matloom::cpu
