// The hopper route, as the portable planner sees it. Like all of its planning, it is plain C++.
#pragma once

#include <variant>

#include "gpu/native.hpp"
#include "platforms/cuda/hopper/plan.hpp"
#include "platforms/cuda/hopper/plan_split.hpp"

namespace matloom::gpu::cuda {

struct HopperStep final : NativeStep {
  explicit HopperStep(const HopperArguments& args) : arguments(args) {
    problem = args.problem;
    bytes = handover_bytes(args);
    cycles = args.cycles;
  }
  explicit HopperStep(const SliceArguments& args) : arguments(args) { bytes = args.copy.bytes; }

  [[nodiscard]] std::string describe() const override;

  std::variant<HopperArguments, SliceArguments> arguments;
};

const NativeRoute& hopper_route();

}  // namespace matloom::gpu::cuda
