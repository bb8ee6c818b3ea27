// Runs plans on the emulated platform, for problems in the host's memory.
#pragma once

#include "gpu/backend.hpp"
#include "gpu/steps.hpp"
#include "platforms/emulated/platform.hpp"

namespace matloom::gpu {

/// Each call gives the next of this build's widths, so that a test's cases are spread over them.
inline const Platform& next_platform() {
  static std::size_t turn = 0;
  return *emulated::platforms().at(turn++ % std::max<std::size_t>(emulated::platforms().size(), 1));
}

/// Plans for a GPU that is `gpu` but for its width, and runs the plan. Returns its description.
inline std::string emulate(const Problem& p, Gpu gpu, const Force& force) {
  const Platform& platform = next_platform();
  gpu.lanes = platform.find_gpu(p.device).lanes;
  gpu.has_subgroup_barriers = platform.find_gpu(p.device).has_subgroup_barriers;
  const Plan plan = make_plan(p, gpu, force);
  run_steps(platform, p, plan);
  return platform.name() + (" " + summarize(p, plan).text);
}

}  // namespace matloom::gpu
