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
    MmaTile{128, 64, 128, 3, 2, 95, 2200}, MmaTile{64, 64, 128, 3, 4, 91, 500},
    MmaTile{32, 64, 128, 4, 4, 82, 600}, MmaTile{32, 32, 128, 6, 4, 75, 500},
    MmaTile{32, 32, 32, 2, 16, 65, 150}};
inline constexpr std::array complex_mma_tiles{MmaTile{64, 64, 128, 4, 2, 95, 2200},
                                              MmaTile{32, 32, 128, 6, 4, 88, 500}};
inline constexpr std::array narrow_mma_tiles{MmaTile{128, 128, 256, 3, 1, 70, 4000},
                                             MmaTile{64, 64, 128, 3, 4, 55, 500}};

/// The sums in a row of a tile on its way to C. The padding lets the lanes of a sub-group write to
/// different banks of shared memory.
MATLOOM_HOST_DEVICE constexpr int staged_pitch(int cols, int sum_bytes) {
  return cols + (sum_bytes < chunk_bytes ? 8 : 1);
}

/// How the kernel reads A or B.
struct MmaInput {
  bool across;     ///< whether neighbouring threads copy neighbouring lines, and not steps of K
  bool is_signed;  ///< for bytes
};

/// How it writes C.
struct MmaOutput {
  /// Whether C has the type of the sums, or the 16-bit type of the inputs. Any other C, and a
  /// mirrored one, is stored one element at a time.
  enum class Type : std::uint8_t { sums, halves, other };

  Type type;
  bool in_runs;  ///< whether 16 bytes of sums can be stored at once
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
  Index tiles_down;
  Index tiles_across;
  DeviceProblem problem;
};

/// Whether it has a kernel for this format on this GPU, whatever the sizes are.
bool mma_has(DType format, Precision precision, const Gpu& gpu);

/// Whether it reads `input` in place. If not, it needs a copy along K.
bool mma_reads(const Input& input, Precision precision);

MmaArguments plan_mma(const Problem& problem, const Gpu& gpu, const Force& force);

std::string describe(const MmaArguments& args);

}  // namespace matloom::gpu
