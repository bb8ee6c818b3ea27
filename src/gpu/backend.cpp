// Checks a problem's memory, plans it and launches its kernels.
#include "gpu/backend.hpp"

#include "gpu/sparse/prepared.hpp"
#include "gpu/sparse/product.hpp"
#include "gpu/steps.hpp"
#include "platforms/cuda/launcher.hpp"
#include "platforms/cuda/memory.hpp"

namespace matloom::cuda {
namespace {

void execute(const Problem& p, const Choice& choice) {
  const DeviceScope scope(p.device);
  check_dense_memory(p);
  const Buffer workspace = allocate_workspace(workspace_of(choice).size, p);
  run_steps(p, choice, workspace.get(), Launcher(p.device, p.stream));
}

class KeptCudaPlan final : public BackendPlan {
 public:
  KeptCudaPlan(const Problem& problem, const Choice& choice) : problem_(problem), choice_(choice) {}

  void run(const Problem& problem) const override { execute(problem, choice_); }
  [[nodiscard]] PlanSummary summary() const override { return summarize(problem_, choice_); }

 private:
  Problem problem_;  ///< only to describe the choice
  Choice choice_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Force force) : force_(force) {}

  void multiply(const Problem& problem) const override { execute(problem, plan(problem)); }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& problem) const override {
    return std::make_unique<KeptCudaPlan>(problem, plan(problem));
  }

  void multiply(const SparseProblem& problem) const override {
    const DeviceScope scope(problem.dense.device);
    check_memory_but_a(problem.dense);
    multiply_sparse(problem, force_);
  }
  [[nodiscard]] PlanSummary summary(const SparseProblem& problem) const override {
    return summarize_sparse(problem, force_);
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                void* stream) const override {
    const DeviceScope scope(matrix.device);
    return std::make_shared<PreparedMatrix>(matrix, stream);
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device device, void* stream) const override {
    const DeviceScope scope(device);
    return allocate_on_stream(bytes, device, static_cast<cudaStream_t>(stream));
  }

  void copy(const Copy& copy, Device device, void* stream) const override {
    const DeviceScope scope(device);
    const CopyArguments args = plan_copy(copy);
    if (args.words == 0) return;
    check_memory("an input", copy.from, device, stream);
    Launcher(device, stream)(args, {copy.from, nullptr, copy.to, {}, {}});
  }

  [[nodiscard]] std::string describe() const override { return describe_gpus(); }

 private:
  [[nodiscard]] Choice plan(const Problem& problem) const {
    return choose(problem, find_gpu(problem.device), force_);
  }

  Force force_;
};

}  // namespace

const Backend& backend() {
  static const Backend& instance = *new CudaBackend(Force{});  // for destructors that multiply
  return instance;
}

std::unique_ptr<Backend> make_backend(Force force) { return std::make_unique<CudaBackend>(force); }

}  // namespace matloom::cuda
