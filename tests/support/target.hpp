// The places where the suite's cases run: each instruction set and each GPU platform, with each
// route forced.
#pragma once

#include <vector>

#include "selftest/target.hpp"

namespace matloom::test {

/// Null if this machine or this build has no such GPU.
const gpu::Platform* present_platform(Device device);

std::vector<Target> every_cpu_route();
std::vector<Target> every_gpu_route();
/// The planner's choice on each GPU platform.
std::vector<Target> every_gpu();
std::vector<Target> every_route();
/// The planner's choice on each instruction set, and every route of the GPU.
std::vector<Target> every_isa();
/// The planner's choice on each instruction set of this CPU.
std::vector<Target> every_cpu_isa();
/// The same, without those that add no sparse kernels.
std::vector<Target> every_sparse_isa();
/// Each of those and each GPU platform, with each handling, as in `avx2_force_prepared`.
std::vector<Target> every_sparse_route();
std::vector<Target> every_gpu_sparse_route();
std::vector<Target> every_prepared_route();

}  // namespace matloom::test
