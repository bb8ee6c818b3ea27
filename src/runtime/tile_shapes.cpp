// `tile_shapes`: which architectures of the table a machine has, and which rows it runs in
// hardware.
#include "runtime/tile_shapes.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "matloom/tile/amd.hpp"
#include "matloom/tile/amx_registers.hpp"
#include "runtime/devices.hpp"

namespace matloom {
namespace {

using detail::TileEngine;
using detail::amd::Family;

/// The tensor-core back end compiles to emulation for older GPUs.
constexpr int first_mma_capability = 80;

/// Newest first. A GPU has all the shapes of the ones before it.
constexpr std::pair<int, Arch> nvidia_archs[] = {
    {90, Arch::nvidia_gpu_sm_90}, {89, Arch::nvidia_gpu_sm_89}, {86, Arch::nvidia_gpu_sm_86},
    {80, Arch::nvidia_gpu_sm_80}, {75, Arch::nvidia_gpu_sm_75}, {72, Arch::nvidia_gpu_sm_72},
    {70, Arch::nvidia_gpu_sm_70}};

std::optional<Arch> nvidia_arch(int capability) {
  for (const auto& [least, arch] : nvidia_archs) {
    if (capability >= least) return arch;
  }
  return std::nullopt;
}

std::optional<Arch> amd_arch(int chip) {
  if (chip == 0x90a) return Arch::amd_gpu_gfx90a;
  if (chip == 0x942) return Arch::amd_gpu_gfx942;
  if (chip == 0x1200 || chip == 0x1201) return Arch::amd_gpu_gfx12;
  if ((chip & ~3) == 0x1100 || (chip & ~3) == 0x1150) return Arch::amd_gpu_gfx11;
  return std::nullopt;
}

Family family_of(std::optional<Arch> arch) {
  if (arch == Arch::amd_gpu_gfx90a) return Family::cdna2;
  if (arch == Arch::amd_gpu_gfx942) return Family::cdna3;
  if (arch == Arch::amd_gpu_gfx11) return Family::rdna3;
  return arch == Arch::amd_gpu_gfx12 ? Family::rdna4 : Family::none;
}

/// Xe2 and Xe3, which are versions 20 and 30, have Ponte Vecchio's shapes.
std::optional<Arch> intel_arch(int version) {
  if (version == 1255) return Arch::intel_gpu_dg2_g10;
  if (version == 1256) return Arch::intel_gpu_dg2_g11;
  if (version == 1257) return Arch::intel_gpu_dg2_g12;
  if (version == 1260 || version / 100 == 20 || version / 100 == 30) return Arch::intel_gpu_pvc;
  return std::nullopt;
}

/// The CPU's, and then each maker's GPUs' in the order of their devices.
std::vector<Arch> archs_of(const Engines& engines) {
  std::vector<Arch> archs;
  const auto add = [&](std::optional<Arch> arch) {
    if (arch && std::ranges::count(archs, *arch) == 0) archs.push_back(*arch);
  };
  if (engines.cpu.amx) add(engines.cpu.amx_fp16 ? Arch::intel_cpu_gnr : Arch::intel_cpu_spr);
  if (engines.cpu.arm_i8mm) add(Arch::arm_cpu_i8mm);
  if (engines.cpu.arm_bf16) add(Arch::arm_cpu_bf16);
  for (const int capability : engines.gpus) add(nvidia_arch(capability));
  for (const int version : engines.intel_gpus) add(intel_arch(version));
  for (const int chip : engines.amd_gpus) add(amd_arch(chip));
  return archs;
}

TileEngine engine_of(const TileCombination& x) {
  return detail::look_up(x.arch, x.a, x.b, x.c, x.d, x.m.max, x.n.max, x.k.max).engine;
}

bool runs(const Engines& engines, const TileCombination& x) {
  using std::ranges::any_of;
  switch (engine_of(x)) {
    case TileEngine::none: return false;
    case TileEngine::amx: return engines.tiles_use_amx;
    case TileEngine::mma:
      return any_of(engines.gpus, [](int gpu) { return gpu >= first_mma_capability; });
    case TileEngine::joint_matrix:
      return any_of(engines.intel_gpus, [&](int version) {
        const std::optional<Arch> arch = intel_arch(version);
        return arch && tile_supported(*arch, x.a, x.b, x.c, x.d, x.m.max, x.n.max, x.k.max);
      });
    case TileEngine::amd:
      return any_of(engines.amd_gpus, [&](int chip) {
        return detail::amd::has_instruction(family_of(amd_arch(chip)), x.a, x.m.max);
      });
  }
  return false;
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
    shapes.push_back({x, runs(engines, x)});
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
  return shapes_on({cpu::matrix_features(), amx_usable(), architectures(Device::Kind::cuda),
                    architectures(Device::Kind::hip), architectures(Device::Kind::sycl)});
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
  if (needs(TileEngine::amd)) engines.amd_gpus = architectures(Device::Kind::hip);
  if (needs(TileEngine::joint_matrix) && !needs(TileEngine::amx)) {
    engines.intel_gpus = architectures(Device::Kind::sycl);
  }
  return shapes_on(engines, arch);
}

}  // namespace matloom
