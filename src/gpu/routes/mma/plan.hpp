// The route through the matrix engine for problems that fill tiles of it: each sub-group of a block
// multiplies and accumulates (mma) a rectangle of the block's tile.
#pragma once

#include <array>

#include "gpu/routes/route.hpp"
#include "matloom/detail/host_device.hpp"

namespace matloom::gpu {

/// The bytes of K that a stage of the pipeline holds for each line: one row of all banks.
inline constexpr int slab_bytes = 128;

struct MmaTile {
  int rows;
  int cols;
  int wanted_threads;
  int stages;
  int resident;  ///< blocks that a multiprocessor's registers must hold
  int speed;     ///< in percent of the engine's rate, with enough blocks and a long K
  int overhead;  ///< the cycles that a block's start and end take from its multiprocessor

  /// The sub-groups in a block: as many as make up `wanted_threads`, but so few that each has at
  /// least one of the engine's squares to itself.
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int subgroups(int lanes) const {
    const int most = rows / engine_side * (cols / engine_side);
    if (wanted_threads < lanes) return 1;
    return wanted_threads / lanes < most ? wanted_threads / lanes : most;
  }
  /// The rows of sub-groups. Sub-groups lie in a square, or in a rectangle that is twice as wide as
  /// it is tall.
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int subgroups_down(int lanes) const {
    int down = 1;
    while (4 * down * down <= subgroups(lanes)) down *= 2;
    return down;
  }
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int threads(int lanes) const {
    return subgroups(lanes) * lanes;
  }
};

/// From large products down to small ones, whose few blocks need more stages to hide their loads.
/// The last is for batches of small matrices, where more threads would only add overhead.
inline constexpr std::array real_mma_tiles{
    MmaTile{128, 64, 128, 3, 2, 113, 3090}, MmaTile{64, 64, 128, 3, 4, 112, 1160},
    MmaTile{32, 64, 128, 4, 4, 98, 880}, MmaTile{32, 32, 128, 6, 4, 85, 600},
    MmaTile{32, 32, 32, 2, 16, 79, 310}};
inline constexpr std::array complex_mma_tiles{MmaTile{64, 64, 128, 4, 2, 95, 2200},
                                              MmaTile{32, 32, 128, 6, 4, 88, 500}};
/// For bytes and tf32.
inline constexpr std::array narrow_mma_tiles{MmaTile{128, 128, 256, 3, 1, 16, 2490},
                                             MmaTile{64, 64, 128, 3, 4, 11, 740}};
/// For f16 and bf16. `stages` is the most that a plan takes. The last three are for a thin operand,
/// and for products so small that latency limits them.
inline constexpr std::array half_mma_tiles{
    MmaTile{128, 128, 128, 4, 2, 34, 620}, MmaTile{64, 64, 128, 6, 4, 34, 250},
    MmaTile{32, 128, 128, 6, 4, 20, 10}, MmaTile{128, 32, 128, 6, 4, 25, 620},
    MmaTile{32, 32, 256, 8, 3, 5, 140}};

/// The steps of K in a slab of halves, and the most lines in one of its panels.
inline constexpr int half_side = slab_bytes / 2;

/// The shared memory of a slab of halves, in which each row has one chunk to spare.
MATLOOM_HOST_DEVICE constexpr int half_slab_bytes(int lines) {
  return lines < half_side ? half_side * (2 * lines + chunk_bytes)
                           : lines * (slab_bytes + chunk_bytes);
}

/// The chunks that each of `threads` copies of a panel of that slab.
MATLOOM_HOST_DEVICE constexpr int half_rounds(int lines, int threads) {
  return (lines < half_side ? lines : half_side) * slab_bytes / (threads * chunk_bytes);
}

/// The sums in a row of a tile on its way to C. The padding lets the lanes of a sub-group write to
/// different banks of shared memory.
MATLOOM_HOST_DEVICE constexpr int staged_pitch(int cols, int sum_bytes) {
  return cols + (sum_bytes < chunk_bytes ? 8 : 1);
}

/// How the kernel reads A or B.
struct MmaInput {
  bool across;     ///< whether neighbouring threads copy neighbouring lines, and not steps of K
  bool is_signed;  ///< for bytes
  bool skewed;     ///< for halves: whether rows are copied in chunks that they do not start on
  std::uint8_t unit = chunk_bytes;  ///< for halves: the bytes of a copy
};

/// How it writes C.
struct MmaOutput {
  /// Whether C has the type of the sums, or the 16-bit type of the inputs. Any other C, and a
  /// mirrored one, is stored one element at a time. So is one of a product of halves, unless its
  /// rows are contiguous.
  enum class Type : std::uint8_t { sums, halves, other };

  Type type;
  /// Whether 16 bytes of sums can be stored at once. For a product of halves: whether every row of
  /// C starts on a chunk.
  bool in_runs;
};

/// Blocks that run together cover a band of this many rows of tiles column by column, and so share
/// their inputs in L2.
inline constexpr int band_rows = 16;

/// Where the kernel for f16 and bf16 finds A or B. All of these count bytes. A row is a run of
/// neighbours in memory: a line, or if the input lies across, a step of K.
struct HalfInput {
  Index item_step;  ///< along the innermost batch axis
  Index tile_step;
  Index part_step;
  Index slab_step;
  Index panel_step;
  Index round_step;  ///< see `half_rounds`
  Index row_step;
  /// The start of the chunk in which the input ends. Its allocation may end there too, so the
  /// `tail_bytes` from there on are not copied as a chunk.
  Index tail;
  Index near_tail;  ///< a block whose corner lies below this reads none of them
  int tail_bytes;
};

/// What only the kernel for f16 and bf16 needs.
struct MmaHalves {
  int stages;
  bool is_flat;  ///< whether the batch has at most one axis, and there are fewer than 2^31 blocks
  Divisor item_blocks;  ///< the blocks of one matrix of C
  Divisor part_blocks;  ///< those of one part of its K
  Divisor band_blocks;
  Divisor last_band_rows;
  int last_band;
  Index c_item_step;  ///< in elements
  HalfInput a;
  HalfInput b;
};

struct MmaArguments {
  DType format;
  bool tf32;
  bool chunks;  ///< whether both inputs are copied 16 bytes at a time, and not by the element
  MmaInput a;
  MmaInput b;
  MmaOutput c;
  int tile;  ///< the place in the format's list
  int shared_bytes;
  Index tiles_down;  ///< with groups, the most that all of them can have
  Index tiles_across;
  Index blocks;
  Groups groups;  ///< `count` is negative if there are none
  MmaHalves halves;
  float cycles;  ///< an estimate of the time, with that of adding K's parts
  DeviceProblem problem;
};

/// Whether it has a kernel for this format on this GPU, whatever the sizes are.
bool mma_has(DType format, Precision precision, const Gpu& gpu);

/// Whether its kernel for this format, in full precision, reads the ends of groups.
bool mma_has_groups(DType format, const Gpu& gpu);

/// Whether it reads `input` in place. If not, it needs a copy along K.
bool mma_reads(const Input& input, Precision precision);

/// Whether an input that it reads in place is used so often that an aligned copy would save time.
/// `other_lines` are those of the other input.
bool mma_gains_by_copy(const Input& input, Index other_lines, const Gpu& gpu);

MmaArguments plan_mma(const Problem& problem, const Gpu& gpu, const Force& force);

std::string describe(const MmaArguments& args);

}  // namespace matloom::gpu
