// The route through Hopper's tensor cores, for f16, bf16, fp8, tf32, bytes and split f32.
#pragma once

#include "gpu/routes/route.hpp"
#include "platforms/cuda/hopper/plan_layers.hpp"
#include "platforms/cuda/hopper/plan_sharing.hpp"

namespace matloom::gpu::cuda {

/// A stage holds operands in boxes of 64 lines by 128 bytes of K. Along K, one load fills several.
inline constexpr int box_lines = 64;
inline constexpr int box_row_bytes = 128;
inline constexpr int box_bytes = box_lines * box_row_bytes;
/// Results leave through slots: a warp's 16 rows by 128 bytes.
inline constexpr int slot_rows = 16;
inline constexpr int slot_bytes = slot_rows * box_row_bytes;
/// One is filled while TMA reads the other.
inline constexpr int warp_slots = 2;
inline constexpr int group_warps = 4;
/// More loads in flight only crowd the memory, unless most multiprocessors are idle.
inline constexpr int usual_stages = 8;
inline constexpr int max_stages = 16;
inline constexpr int barriers_bytes = 2 * max_stages * 8;
/// A layer kernel's loading thread is never so many tiles ahead of a warp that multiplies.
inline constexpr int posted_tiles = 16;
inline constexpr int posted_tile_bytes = 64;
/// The fitted kernels have every multiple of this as their tile's width.
inline constexpr int fitted_step = 16;
inline constexpr int max_tile_cols = 256;
/// Those kernels have one smaller slot for each warp, which leaves room for more stages.
inline constexpr int fitted_slot_bytes = 1024;

/// As many as the registers hold the sums of, if each is four warps of its own.
MATLOOM_HOST_DEVICE constexpr int most_fitted_groups(int cols) {
  return cols <= 128 ? 4 : cols <= 192 ? 3 : 2;
}
/// Up to this width a fitted tile can have four groups' rows all the same: two groups then take two
/// layers of 128 rows.
inline constexpr int max_layered_cols = 176;

/// A cluster that shares K has at most so many blocks, as every Hopper chip allows, and tiles so
/// wide.
inline constexpr int max_depth = 8;
inline constexpr int max_deep_cols = 128;
inline constexpr int inbox_barriers_bytes = 4 * group_warps * 8;

/// The widths of the layer kernels' tiles.
inline constexpr int half_widths[] = {16, 32, 64, 96, 128, 160, 192, 224, 256};
inline constexpr int fp8_widths[] = {16, 32, 64, 128, 192};
inline constexpr int quantised_widths[] = {16, 32, 64, 96, 128, 160, 192, 256};

inline constexpr int lean_widths[] = {8, 16, 32, 64, 96, 128, 160, 192, 256};
inline constexpr int lean_fp8_cols = 128;

/// A warp's shared memory in such a kernel: a fitted one's, each column's bias, and for fp8 the
/// scales of the columns and of two strips of rows. Results of quantised weights need none.
MATLOOM_HOST_DEVICE constexpr int layer_slot_bytes(Source source, int cols) {
  const int values = source == Source::fp8 ? 2 * cols + 2 * slot_rows : cols;
  return source == Source::quantised ? 0
                                     : fitted_slot_bytes + values * static_cast<int>(sizeof(float));
}

/// Up to this width, each warp multiplies its quantised weights by `mma`. A `wgmma` from registers
/// takes about 26 cycles however narrow it is, and keeps the warps from expanding meanwhile.
inline constexpr int max_mma_cols = 32;

/// As `most_fitted_groups`. A tile of fp8 that is 128 wide can also have two layers.
MATLOOM_HOST_DEVICE constexpr int most_layer_groups(Source source, int cols) {
  return source == Source::halves && cols > box_lines ? most_fitted_groups(cols) : 2;
}
/// The blocks of two groups that the registers of a multiprocessor hold.
MATLOOM_HOST_DEVICE constexpr int most_quantised_resident(int cols) {
  return cols <= 32 ? 3 : cols <= 64 ? 2 : 1;
}

/// The instructions, in fours: bit 0 is a property of A and bit 1 the same of B. 16-bit operands
/// may run along K or across it, along M or N; the others must run along K.
enum class Wgmma : std::uint8_t {
  // clang-format off
  f16_kk, f16_mk, f16_kn, f16_mn,
  bf16_kk, bf16_mk, bf16_kn, bf16_mn,
  u8_u8, i8_u8, u8_i8, i8_i8,
  tf32,
  e4m3_e4m3, e5m2_e4m3, e4m3_e5m2, e5m2_e5m2,
  // clang-format on
};

MATLOOM_HOST_DEVICE constexpr bool sums_integers(Wgmma op) {
  return op >= Wgmma::u8_u8 && op <= Wgmma::i8_i8;
}

/// An operand as TMA sees it: rows of neighbouring elements, in planes. A plane is the greatest
/// step that divides every batch stride, so that one coordinate serves a batch of any rank.
struct Mapping {
  int element_bytes = 0;  ///< 0 for a C that TMA cannot write
  Index length;           ///< of a row
  Index rows;
  Index planes;
  Index row_stride;  ///< in elements
  Index plane_stride = 1;
  int first_plane;  ///< that of the first matrix; above 0 if a batch stride is negative
  int box_rows;
  bool across;  ///< whether a row is one step of K of many lines
  /// Of a second map for the last box of lines along K, if that is short. TMA would fill the rest
  /// of a whole box with zeros, but that makes a stage take as long as a miss in L2.
  int edge_rows = 0;
  int lines = 0;      ///< of the operand
  int box_words = 0;  ///< if not 0, a box has rows of so many elements, and no swizzle

