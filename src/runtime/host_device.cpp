#include "runtime/host_device.hpp"

#include <algorithm>
#include <cfenv>
#include <utility>

#include "core/fail.hpp"
#include "cpu/backend.hpp"
#include "cpu/executor/team.hpp"
#include "gpu/stream.hpp"

namespace matloom {
namespace {

thread_local const HandlingTaskErrors::Handler* task_errors = nullptr;

void finish(const gpu::Stream& stream) {
  const gpu::DeviceScope scope(stream.platform, stream.device);
  stream.platform.wait_for_stream(stream.handle);
}

/// Runs `work(backend)` in the stream's order, with the calling thread's floating-point modes and
/// cap on threads.
template <class Work>
void submit(const gpu::Plugin& plugin, const gpu::Stream& stream, const Work& work) {
  // Such a caller has no other way to learn of an error.
  if (stream.handle == nullptr || (task_errors != nullptr && !*task_errors)) {
    finish(stream);
    return work(cpu::backend());
  }
  std::fenv_t modes{};
  std::fegetenv(&modes);
  const cpu::Machine machine = cpu::this_machine();
  const std::shared_ptr<const Backend> backend = cpu::make_backend(machine, {});
  const auto handler = task_errors != nullptr ? *task_errors : nullptr;
  const auto task = [=] {
    std::fenv_t own{};
    std::fegetenv(&own);
    std::fesetenv(&modes);
    std::exception_ptr failure;
    try {
      const cpu::UsingTeam cap(nullptr, machine.threads);  // for work that needs no back end
      work(*backend);
    } catch (...) {
      failure = std::current_exception();
    }
    std::fesetenv(&own);
    if (failure) handler ? handler(failure) : std::rethrow_exception(failure);
  };
  plugin.queues->run_on_host(task, stream);
}

Scalar value_of(const Scalar& scalar) {
  if (scalar.pointer() == nullptr) return scalar;
  return visit_dtype(scalar.pointee(), [&]<class T>(std::type_identity<T>) -> Scalar {
    if constexpr (std::is_same_v<T, f16> || std::is_same_v<T, bf16>) {
      return static_cast<float>(*static_cast<const T*>(scalar.pointer()));
    } else if constexpr (std::is_same_v<T, bool>) {
      return *static_cast<const std::uint8_t*>(scalar.pointer()) != 0;
    } else {
      return *static_cast<const T*>(scalar.pointer());
    }
  });
}

/// It reads any scalars on the device, so earlier work must have ended.
Problem on_cpu(Problem p) {
  p.device = Device::cpu();
  p.stream = nullptr;
  p.epilogue.alpha = value_of(p.epilogue.alpha);
  p.epilogue.beta = value_of(p.epilogue.beta);
  if (p.epilogue.ignores_sums()) p.k = 0;
  return p;
}

/// A `SparseMatrix` of the CPU, which tasks keep alive.
class TaskMatrix final : public detail::PreparedSparse {
 public:
  TaskMatrix(const gpu::Plugin& plugin, Device device, std::shared_ptr<PreparedSparse> matrix)
      : matrix(std::move(matrix)), plugin_(plugin), device_(device) {}

  [[nodiscard]] SparseOperand operand() const override {
    SparseOperand s = matrix->operand();
    s.device = device_;
    s.prepared = this;
    return s;
  }

  void set_values(const std::byte* values, Index stride, void* handle) override {
    if (matrix->operand().entries == 0) return;
    const gpu::Stream stream{plugin_.platform, device_, handle};
    stream.check_memory("the array of values", values);
    submit(plugin_, stream,
           [=, matrix = matrix](const Backend&) { matrix->set_values(values, stride, nullptr); });
  }

  void copy_values(std::byte* to, Index stride, void* handle) const override {
    const gpu::Stream stream{plugin_.platform, device_, handle};
    stream.check_memory("the array of values", to);
    submit(plugin_, stream,
           [=, matrix = matrix](const Backend&) { matrix->copy_values(to, stride, nullptr); });
  }

  [[nodiscard]] std::shared_ptr<PreparedSparse> with_values(const std::byte* values, Index stride,
                                                            DType type,
                                                            void* handle) const override {
    const gpu::Stream stream{plugin_.platform, device_, handle};
    if (matrix->operand().entries != 0) stream.check_memory("the array of values", values);
    finish(stream);
    return std::make_shared<TaskMatrix>(plugin_, device_,
                                        matrix->with_values(values, stride, type, nullptr));
  }

  const std::shared_ptr<PreparedSparse> matrix;

 private:
  const gpu::Plugin& plugin_;
  Device device_;
};

/// The CPU's matrix behind `s`, or null if `s` is borrowed.
std::shared_ptr<detail::PreparedSparse> owner_of(const SparseOperand& s) {
  return s.prepared != nullptr ? static_cast<const TaskMatrix*>(s.prepared)->matrix : nullptr;
}

SparseOperand on_cpu(SparseOperand s) {
  s.prepared = owner_of(s).get();
  s.device = Device::cpu();
  return s;
}

PlanSummary as_task(const gpu::Plugin& plugin, PlanSummary summary) {
  summary.text = text(plugin.platform.name(), " host task, ", summary.text);
  return summary;
}

/// The CPU plans faster than a task starts, and only the task can read a scalar on the device. So
/// each run plans anew.
class TaskPlan final : public BackendPlan {
 public:
  TaskPlan(const Backend& backend, PlanSummary summary)
      : backend_(backend), summary_(std::move(summary)) {}

