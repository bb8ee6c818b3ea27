#include "cpu/backend.hpp"

#include <optional>

#include "core/fail.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/scratch.hpp"
#include "cpu/sparse/driver.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/prepared.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {
namespace {

void run(const ScalePlan& plan, const Problem& p) { scale_result(*plan.isa, p, plan.threads); }

void run_plan(const Plan& plan, const Problem& p, Machine machine, Force force) {
  const auto* blocked = std::get_if<BlockedPlan>(&plan);
  if (blocked != nullptr && is_engine(*blocked->format) && machine.request_engine != nullptr) {
    machine.isa = machine.request_engine(machine.isa);
    if (machine.isa != blocked->isa)
      return run_plan(make_plan(p, machine, force), p, machine, force);
  }
  std::visit([&](const auto& choice) { run(choice, p); }, plan);
}

PlanSummary with_work(const std::string& what, const Work& work, Index shared_bytes = 0) {
  return {text(what, ", ", work.threads, work.threads == 1 ? " thread" : " threads"),
          static_cast<std::size_t>(work.threads * allocation_size(work.scratch_bytes) +
                                   allocation_size(shared_bytes))};
}

PlanSummary summarize(const ScalePlan& plan) {
  return {text(plan.isa->name, " scaling of C alone")};
}

PlanSummary summarize(const SmallPlan& plan) {
  constexpr const char* kernels[] = {"lane shuffles", "B in registers", "register tiles"};
  return with_work(text(plan.isa->name, " ", plan.format->name, " small matrices, ",
                        kernels[static_cast<int>(plan.kernel)], plan.stage_a ? ", A staged" : "",
                        plan.stage_b ? ", B staged" : "",
                        plan.stage_c    ? ", C staged"
                        : plan.bypasses ? ", C streamed"
                                        : ""),
                   plan.work);
}

PlanSummary summarize(const BlockedPlan& plan) {
  std::string what =
      text(plan.isa->name, " ", plan.format->name, plan.dots ? " dots " : " tiles ", plan.tile_rows,
           "x", plan.tile_cols, plan.transpose ? " of the transpose" : "", ", A ",
           plan.pack_a ? "packed" : "in place", ", B ", plan.pack_b ? "packed" : "in place",
           plan.buffered ? ", C buffered" : "", ", blocks ", plan.task_rows, "x", plan.block_cols,
           "x", plan.k_block);
  if (plan.k_parts > 1) what += text(", K in ", plan.k_parts, " parts");
  return with_work(what, plan.work, plan.k_parts * plan.part_bytes);
}

class KeptPlan final : public BackendPlan {
 public:
  KeptPlan(const Problem& p, const Machine& machine, Force force)
      : plan_(make_plan(p, machine, force)), machine_(machine), force_(force) {}
  void run(const Problem& p) const override { run_plan(plan_, p, machine_, force_); }
  [[nodiscard]] PlanSummary summary() const override {
    return std::visit([](const auto& choice) { return summarize(choice); }, plan_);
  }

 private:
  Plan plan_;
  Machine machine_;
  Force force_;
};

void copy_axes(const Converter& convert, const Copy& copy, int axis, const std::byte* from,
               std::byte* to) {
  if (copy.axes.empty()) return convert(from, 1, to, 1, 1);
  const auto [extent, from_stride, to_stride] = copy.axes[axis];
  if (axis + 1 == copy.axes.size()) return convert(from, from_stride, to, to_stride, extent);
  const Index size = size_of(copy.type);
  for (Index i = 0; i < extent; ++i)
    copy_axes(convert, copy, axis + 1, from + i * from_stride * size, to + i * to_stride * size);
}

/// Each thread takes a range of the outermost axis.
void copy_in_parts(const Copy& copy, const Machine& machine) {
  const Converter convert(*machine.isa, copy.type, copy.type);
  double bytes = size_of(copy.type);
  for (const Copy::Axis& axis : copy.axes) bytes *= static_cast<double>(axis.extent);
  const int threads = useful_threads(bytes / bytes_per_cycle, machine);
  if (threads == 1) return copy_axes(convert, copy, 0, copy.from, copy.to);
  const Copy::Axis outer = copy.axes[0];
  const Index parts = std::min<Index>(threads, outer.extent), size = size_of(copy.type);
  parallel_for({threads, parts, 0}, [&](Index part, std::byte* /*scratch*/) {
    const Index first = outer.extent * part / parts;
    Copy range = copy;
    range.axes[0].extent = outer.extent * (part + 1) / parts - first;
    copy_axes(convert, range, 0, copy.from + first * outer.from * size,
              copy.to + first * outer.to * size);
  });
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::optional<Machine> machine, Force force) : machine_(machine), force_(force) {}

  void multiply(const Problem& p) const override {
    const Machine m = machine();
    run_plan(make_plan(p, m, force_), p, m, force_);
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& p) const override {
    return std::make_unique<KeptPlan>(p, machine(), force_);
  }

  void multiply(const SparseProblem& p) const override { multiply_sparse(p, machine()); }
  [[nodiscard]] PlanSummary summary(const SparseProblem& p) const override {
    return summarize_sparse(p, machine());
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                void*) const override {
    return std::make_shared<PreparedMatrix>(matrix, machine());
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device, void*) const override {
    return allocate_memory(static_cast<Index>(bytes));
  }
  void copy(const Copy& copy, Device, void*) const override { copy_in_parts(copy, machine()); }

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
