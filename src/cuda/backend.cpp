// Checks a problem's memory, plans it and launches its kernel.
#include "cuda/backend.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "cuda/kernels/kernels.hpp"
#include "cuda/planner.hpp"
#include "cuda/runtime.hpp"

namespace matloom::cuda {
namespace {

constexpr Index max_grid = std::numeric_limits<std::int32_t>::max();

struct Grid {
  Index blocks;
  int threads;
  int shared_bytes = 0;
};

template <class... Arguments>
void launch(const void* kernel, Grid grid, void* stream, const Arguments&... arguments) {
  for (Index first = 0; first < grid.blocks; first += max_grid) {
    void* parameters[] = {const_cast<Arguments*>(&arguments)..., &first};
    const auto blocks = static_cast<unsigned>(std::min(grid.blocks - first, max_grid));
    check(cudaLaunchKernel(kernel, dim3(blocks), dim3(grid.threads), parameters, grid.shared_bytes,
                           static_cast<cudaStream_t>(stream)),
          "launch a kernel");
  }
}

Factor factor_of(const char* name, const Scalar& scalar, const Problem& p) {
  if (scalar.pointer() != nullptr) {
    check_memory(name, scalar.pointer(), p.device, p.stream);
    if (reinterpret_cast<std::uintptr_t>(scalar.pointer()) % alignment_of(scalar.pointee()) != 0) {
      refuse(name, "'s pointer ", scalar.pointer(), " is not aligned for ", scalar.pointee());
    }
  }
  return {scalar.value().real(), scalar.pointer()};
}

void execute(const Problem& p, const Choice& choice) {
  const DeviceScope scope(p.device);
  if (p.k != 0) {
    check_memory(p.transposed ? "B" : "A", p.a.data, p.device, p.stream);
    check_memory(p.transposed ? "A" : "B", p.b.data, p.device, p.stream);
  }
  check_memory("C", p.c.data, p.device, p.stream);
  const Operands operands{p.a.data, p.b.data, p.c.data, factor_of("alpha", p.alpha, p),
                          factor_of("beta", p.beta, p)};
  if (const auto* small = std::get_if<SmallArguments>(&choice)) {
    launch(small_kernel(p.c.type), {small->walk.count(), small_threads, small->shared_bytes},
           p.stream, *small, operands);
  } else {
    const auto& general = std::get<GeneralArguments>(choice);
    launch(general_kernel(p.c.type, general.tile), {general.walk.count(), general_threads},
           p.stream, general, operands);
  }
}

[[noreturn]] void refuse_sparse() {
  fail(Error::Kind::type,
       "the GPU cannot multiply a sparse matrix: multiply on the CPU, or make the matrix dense");
}

class CudaRoutine final : public Routine {
 public:
  CudaRoutine(const Problem& problem, const Choice& choice)
      : choice_(choice), route_(route_of(problem, choice)) {}

  void run(const Problem& problem) const override { execute(problem, choice_); }
  [[nodiscard]] Route route() const override { return route_; }

 private:
  Choice choice_;
  Route route_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Force force) : force_(force) {}

  void multiply(const Problem& problem) const override { execute(problem, plan(problem)); }
  [[nodiscard]] std::unique_ptr<Routine> prepare(const Problem& problem) const override {
    return std::make_unique<CudaRoutine>(problem, plan(problem));
  }

  void multiply(const SparseProblem&) const override { refuse_sparse(); }
  [[nodiscard]] Route route(const SparseProblem&) const override { refuse_sparse(); }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(
      const SparseOperand&) const override {
    refuse_sparse();
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, Device device, void* stream) const override {
    return allocate_on_stream(bytes, device, static_cast<cudaStream_t>(stream));
  }

  void copy(const Copy& copy, Device device, void* stream) const override {
    const DeviceScope scope(device);
    const CopyArguments args = plan_copy(copy);
    const Index words = args.walk.count();
    if (words == 0) return;
    check_memory("an input", copy.from, device, stream);
    launch(copy_kernel(), {ceil_div(words, copy_threads), copy_threads}, stream, args, words);
  }

  [[nodiscard]] std::string describe() const override { return describe_gpus(); }

 private:
  [[nodiscard]] Choice plan(const Problem& problem) const {
    check_types(problem);
    return choose(problem, find_gpu(problem.device), force_);
  }

  Force force_;
};

}  // namespace

const Backend& backend() {
  static const CudaBackend instance(Force::nothing);
  return instance;
}

std::unique_ptr<Backend> make_backend(Force force) { return std::make_unique<CudaBackend>(force); }

}  // namespace matloom::cuda
