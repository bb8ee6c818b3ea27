// From what a machine has to its tile shapes. These functions are pure, so that tests can ask about
// any machine.
#pragma once

#include <vector>

#include "cpu/machine.hpp"
#include "matloom/tile/machine.hpp"

namespace matloom {

struct Engines {
  cpu::MatrixFeatures cpu = {};
  bool tiles_use_amx = false;      ///< Linux or MATLOOM_ISA may withhold what the CPU has
  std::vector<int> gpus = {};      ///< compute capabilities, with 8.6 as 86
  std::vector<int> amd_gpus = {};  ///< chips, with gfx90a as 0x90a
  /// Those that SYCL sees, by their version of graphics IP, with 12.60 as 1260.
  std::vector<int> intel_gpus = {};
};

std::vector<TileShape> shapes_on(const Engines& engines);
std::vector<TileShape> shapes_on(const Engines& engines, Arch arch);

}  // namespace matloom
