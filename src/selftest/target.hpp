// A place where a case runs: an instruction set or a GPU, with a route forced.
#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "cpu/backend.hpp"
#include "gpu/backend.hpp"
#include "runtime/dispatch.hpp"
#include "selftest/call.hpp"

namespace matloom::test {

inline constexpr std::pair<cpu::Force, const char*> cpu_routes[] = {
    {cpu::Force::nothing, "nothing"},   {cpu::Force::packed, "packed"},
    {cpu::Force::in_place, "in_place"}, {cpu::Force::buffered, "buffered"},
    {cpu::Force::split_k, "split_k"},   {cpu::Force::dots, "dots"},
    {cpu::Force::small, "small"}};

using GpuRoute = gpu::Force::Route;
inline constexpr std::pair<GpuRoute, const char*> gpu_routes[] = {
    {GpuRoute::any, "nothing"},   {GpuRoute::general, "general"}, {GpuRoute::small, "small"},
    {GpuRoute::skinny, "skinny"}, {GpuRoute::mma, "mma"},         {GpuRoute::native, "hopper"}};

/// An L2 cache that cuts small problems into many blocks.
inline constexpr Index tiny_l2_bytes = 16 << 10;
/// The planner has other rules for large caches, which not every machine would reach.
inline constexpr Index large_l2_bytes = 2 << 20;

/// A back end for one thread count and cache size, or for one tile and cut of K.
struct Variant {
  std::string name;
  std::shared_ptr<const Backend> backend;
};

/// How the library is given a call's sparse operand.
enum class Handling : std::uint8_t {
  borrowed,
  trusted,  ///< if it may be
  prepared,
};

/// Makes one number `tile` and one number `parts` stand for all that can be forced on a GPU. As
/// they count up, they reach every kernel of the route, dense or sparse. -1 and 0 force nothing.
gpu::Force forced(gpu::Force::Route route, int tile, int parts);

struct Target {
  std::string name;     ///< such as `avx2_force_packed` or `cuda_force_nothing`
  const cpu::Isa* isa;  ///< null for the GPU
  cpu::Force force;
  Handling handling = Handling::borrowed;
  gpu::Force::Route gpu_route = gpu::Force::Route::any;
  const gpu::Platform* platform = nullptr;  ///< null for the CPU, and for a GPU that is absent
  Device device = Device::cuda();           ///< of that platform

  [[nodiscard]] bool is_gpu() const { return isa == nullptr; }

  /// Whether a GPU's kernels run on the CPU, through our emulator or SYCL's.
  [[nodiscard]] bool is_emulated() const;
  /// The size of a case. An emulated GPU is slow, and has few multiprocessors to fill.
  [[nodiscard]] Index sized(Index real, Index emulated) const {
    return is_emulated() ? emulated : real;
  }
  /// For a GPU that is present.
  [[nodiscard]] const gpu::Gpu& facts() const { return platform->find_gpu(device); }

  /// Whether all its kernels but those for dense bf16 are another target's, which tests them.
  [[nodiscard]] bool only_adds_bf16() const { return name.starts_with("avx512_bf16"); }

  /// All do. The vendor's target, which shares some cases, hides this.
  static bool takes(Types /*types*/) { return true; }

  /// A combination of types for each kernel that is this target's own.
  [[nodiscard]] std::vector<Types> kernel_types() const;

  [[nodiscard]] Variant variant(int threads, Index l2_bytes) const;

  /// The GPU's route with a forced tile, and K in so many parts at most.
  [[nodiscard]] Variant gpu_variant(int tile, int parts) const;

  /// One and three threads, each with the real cache and a tiny one, then three with a large one.
  /// The first has three threads and the real cache. On the GPU, the planner's tile and parts, then
  /// some that `turn` picks.
  [[nodiscard]] std::vector<Variant> variants(int turn = 0) const;

  /// The call with its sparse operand, if any, as `handling` says. Doing so again changes nothing.
  [[nodiscard]] Call handled(const Backend& backend, Call call) const;

  /// A `SparseMatrix`'s state on this target, and new values for it, from the host's memory.
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const Backend& backend,
                                                                const SparseOperand& matrix) const;
  void set_values(detail::PreparedSparse& state, const Array& values) const;

  /// Runs the call, and waits until C is complete in the caller's memory.
  void run(const Backend& backend, const Call& call) const;
  [[nodiscard]] Explanation explain(const Backend& backend, const Call& call) const;

  /// Is shown C's memory after each run on any target.
  static inline void (*observer)(std::span<const std::byte>) = [](std::span<const std::byte>) {};

  friend std::ostream& operator<<(std::ostream& out, const Target& x) { return out << x.name; }
};

}  // namespace matloom::test
