// Checks a problem's memory, plans it and launches its kernels.
#include "gpu/backend.hpp"

#include "core/fail.hpp"
#include "gpu/launcher.hpp"
#include "gpu/planner.hpp"
#include "gpu/sparse/prepared.hpp"
#include "gpu/sparse/product.hpp"
#include "gpu/steps.hpp"

namespace matloom::gpu {
namespace {

PlanSummary named(const Platform& platform, PlanSummary summary) {
  summary.text = text(platform.name(), " ", summary.text);
  return summary;
}

class KeptPlan final : public BackendPlan {
 public:
  KeptPlan(const Platform& platform, const Problem& problem, Plan plan)
      : platform_(platform), problem_(problem), plan_(std::move(plan)) {}

  void run(const Problem& problem) const override { run_steps(platform_, problem, plan_); }
  [[nodiscard]] PlanSummary summary() const override {
    return named(platform_, summarize(problem_, plan_));
  }

 private:
  const Platform& platform_;
  Problem problem_;  ///< only to describe the plan
  Plan plan_;
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(const Platform& platform, const Force& force) : platform_(platform), force_(force) {}

  void multiply(const Problem& p) const override {
    run_steps(platform_, p, make_plan(p, gpu(p.device), force_));
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& p) const override {
    return std::make_unique<KeptPlan>(platform_, p, make_plan(p, gpu(p.device), force_));
  }

  void multiply(const SparseProblem& problem) const override {
    const Problem& p = problem.dense;
    const DeviceScope scope(platform_, p.device);
    multiply_sparse(problem, gpu(p.device), force_, {platform_, p.device, p.stream});
  }
  [[nodiscard]] PlanSummary summary(const SparseProblem& problem) const override {
    const Device device = problem.dense.device;
    const DeviceScope scope(platform_, device);
    return named(platform_,
                 summarize_sparse(problem, gpu(device), force_, platform_.kernels(device)));
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                void* stream) const override {
    const DeviceScope scope(platform_, matrix.device);
    return std::make_shared<PreparedMatrix>(matrix, Stream{platform_, matrix.device, stream});
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device device, void* stream) const override {
    const DeviceScope scope(platform_, device);
    return Stream{platform_, device, stream}.allocate(bytes);
  }

  void copy(const Copy& copy, Device device, void* handle) const override {
    const DeviceScope scope(platform_, device);
    const CopyArguments args = plan_copy(copy);
    if (args.words == 0) return;
    const Stream stream{platform_, device, handle};
    stream.check_memory("an input", copy.from);
    Launcher{stream}(args, {.a = copy.from, .c = copy.to});
  }

  [[nodiscard]] std::string describe() const override { return platform_.describe(); }

 private:
  [[nodiscard]] Gpu gpu(Device device) const {
    Gpu facts = platform_.find_gpu(device);
    if (force_.multiprocessors != 0) facts.multiprocessors = force_.multiprocessors;
    return facts;
  }

  const Platform& platform_;
  Force force_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Platform& platform, const Force& force) {
  return std::make_unique<GpuBackend>(platform, force);
}

}  // namespace matloom::gpu
