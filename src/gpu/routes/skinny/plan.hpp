// The route for products whose M or N is so small that memory bandwidth bounds them. The operand
// with more lines is the wide one, and the other the thin one. A block's unit of work is a share:
// some wide lines of one product, over a part of K.
#pragma once

#include <optional>

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

/// How much of K the matrix engine takes at a time: in f16 or bf16, and in f64.
inline constexpr int half_depth = 16;
inline constexpr int double_depth = 8;
/// The threads of the streaming kernel that copy.
inline constexpr int stream_producers = 128;
/// The most sub-groups that multiply. With 64 lanes there are fewer, so that the block stays within
/// `max_block_threads`.
MATLOOM_HOST_DEVICE constexpr int stream_max_subgroups(int lanes) { return lanes < 64 ? 16 : 8; }
/// Steps in shared memory: one that is being multiplied, and the others on their way.
inline constexpr int stream_stages = 4;

/// The most threads in a block of the dots kernel.
inline constexpr int dots_threads = 256;

/// What a step holds of one operand. Its rows in shared memory are those that it has in global
/// memory. All distances are in bytes.
struct SkinnyPanel {
  bool across;    ///< whether a row is a step of K, and not a line
  int unit;       ///< the size of one copy
  int lanes_log;  ///< log2 of the threads that share a row
  int rows_log;   ///< log2 of the rows that the producers copy at a time
  int start;      ///< within a stage
  int pitch;      ///< from row to row
  int swizzle_shift;
  int swizzle_mask;
  Divisor row_chunks;  ///< for a skewed panel, instead of the units and the swizzle
  /// The rest are distances in global memory.
  Index unit_stride;
  Index row_stride;
  Index rows_stride;  ///< over the rows that are copied at a time
  Index step_stride;
  Index span;  ///< from the operand's first element to the end of its highest
};

/// How the sums of a sub-group reach C.
enum class SkinnyStores : std::uint8_t {
  totals,   ///< added to other sub-groups' in shared memory, and then one by one
  general,  ///< one by one
  /// For the rest, C has the inputs' type, and there is no triangle and only one part of K. The
  /// name says how many elements one access stores.
  singles,
  pairs,
  quads,
  turned_quads,  ///< across the wide lines
};

/// For the kernel that streams both operands through shared memory to the matrix engine.
struct SkinnyStream {
  bool tall;    ///< whether a step holds all of K, and the steps go down the lines
  bool skewed;  ///< whether rows of halves may start between words
  SkinnyStores stores;
  int lines;  ///< of the wide operand, in a step
  int depth;  ///< of a step; a power of two
  /// log2 of the number of multiplying sub-groups along the wide lines, the thin lines and K.
  int wide_subgroups_log;
  int thin_subgroups_log;
  int k_subgroups_log;
  int blocks;
  int threads;
  int stage_bytes;
  int sums_start;  ///< in shared memory
  int sums_pitch;  ///< in sums
  int shared_bytes;
  SkinnyPanel wide;
  SkinnyPanel thin;
};

/// For the kernel that needs no matrix engine, which gives a block one thin line.
struct SkinnyDots {
  bool across;    ///< whether neighbouring threads have neighbouring lines, and not steps of K
  int pack;       ///< elements in one load: 1 or a chunk
  int k_threads;  ///< threads that share a line; a power of two
  int threads;
};

struct SkinnyArguments {
  bool streams;
  bool exchanged;  ///< whether `problem` below is the transpose of the one that was planned
  DType wide_type;
  DType thin_type;
  int lines;    ///< of the wide operand, in a share
  Index tiles;  ///< shares that cover the lines of a product
  Index shares;
  SkinnyStream stream;
  SkinnyDots dots;
  float cycles;           ///< an estimate of the streaming kernel's time
  DeviceProblem problem;  ///< with the wide operand as A
};

/// Nothing for a problem that another route does better.
std::optional<SkinnyArguments> plan_skinny(const Problem& problem, const Gpu& gpu,
                                           const Force& force);

std::string describe(const SkinnyArguments& args);

}  // namespace matloom::gpu
