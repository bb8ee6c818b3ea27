// Checks a problem's memory, plans it and launches its kernels.
#include "gpu/backend.hpp"

#include "core/fail.hpp"
#include "gpu/contraction.hpp"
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
    run_steps(platform_, p, make_plan(p, gpu_for(p), force_));
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& p) const override {
    return std::make_unique<KeptPlan>(platform_, p, make_plan(p, gpu_for(p), force_));
  }

  [[nodiscard]] Arrangement arrangement_for(const Contraction& x) const override {
    return choose_arrangement(x, force_);
  }

  void multiply(const SparseProblem& problem) const override {
    const Problem& p = problem.dense;
    const DeviceScope scope(platform_, p.device);
    multiply_sparse(problem, gpu_for(p), force_, {platform_, p.device, p.stream});
  }
  [[nodiscard]] PlanSummary summary(const SparseProblem& problem) const override {
    const Device device = problem.dense.device;
    const DeviceScope scope(platform_, device);
    return named(platform_, summarize_sparse(problem, gpu_for(problem.dense), force_,
                                             platform_.kernels(device)));
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& matrix,
                                                                void* stream) const override {
    const DeviceScope scope(platform_, matrix.device);
    check_type("the sparse matrix", matrix.dtype, platform_.find_gpu(matrix.device).has_f64,
               matrix.device);
    return std::make_shared<PreparedMatrix>(matrix, Stream{platform_, matrix.device, stream});
  }

  [[nodiscard]] std::unique_ptr<CountedProduct> count(const PairProblem& problem) const override {
    const DeviceScope scope(platform_, problem.dense.device);
    const Stream stream = stream_for(problem, {&problem.a, &problem.b});
    return stream.kernels().count_entries(problem, stream);
  }
  void multiply_pair(const PairProblem& problem) const override {
    const DeviceScope scope(platform_, problem.dense.device);
    const Stream stream = stream_for(problem, {&problem.a, &problem.b});
    stream.check_memory_of_store(problem.dense);
    stream.kernels().multiply_pair(problem, stream);
  }
  void sample(const SampledProblem& problem) const override {
    const DeviceScope scope(platform_, problem.dense.device);
    const Stream stream = problem.a && problem.b
                              ? stream_for(problem, {&problem.pattern, &*problem.a, &*problem.b})
                              : stream_for(problem, {&problem.pattern});
    stream.kernels().multiply_sampled(problem, stream);
  }

  [[nodiscard]] bool fuses(const Problem& p) const override {
    const NativeRoute* const route = native_route(platform_.find_gpu(p.device), force_);
    return route != nullptr && route->takes_layer(p);
  }
  [[nodiscard]] bool fuses(const SparseProblem&) const override { return false; }

  [[nodiscard]] bool reads_encodings(const Problem& p) const override {
    const NativeRoute* const route = native_route(platform_.find_gpu(p.device), force_);
    return route != nullptr && route->reads_layer(p);
  }

  void store(const Problem& p) const override {
    const DeviceScope scope(platform_, p.device);
    check_types(p, platform_.find_gpu(p.device).has_f64);
    const Stream stream{platform_, p.device, p.stream};
    stream.check_memory_of_store(p);
    Launcher{stream}(plan_store(p), operands_of(p));
  }

  void decode(const Problem& p) const override {
    const DeviceScope scope(platform_, p.device);
    check_types(p, platform_.find_gpu(p.device).has_f64);
    const Stream stream{platform_, p.device, p.stream};
    stream.check_memory_of_decoding(p);
    Launcher{stream}(plan_decode(p), {p.b.data, p.scale_b.values.data, p.c.data});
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
    stream.check_memory("the result", copy.to);
    const Operands operands{.a = copy.from, .c = copy.to};
    const auto boxes = plan_permute(copy, platform_.find_gpu(device));
    boxes ? Launcher{stream}(*boxes, operands) : Launcher{stream}(args, operands);
  }

  [[nodiscard]] std::string describe() const override { return platform_.describe(); }

 private:
  /// Checks the problem's types and memory, and that two sparse matrices are not being captured.
  template <class AnyProblem>
  [[nodiscard]] Stream stream_for(const AnyProblem& problem,
                                  std::initializer_list<const SparseOperand*> matrices) const {
    const Problem& p = problem.dense;
    check_types(p, platform_.find_gpu(p.device).has_f64);
    const Stream stream{platform_, p.device, p.stream};
    if (matrices.size() > 1 && stream.is_capturing())
      refuse("a product of two sparse matrices waits for the GPU, so a graph cannot capture it");
    stream.check_memory(problem);
    for (const SparseOperand* s : matrices) {
      if (s->prepared != nullptr) platform_.check_context("the SparseMatrix", s->row_data, stream);
    }
    return stream;
  }

  [[nodiscard]] Gpu gpu_for(const Problem& p) const {
    Gpu facts = platform_.find_gpu(p.device);
    check_types(p, facts.has_f64);
    if (force_.multiprocessors != 0) facts.multiprocessors = force_.multiprocessors;
    return facts;
  }

  const Platform& platform_;
  Force force_;
};

}  // namespace

void check_type(const char* name, DType type, bool has_f64, Device device) {
  if (has_f64 || (type != DType::f64 && type != DType::c128)) return;
  fail(Error::Kind::type, name, " is ", type, ", but ", device, " has no double precision");
}

void check_types(const Problem& p, bool has_f64) {
  check_type(p.transposed ? "B" : "A", p.a.type, has_f64, p.device);
  check_type(p.transposed ? "A" : "B", p.b.type, has_f64, p.device);
  check_type("C", p.c.type, has_f64, p.device);
  check_type("the bias", p.epilogue.bias.type, has_f64, p.device);
  for (const Scales* x : {&p.scale_a, &p.scale_b}) {
    check_type("a scale", x->values.type, has_f64, p.device);
  }
  for (const DType type : {p.a.cast, p.b.cast, p.arithmetic}) {
    check_type("the arithmetic", type, has_f64, p.device);
  }
}

std::unique_ptr<Backend> make_backend(const Platform& platform, const Force& force) {
  return std::make_unique<GpuBackend>(platform, force);
}

}  // namespace matloom::gpu
