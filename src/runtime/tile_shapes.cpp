// `tile_shapes`: which architectures of the table a machine has, and which rows it runs in
// hardware.
#include "runtime/tile_shapes.hpp"

#include <algorithm>
#include <utility>

#include "matloom/tile/amx_registers.hpp"
#include "runtime/devices.hpp"

namespace matloom {
namespace {

using detail::TileEngine;

/// The tensor-core back end compiles to emulation for older GPUs.
constexpr int first_mma_capability = 80;

/// Newest first. A GPU has all the shapes of the ones before it.
constexpr std::pair<int, Arch> nvidia_archs[] = {
    {90, Arch::nvidia_gpu_sm_90}, {89, Arch::nvidia_gpu_sm_89}, {86, Arch::nvidia_gpu_sm_86},
    {80, Arch::nvidia_gpu_sm_80}, {75, Arch::nvidia_gpu_sm_75}, {72, Arch::nvidia_gpu_sm_72},
    {70, Arch::nvidia_gpu_sm_70}};

/// The CPU's, and then the GPUs' in the order of their devices.
std::vector<Arch> archs_of(const Engines& engines) {
  std::vector<Arch> archs;
  if (engines.cpu.amx) {
    archs.push_back(engines.cpu.amx_fp16 ? Arch::intel_cpu_gnr : Arch::intel_cpu_spr);
  }
  if (engines.cpu.arm_i8mm) archs.push_back(Arch::arm_cpu_i8mm);
  if (engines.cpu.arm_bf16) archs.push_back(Arch::arm_cpu_bf16);
  for (const int capability : engines.gpus) {
    for (const auto& [least, arch] : nvidia_archs) {
      if (capability < least) continue;
      if (std::ranges::count(archs, arch) == 0) archs.push_back(arch);
      break;
    }
  }
  return archs;
}

TileEngine engine_of(const TileCombination& x) {
  return detail::look_up(x.arch, x.a, x.b, x.c, x.d, x.m.max, x.n.max, x.k.max).engine;
}

bool runs(const Engines& engines, TileEngine engine) {
  if (engine == TileEngine::amx) return engines.tiles_use_amx;
  return engine == TileEngine::mma &&
         std::ranges::any_of(engines.gpus, [](int x) { return x >= first_mma_capability; });
}

bool amx_usable() {
#ifdef MATLOOM_TILES_ON_AMX
  return detail::tiles_may_use_amx();
#else
  return false;
#endif
}

}  // namespace

std::vector<TileShape> shapes_on(const Engines& engines, Arch arch) {
  std::vector<TileShape> shapes;
  for (const TileCombination& x : tile_combinations(arch)) {
    shapes.push_back({x, runs(engines, engine_of(x))});
  }
  return shapes;
}

std::vector<TileShape> shapes_on(const Engines& engines) {
  std::vector<TileShape> shapes;
  for (const Arch arch : archs_of(engines)) {
    const std::vector<TileShape> more = shapes_on(engines, arch);
    shapes.insert(shapes.end(), more.begin(), more.end());
  }
  return shapes;
}

std::vector<TileShape> tile_shapes() {
  return shapes_on({cpu::matrix_features(), amx_usable(), architectures(Device::Kind::cuda)});
}

std::vector<TileShape> tile_shapes(Arch arch) {
  // Once a process has called CUDA, its forked children cannot use it. So we only ask about the
  // engines that could run this architecture.
  const auto combinations = tile_combinations(arch);
  const auto needs = [&](TileEngine engine) {
    return std::ranges::count(combinations, engine, engine_of) != 0;
  };
  Engines engines;
  if (needs(TileEngine::amx)) engines.tiles_use_amx = amx_usable();
  if (needs(TileEngine::mma)) engines.gpus = architectures(Device::Kind::cuda);
  return shapes_on(engines, arch);
}

}  // namespace matloom