  bool operator==(const Mapping&) const = default;
};

struct HopperTile {
  int groups;                    ///< of four warps, each with 64 rows
  int cols;                      ///< a multiple of 64, or for a fitted kernel of `fitted_step`
  int cluster;                   ///< blocks, one below the other, that share their loads of B
  int resident;                  ///< blocks on a multiprocessor
  bool fitted = false;           ///< whether it takes one of those kernels; see fitted.cu
  bool exchanged = false;        ///< whether that computes C's transpose
  Source source = Source::none;  ///< makes a fitted kernel a layer kernel
  int depth = 1;  ///< blocks that share the tile's K, as a cluster; then there is no pair

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int rows() const { return groups * box_lines; }
  [[nodiscard]] constexpr int layers() const {
    return groups > (source == Source::fp8 ? 2 : most_fitted_groups(cols)) ? 2 : 1;
  }
  /// Those that multiply.
  [[nodiscard]] constexpr int warps() const { return groups / layers() * group_warps; }
};

/// A unit is the tiles of one cluster for one part of K. Clusters take them in turn. With groups,
/// these are the units that there would be if each had one row.
struct Units {
  int down;
  Divisor per_matrix;  ///< fewer for a triangle
  int band;  ///< units that follow each other lie in this many rows, so that they share L2
  Divisor per_band;
  Divisor last_height;  ///< of a band
  Divisor parts;
  int count;
};

struct HopperArguments {
  Wgmma op;
  bool split;  ///< whether A and B are slices; see plan_split.hpp
  /// Whether all of C can be stored in chunks, in the type of the sums or of the inputs.
  bool stores_plainly;
  /// Whether it takes a layer kernel whose sums only get scales and a bias, and are rounded. With a
  /// cold L2, jumps over the other cases add up to 4 us. For quantised weights a block has one
  /// tile.
  bool is_lean;
  /// Whether C does. It then leaves L2 early, and A and B stay.
  bool outgrows_l2;
  HopperTile tile;
  Units units;
  Sharing sharing;
  int blocks;
  int stages;
  int stage_bytes;
  int step;      ///< of K in a stage
  int col_step;  ///< from one tile to the next; with a gate, half of a tile's width
  int shared_bytes;
  int inbox_at;  ///< in shared memory; see inbox.cuh
  Divisor by_depth;
  Divisor by_down;
  Mapping a;
  Mapping b;
  Mapping c;
  Index part_planes;  ///< of C, from one part to the next
  LayerArguments layer;
  DeviceProblem problem;  ///< the strides of its batch count planes
  double cycles;
};

/// Whether it has a kernel for the problem in this format.
bool hopper_has(const Problem& problem, DType format, Precision precision);

/// Whether TMA and `wgmma` read `x` in place.
bool hopper_reads(const Input& x);

/// All that the planner is free to choose.
struct HopperChoice {
  HopperTile tile;
  int parts;  ///< of K, for a second kernel to add
  Sharing sharing;
  double cycles;  ///< the model's estimate
};

/// Whether TMA loads `x` in rows that are each one step of K.
bool reads_across(const Input& x);

/// The steps of K in a stage.
int stage_k(const Problem& problem, const HopperTile& tile);

/// The bytes of a stage, and the most stages that fit, up to `limit`.
int stage_bytes(const Problem& problem, const HopperTile& tile);
int most_stages(const Problem& problem, const HopperTile& tile, const Gpu& gpu,
                int limit = usual_stages);

/// Whether the fitted kernels can compute it.
bool has_fitted_kernel(const Problem& problem);

/// Whether each row of C starts on a chunk.
bool has_aligned_rows(const Problem& problem);

/// Whether each row of C is whole chunks, which TMA could store.
bool writes_chunks(const Problem& problem);

/// See `HopperArguments::is_lean`.
bool is_lean(const Problem& problem, const HopperChoice& choice);

/// With `Precision::split`, A and B are the high slices. `follows_copy` says that a kernel runs
/// ahead.
HopperArguments plan_hopper(const Problem& problem, const Gpu& gpu, const Force& force,
                            bool follows_copy);

/// The workspace through which clusters that share K pass their sums; see handover.cuh.
std::size_t handover_bytes(const HopperArguments& args);

std::string describe(const HopperArguments& args);

}  // namespace matloom::gpu::cuda
