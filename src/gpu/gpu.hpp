// What a planner is given besides the problem: the facts of a GPU, and any forced choices.
#pragma once

#include <bit>
#include <cstdint>

namespace matloom::gpu {

class NativeRoute;

/// On every GPU a block may have this much shared memory without asking for more.
inline constexpr int max_shared_bytes = 48 * 1024;
inline constexpr int max_block_threads = 1024;

/// The matrix engine multiplies this many lines of A by as many of B; see device/engine.hpp.
inline constexpr int engine_side = 16;

struct Gpu {
  int multiprocessors;
  int lanes;                            ///< in a sub-group: 8, 16, 32 or 64
  int shared_bytes = max_shared_bytes;  ///< the most that a block can ask for
  bool has_engine = false;              ///< whether the kernels can use a matrix engine
  bool fast_f64 = false;  ///< whether the engine does f64 as fast as the ordinary cores do f32
  const NativeRoute* native = nullptr;  ///< the platform's own route for this chip, if it has one

  // What some GPUs lack.
  int block_threads = max_block_threads;  ///< the most in a block; at least 32 sub-groups
  bool has_f64 = true;
  bool has_f16_engine = true;  ///< every engine has bf16 and bytes
  bool has_tf32_engine = true;
  /// Whether a kernel can fill the engine's operands itself; see device/engine.hpp.
  bool has_fixed_fragments = true;
  /// Whether some of a block's sub-groups can meet at a barrier without the others.
  bool has_subgroup_barriers = true;

  /// Enough threads on every multiprocessor to hide the latency of their loads.
  [[nodiscard]] constexpr std::int64_t busy_threads() const {
    return std::int64_t{1024} * multiprocessors;
  }
  [[nodiscard]] constexpr int lanes_log() const {
    return std::countr_zero(static_cast<unsigned>(lanes));
  }
};

/// What the planners must choose where they can, whatever that costs. It lets small problems reach
/// every kernel. The defaults leave every choice free.
struct Force {
  /// A problem that the route cannot compute takes the general one.
  enum class Route : std::uint8_t { any, general, small, skinny, mma, native };
  enum class SkinnyKernel : std::uint8_t { any, stream, dots };

  /// The shape of a sparse route's blocks. Each count is cut to what the kernel allows.
  struct SparseBlocks {
    int team_log = -1;     ///< log2 of the lanes in a team
    int words = 1;         ///< for each lane of such a team
    int subgroups = 0;     ///< in a block
    bool general = false;  ///< whether to avoid the special kernels for a plain product
  };

  Route route = Route::any;
  int tile = -1;  ///< the place in a dense route's list of tiles, modulo its length
  /// The most parts of K. For a sparse route, the steps of four entries that a team takes; its
  /// other cuts of rows and of the work then follow from that, and are as small.
  int parts = 0;
  SkinnyKernel skinny = SkinnyKernel::any;
  int rank = 0;  ///< the native route takes the choice that its model puts so many behind the best
  SparseBlocks segments{};
  SparseBlocks bundles{};
  int multiprocessors = 0;  ///< if not 0, the back end plans for a GPU that has only these
};

}  // namespace matloom::gpu