  void run(const Problem& p) const override { backend_.multiply(p); }
  [[nodiscard]] PlanSummary summary() const override { return summary_; }

 private:
  const Backend& backend_;
  PlanSummary summary_;
};

class HostDeviceBackend final : public Backend {
 public:
  explicit HostDeviceBackend(const gpu::Plugin& plugin) : plugin_(plugin) {}

  void multiply(const Problem& p) const override {
    const gpu::Stream stream = stream_of(p.device, p.stream);
    stream.check_memory(p);
    submit(plugin_, stream, [p](const Backend& cpu) { cpu.multiply(on_cpu(p)); });
  }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& p) const override {
    return std::make_unique<TaskPlan>(*this,
                                      as_task(plugin_, cpu::backend().prepare(p)->summary()));
  }

  void multiply(const SparseProblem& problem) const override {
    const gpu::Stream stream = stream_of(problem.dense.device, problem.dense.stream);
    const SparseOperand& s = problem.matrix;
    stream.check_memory_but_a(problem.dense);
    const bool reads_view = s.prepared == nullptr && !problem.dense.epilogue.ignores_sums();
    if (reads_view) stream.check_memory(s);
    const auto work = [matrix = on_cpu(s), dense = problem.dense,
                       owner = owner_of(s)](const Backend& cpu) {
      cpu.multiply({matrix, on_cpu(dense)});
    };
    if (!reads_view || s.trusted) return submit(plugin_, stream, work);
    // The CPU checks indices as it multiplies, and the caller must get the error.
    finish(stream);
    work(cpu::backend());
  }
  [[nodiscard]] PlanSummary summary(const SparseProblem& problem) const override {
    return as_task(plugin_, cpu::backend().summary({on_cpu(problem.matrix), problem.dense}));
  }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand& s,
                                                                void* handle) const override {
    const gpu::Stream stream = stream_of(s.device, handle);
    if (s.prepared == nullptr) stream.check_memory(s);
    finish(stream);
    return std::make_shared<TaskMatrix>(plugin_, s.device,
                                        cpu::backend().prepare(on_cpu(s), nullptr));
  }

  [[nodiscard]] std::unique_ptr<CountedProduct> count(const PairProblem& problem) const override {
    return cpu::backend().count(awaited(problem));
  }
  void multiply_pair(const PairProblem& problem) const override {
    stream_of(problem.dense.device, problem.dense.stream).check_memory_of_store(problem.dense);
    cpu::backend().multiply_pair(awaited(problem));
  }
  void sample(const SampledProblem& problem) const override {
    const gpu::Stream stream = stream_of(problem.dense.device, problem.dense.stream);
    stream.check_memory(problem);
    finish(stream);
    SampledProblem here{{}, {}, on_cpu(problem.pattern), on_cpu(problem.dense)};
    if (problem.a) here.a = on_cpu(*problem.a);
    if (problem.b) here.b = on_cpu(*problem.b);
    cpu::backend().sample(here);
  }

  [[nodiscard]] bool fuses(const Problem& p) const override { return cpu::backend().fuses(p); }
  [[nodiscard]] bool fuses(const SparseProblem& p) const override {
    return cpu::backend().fuses(p);
  }
  void store(const Problem& p) const override {
    const gpu::Stream stream = stream_of(p.device, p.stream);
    stream.check_memory_of_store(p);
    submit(plugin_, stream, [p](const Backend& cpu) { cpu.store(on_cpu(p)); });
  }

  [[nodiscard]] bool reads_encodings(const Problem&) const override { return true; }
  void decode(const Problem& p) const override {
    const gpu::Stream stream = stream_of(p.device, p.stream);
    stream.check_memory_of_decoding(p);
    submit(plugin_, stream, [p](const Backend& cpu) { cpu.decode(p); });
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device device, void* handle) const override {
    return stream_of(device, handle).allocate(bytes);
  }
  void copy(const Copy& copy, Device device, void* handle) const override {
    const gpu::Stream stream = stream_of(device, handle);
    if (std::ranges::count(copy.axes, 0, &Copy::Axis::extent) != 0) return;
    stream.check_memory("an input", copy.from);
    submit(plugin_, stream, [copy](const Backend& cpu) { cpu.copy(copy, Device::cpu(), nullptr); });
  }

  [[nodiscard]] std::string describe() const override { return plugin_.platform.describe(); }

 private:
  [[nodiscard]] gpu::Stream stream_of(Device device, void* handle) const {
    return {plugin_.platform, device, handle};
  }

  /// The calling thread runs it, and so gets any error about the indices.
  [[nodiscard]] PairProblem awaited(const PairProblem& problem) const {
    const gpu::Stream stream = stream_of(problem.dense.device, problem.dense.stream);
    stream.check_memory(problem);
    finish(stream);
    return {on_cpu(problem.a), on_cpu(problem.b), on_cpu(problem.dense)};
  }

  const gpu::Plugin& plugin_;
};

}  // namespace

std::unique_ptr<Backend> make_host_device_backend(const gpu::Plugin& plugin) {
  return std::make_unique<HostDeviceBackend>(plugin);
}

HandlingTaskErrors::HandlingTaskErrors(const Handler& handler)
    : outer_(std::exchange(task_errors, &handler)) {}

HandlingTaskErrors::~HandlingTaskErrors() { task_errors = outer_; }

}  // namespace matloom
