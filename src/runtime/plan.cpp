// `Plan`: a canonical problem and a back end's plan for it, applied to new addresses.
#include <array>

#include "core/fail.hpp"
#include "core/overlap.hpp"
#include "matloom/matloom.hpp"
#include "runtime/decoding.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/two_steps.hpp"
#include "runtime/verbose.hpp"

namespace matloom {

struct Plan::State {
  std::array<Operand, 3> operands;
  Options options;
  Problem problem;
  Explanation explanation;
  /// Null if C or K is empty, if C overlaps an input, if there are scales, or if the product takes
  /// several steps.
  std::unique_ptr<BackendPlan> plan;
  int threads;  ///< the cap that `plan` was planned for
};

namespace {

void check_fits(const char* name, const Operand& given, const Operand& planned) {
  bool fits = given.dtype == planned.dtype && given.device == planned.device &&
              given.conjugate == planned.conjugate && given.shape == planned.shape &&
              given.encoding == planned.encoding && given.strides.size() == planned.strides.size();
  for (int axis = 0; fits && axis < given.shape.size(); ++axis) {
    fits = given.shape[axis] <= 1 || given.strides[axis] == planned.strides[axis];
  }
  if (fits) return;
  const auto layout = [](const Operand& x) {
    return text(x.conjugate ? "conjugated " : "", x.encoding.bits != 0 ? "packed " : "", x.dtype,
                " ", x.shape, " with strides ", x.strides, " on ", x.device);
  };
  refuse(name, " does not fit the plan: it is ", layout(given), ", planned as ", layout(planned));
}

std::intptr_t distance(const Operand& from, const Operand& to) {
  return reinterpret_cast<std::intptr_t>(to.data) - reinterpret_cast<std::intptr_t>(from.data);
}

bool aligned_alike(const Operand& x, const Operand& planned) {
  return x.data != nullptr &&
         distance(planned, x) % static_cast<std::intptr_t>(plan_alignment) == 0;
}

}  // namespace

Plan plan(const Operand& a, const Operand& b, const Output& c, const Options& options) {
  const Problem problem = make_problem(a, b, c, options);
  const Backend& backend = backend_for(c.device, options.backend);
  const bool plain = problem.m != 0 && problem.k != 0 && !find_overlap(problem).any() &&
                     !takes_two_steps(backend, problem) && !is_scaled(problem) &&
                     !needs_decoding(backend, problem);
  return Plan(
      std::make_shared<const Plan::State>(Plan::State{{a, b, c},
                                                      options,
                                                      problem,
                                                      explain(backend, problem),
                                                      plain ? backend.prepare(problem) : nullptr,
                                                      get_num_threads()}));
}

void Plan::run(const Operand& a, const Operand& b, const Output& c) const {
  const auto& [planned_a, planned_b, planned_c] = state_->operands;
  check_fits("A", a, planned_a);
  check_fits("B", b, planned_b);
  check_fits("C", c, planned_c);
  if (state_->plan && state_->threads == get_num_threads() && aligned_alike(a, planned_a) &&
      aligned_alike(b, planned_b) && aligned_alike(c, planned_c) &&
      (a.data == b.data) == (planned_a.data == planned_b.data)) {
    Problem p = state_->problem;
    (p.transposed ? p.b : p.a).data += distance(planned_a, a);
    (p.transposed ? p.a : p.b).data += distance(planned_b, b);
    p.c.data += distance(planned_c, c);
    if (!find_overlap(p).any()) {
      return logged(
          p.device, [&] { return state_->explanation; }, [&] { state_->plan->run(p); });
    }
  }
  matmul(a, b, c, state_->options);
}

std::string Plan::describe() const { return state_->explanation.describe(); }

std::size_t Plan::workspace_bytes() const { return state_->explanation.summary.workspace_bytes; }

}  // namespace matloom
