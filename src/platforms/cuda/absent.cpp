// Stands in for the CUDA back end in a build without nvcc.
#include "core/fail.hpp"
#include "gpu/backend.hpp"
#include "runtime/queue_gpu.hpp"
#include "vendor/cublas.hpp"

namespace matloom::cuda {
namespace {

[[noreturn]] void absent() {
  fail(Error::Kind::runtime, "this build of matloom has no CUDA: build it again with nvcc on PATH");
}

class AbsentBackend final : public Backend {
 public:
  void multiply(const Problem&) const override { absent(); }
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem&) const override { absent(); }
  void multiply(const SparseProblem&) const override { absent(); }
  [[nodiscard]] PlanSummary summary(const SparseProblem&) const override { absent(); }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand&,
                                                                void*) const override {
    absent();
  }
  [[nodiscard]] Buffer allocate(std::size_t, Device, void*) const override { absent(); }
  void copy(const Copy&, Device, void*) const override { absent(); }
  [[nodiscard]] std::string describe() const override {
    return "gpu:      none (built without CUDA)\n";
  }
};

}  // namespace

const Backend& backend() {
  static const Backend& instance = *new AbsentBackend;  // for destructors that multiply
  return instance;
}

std::unique_ptr<Backend> make_backend(Force) { return std::make_unique<AbsentBackend>(); }

void transfer(void*, const void*, std::size_t, Device) { absent(); }
void synchronize(Device, void*) { absent(); }
bool is_capturing(Device, void*) { absent(); }
int device_count() { return 0; }
std::vector<int> compute_capabilities() { return {}; }

}  // namespace matloom::cuda

namespace matloom {

std::unique_ptr<vendor::Library> vendor::load_cublas(const char*) { cuda::absent(); }
std::unique_ptr<detail::JobQueue> detail::make_gpu_job_queue(Device, std::optional<void*>) {
  cuda::absent();
}

}  // namespace matloom
