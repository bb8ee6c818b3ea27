#include "cpu/backend.hpp"

#include <optional>

#include "core/fail.hpp"
#include "cpu/contraction/driver.hpp"
#include "cpu/copy.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/components.hpp"
#include "cpu/dense/decoder.hpp"
#include "cpu/dense/groups.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/scratch.hpp"
#include "cpu/sparse/driver.hpp"
#include "cpu/sparse/pair.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/prepared.hpp"
#include "cpu/sparse/sampled.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

void run(const ScalePlan& plan, const Problem& p) { scale_result(*plan.isa, p, plan.threads); }

void run_plan(const Plan& plan, const Problem& p, Machine machine, Force force) {
  if (uses_engine(plan) && machine.request_engine != nullptr) {
    machine.isa = machine.request_engine(machine.isa);
    if (machine.isa != std::get<BlockedPlan>(plan).isa)
      return run_plan(make_plan(p, machine, force), p, machine, force);
  }
  std::visit([&](const auto& of_route) { run(of_route, p); }, plan);
}

class KeptPlan final : public BackendPlan {
 public:
  KeptPlan(const Problem& p, const Machine& machine, Force force)
      : plan_(make_plan(p, machine, force)), machine_(machine), force_(force) {}
  void run(const Problem& p) const override { run_plan(plan_, p, machine_, force_); }
  [[nodiscard]] PlanSummary summary() const override { return summarize(plan_); }

 private:
  Plan plan_;
  Machine machine_;
  Force force_;
};

/// The kept plan of a problem that is computed by components.
class ComponentsPlan final : public BackendPlan {
 public:
  ComponentsPlan(const Problem& p, const Machine& machine, Force force)
      : real_(by_components(p), machine, force) {}
  void run(const Problem& p) const override { real_.run(by_components(p)); }
  [[nodiscard]] PlanSummary summary() const override {
    const PlanSummary real = real_.summary();
    return {real.text + ", by components", real.workspace_bytes};
  }

 private:
  KeptPlan real_;
};

/// Groups are planned when their ends are read.
class GroupsPlan final : public BackendPlan {
 public:
  GroupsPlan(const Problem& p, const Machine& machine, Force force)
      : summary_(summarize_groups(p, machine, force)), machine_(machine), force_(force) {}
  void run(const Problem& p) const override { multiply_groups(p, machine_, force_); }
  [[nodiscard]] PlanSummary summary() const override { return summary_; }

 private:
  PlanSummary summary_;
  Machine machine_;
  Force force_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::optional<Machine> machine, Force force) : machine_(machine), force_(force) {}

  void multiply(const Problem& p) const override {
    const Machine m = machine();
    if (p.groups) return multiply_groups(p, m, force_);
    const auto plan_and_run = [&](const Problem& x) {
      run_plan(make_plan(x, m, force_), x, m, force_);
    };
    suits_components(p, *m.isa) ? plan_and_run(by_components(p)) : plan_and_run(p);
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& p) const override {
    const Machine m = machine();
    if (p.groups) return std::make_unique<GroupsPlan>(p, m, force_);
    if (suits_components(p, *m.isa)) return std::make_unique<ComponentsPlan>(p, m, force_);
    return std::make_unique<KeptPlan>(p, m, force_);
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare_contraction(
      const Contraction& x) const override {
    return plan_contraction(x, machine(), force_);
  }

  void multiply(const SparseProblem& p) const override { multiply_sparse(p, machine()); }
  [[nodiscard]] PlanSummary summary(const SparseProblem& p) const override {
    return summarize_sparse(p, machine());
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                void*) const override {
    return std::make_shared<PreparedMatrix>(matrix, machine());
  }

  [[nodiscard]] std::unique_ptr<CountedProduct> count(const PairProblem& p) const override {
    return count_entries(p, machine());
  }
  void multiply_pair(const PairProblem& p) const override { cpu::multiply_pair(p, machine()); }
  void sample(const SampledProblem& p) const override { multiply_sampled(p, machine()); }

  [[nodiscard]] bool fuses(const Problem&) const override { return true; }
  /// The sparse driver finishes one strip before it starts another, so it has no gate's factors.
  [[nodiscard]] bool fuses(const SparseProblem& p) const override {
    return !p.dense.epilogue.has_gate();
  }
  void store(const Problem& p) const override {
    const Machine m = machine();
    store_sums(*m.isa, p, m.threads);
  }

  [[nodiscard]] bool reads_encodings(const Problem&) const override { return true; }
  void decode(const Problem& p) const override {
    const Machine m = machine();
    cpu::decode(*m.isa, p, m.threads);
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device, void*) const override {
    return allocate_memory(static_cast<Index>(bytes));
  }
  void copy(const Copy& copy, Device, void*) const override { run_copy(copy, machine()); }

  [[nodiscard]] std::string describe() const override {
    const Machine m = machine();
    return text("cpu:      ", cpu_features(), "\nkernels:  ", m.isa->name, ", for an L2 cache of ",
                m.l2_bytes >> 10, " KiB\nthreads:  ", m.threads, "\n");
  }

 private:
  [[nodiscard]] Machine machine() const { return machine_ ? *machine_ : this_machine(); }

  std::optional<Machine> machine_;
  Force force_;
};

}  // namespace

const Backend& backend() {
  // Never destroyed, so that a destructor may still multiply.
  static const Backend& instance = *new CpuBackend({}, Force::nothing);
  return instance;
}

std::unique_ptr<Backend> make_backend(Machine machine, Force force) {
  return std::make_unique<CpuBackend>(machine, force);
}

}  // namespace matloom::cpu
