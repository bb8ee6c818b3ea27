// Describes a dense plan, for `Plan::describe` and MATLOOM_VERBOSE.
#include "core/fail.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

PlanSummary with_work(const std::string& what, const Work& work, Index shared_bytes = 0) {
  return {text(what, ", ", work.threads, work.threads == 1 ? " thread" : " threads"),
          static_cast<std::size_t>(work.threads * allocation_size(work.scratch_bytes) +
                                   allocation_size(shared_bytes))};
}

PlanSummary summary_of(const ScalePlan& plan) {
  return {text(plan.isa->name, " scaling of C alone")};
}

PlanSummary summary_of(const SmallPlan& plan) {
  constexpr const char* kernels[] = {"lane shuffles", "B in registers", "register tiles"};
  return with_work(text(plan.isa->name, " ", plan.format->name, " small matrices, ",
                        kernels[static_cast<int>(plan.kernel)], plan.stage_a ? ", A staged" : "",
                        plan.stage_b ? ", B staged" : "",
                        plan.stage_c    ? ", C staged"
                        : plan.bypasses ? ", C streamed"
                                        : ""),
                   plan.work);
}

PlanSummary summary_of(const BlockedPlan& plan) {
  std::string what =
      text(plan.isa->name, " ", plan.format->name, plan.dots ? " dots " : " tiles ", plan.tile_rows,
           "x", plan.tile_cols, plan.transpose ? " of the transpose" : "", ", A ",
           rounds_a(plan) ? "rounded to bytes"
           : plan.pack_a  ? "packed"
                          : "in place",
           ", B ", plan.pack_b ? "packed" : "in place", plan.scales_sums ? ", sums scaled" : "",
           plan.buffered ? ", C buffered" : "", ", blocks ", plan.task_rows, "x", plan.block_cols,
           "x", plan.k_block);
  if (plan.k_parts > 1) what += text(", K in ", plan.k_parts, " parts");
  return with_work(what, plan.work, plan.k_parts * plan.part_bytes);
}

}  // namespace

PlanSummary summarize(const Plan& plan) {
  return std::visit([](const auto& of_route) { return summary_of(of_route); }, plan);
}

}  // namespace matloom::cpu
