// What the Hopper kernel needs beyond its plan: TMA's descriptions of the operands, which hold
// their addresses.
#pragma once

#include <cuda.h>

#include "gpu/kernels.hpp"
#include "platforms/cuda/hopper/plan.hpp"
#include "platforms/cuda/hopper/plan_split.hpp"

namespace matloom::gpu::cuda {

struct HopperLaunch {
  CUtensorMap a[2];  ///< the second is for the edge; see `Mapping::edge_rows`
  CUtensorMap b[2];
  CUtensorMap c;  ///< of C, if TMA stores it; or of the scales of quantised weights
  bool plain;     ///< whether the plain kernel serves
  HopperArguments args;
};

HopperLaunch map_operands(const HopperArguments& args, const Operands& operands);

Kernel kernel_for(const HopperLaunch& launch);
Kernel plain_kernel(const HopperArguments& args);
Kernel fitted_kernel(const HopperArguments& args);
Kernel halves_kernel(const HopperArguments& args);
Kernel fp8_kernel(const HopperArguments& args);
Kernel quantised_kernel(const HopperArguments& args);
Kernel kernel_for(const SliceArguments& args);

}  // namespace matloom::gpu::cuda
