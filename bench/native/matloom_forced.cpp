// Every plan that forcing reaches for a product, to judge the planner's choice by.
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "array.hpp"
#include "cpu/backend.hpp"
#include "dense_job.hpp"
#include "gpu/backend.hpp"
#include "matloom_glue.hpp"
#include "runtime/dispatch.hpp"

namespace bench {
namespace {

namespace cpu = matloom::cpu;
namespace gpu = matloom::gpu;
using Backends = std::vector<std::unique_ptr<matloom::Backend>>;

/// The first forces nothing. Many lead to the same plan, which costs only the time to make it.
std::vector<gpu::Force> gpu_forces() {
  using enum gpu::Force::Route;
  using Skinny = gpu::Force::SkinnyKernel;
  constexpr int most_tiles = 32;  // no route has more
  constexpr int runners_up = 24;
  std::vector<gpu::Force> forces(1);
  for (int rank = 1; rank <= runners_up; ++rank) forces.push_back({.route = native, .rank = rank});
  for (const int parts : {0, 1, 2, 3, 4, 6, 8, 16}) {
    for (const auto route : {native, mma, small, general}) {
      for (int tile = -1; tile < most_tiles; ++tile)
        forces.push_back({.route = route, .tile = tile, .parts = parts});
    }
    for (const auto kernel : {Skinny::stream, Skinny::dots})
      forces.push_back({.route = skinny, .parts = parts, .skinny = kernel});
  }
  return forces;
}

Backends backends_for(matloom::Device device) {
  Backends backends;
  if (device == matloom::Device::cpu()) {
    using enum cpu::Force;
    for (const cpu::Force force : {nothing, packed, in_place, buffered, split_k, dots, small})
      backends.push_back(cpu::make_backend(cpu::this_machine(), force));
  } else {
    for (const gpu::Force& force : gpu_forces())
      backends.push_back(gpu::make_backend(matloom::platform_of(device), force));
  }
  return backends;
}

/// One for each line of the latest `list_plans`.
Backends& listed() {
  static Backends backends;
  return backends;
}

}  // namespace

/// A line for each plan with a text of its own, the planner's choice first: the bytes of its
/// workspace, a space and that text.
BENCH_EXPORT const char* list_plans(Job* job) {
  std::string lines;
  listed().clear();
  perform(*job, [&](const auto&... arguments) {
    const matloom::Problem problem = matloom::make_problem(arguments...);
    std::set<std::string> seen;
    for (auto& backend : backends_for(problem.device)) {
      const matloom::PlanSummary plan = backend->prepare(problem)->summary();
      if (!seen.insert(plan.text).second) continue;
      lines += std::to_string(plan.workspace_bytes) + " " + plan.text + "\n";
      listed().push_back(std::move(backend));
    }
  });
  return keep(lines);
}

BENCH_EXPORT void multiply_forced(Job* job, Word line) {
  perform(*job, [&](const auto&... arguments) {
    matloom::dispatch(*listed().at(line), matloom::make_problem(arguments...));
  });
}

}  // namespace bench
