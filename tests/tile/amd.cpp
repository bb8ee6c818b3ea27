// Runs AMD's tiles on the CPU, with a fiber for each lane and with models of the instructions. The
// build defines the macros that Clang has in device code for the chip MATLOOM_CHIP.
#include "amd.hpp"

#include <utility>

#include "matloom/tile/amd_instructions.hpp"
#include "platforms/emulated/block.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
constexpr detail::amd::Family family = detail::amd::compiled_family;
constexpr int lanes = is_cdna(family) ? 64 : 32;
}  // namespace matloom::gpu::MATLOOM_TARGET

#include "platforms/emulated/target/amd_builtins.hpp"

// The other builtins that tiles use.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
namespace matloom::detail {

using gpu::emulated::meet_lanes;
using gpu::emulated::running;
using gpu::MATLOOM_TARGET::lanes;

/// Each adds the number of lanes of its half that are below this one and in the mask.
inline unsigned __builtin_amdgcn_mbcnt_lo(unsigned mask, unsigned count) {
  const std::uint64_t below = (std::uint64_t{1} << running.thread) - 1;
  return count + __builtin_popcountll(below & mask);
}
inline unsigned __builtin_amdgcn_mbcnt_hi(unsigned mask, unsigned count) {
  const std::uint64_t below = (std::uint64_t{1} << running.thread) - 1;
  return count + __builtin_popcountll(below >> 32 & mask);
}

inline int __builtin_amdgcn_ds_bpermute(int address, int word) {
  struct Share {
    int lane, given, taken;
  } own{address / 4 % lanes, word, 0};
  if (void* const* all = meet_lanes(&own)) {
    const auto of = [&](int lane) -> Share& { return *static_cast<Share*>(all[lane]); };
    for (int lane = 0; lane < lanes; ++lane) of(lane).taken = of(of(lane).lane).given;
  }
  return own.taken;
}

/// The two selectors hold four bits for each of 16 lanes, which pick a lane of the other 16.
inline unsigned __builtin_amdgcn_permlanex16(unsigned /*old*/, unsigned word, unsigned low,
                                             unsigned high, bool /*inactive*/, bool /*bound*/) {
  const unsigned picked = (running.thread % 16 < 8 ? low : high) >> running.thread % 8 * 4 & 15;
  const auto lane = static_cast<int>((~running.thread & 16) + picked);
  return __builtin_amdgcn_ds_bpermute(4 * lane, static_cast<int>(word));
}

inline void __builtin_amdgcn_fence(int /*order*/, const char* /*scope*/) {}
inline void __builtin_amdgcn_wave_barrier() { meet_lanes(nullptr); }

}  // namespace matloom::detail
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// Inlining everything would take most of this file's time to compile.
#undef MATLOOM_TILE_INLINE
#undef MATLOOM_TILE_LAMBDA
#define MATLOOM_TILE_INLINE inline
#define MATLOOM_TILE_LAMBDA

#include "amd_checks.hpp"

namespace matloom::test::amd {
namespace {

void in_wavefront(const std::function<void()>& body) {
  gpu::emulated::run_block({detail::lanes, detail::lanes, 0, 1, nullptr}, body);
}

template <class Kernel>
struct Modelled {
  static void run(const Job& job) {
    in_wavefront([&] { Kernel::run(job); });
  }
};

template <class T>
int visits() {
  int total = 0;
  in_wavefront([&] {
    T tile;
    fill(tile, 0);
    apply(tile, [&](auto& x) { total += 1 + static_cast<int>(x); });
  });
  return total;
}

}  // namespace

std::string chip() { return MATLOOM_CHIP; }

Checks modelled_products() { return products<Modelled>(); }
Checks modelled_other_operations() { return other_operations<Modelled>(); }
Checks modelled_foreign_rows() { return foreign_rows<Modelled>(); }

int visits_of_16_by_16() { return visits<A<f16, 16, 16>>(); }
int visits_of_2_by_4() { return visits<Tile<Arch::arm_cpu_bf16, bf16, Use::a, 2, 4>>(); }

std::string on_hardware() {
  constexpr Arch gfx90a = Arch::amd_gpu_gfx90a;
  const std::pair<const char*, bool> rows[] = {
      {"f16 ", P<f16, float>::on_hardware()},
      {"tf32 ", P<tf32, float>::on_hardware()},
      {"f64 ", P<double, double>::on_hardware()},
      {"32x32 ", TileParams<gfx90a, f16, f16, float, float, 32, 32, 8>::on_hardware()},
      {"emulated ", TileParams<emulated(gfx90a), f16, f16, float>::on_hardware()},
      {"nvidia ", TileParams<Arch::nvidia_gpu_sm_80, f16, f16, float>::on_hardware()}};
  std::string names;
  for (const auto& [name, affirmed] : rows) names += affirmed ? name : "";
  return names;
}

}  // namespace matloom::test::amd
