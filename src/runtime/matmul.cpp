// The public free functions.
#include "core/fail.hpp"
#include "cpu/dense/groups.hpp"
#include "cpu/machine.hpp"
#include "matloom/matloom.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/verbose.hpp"

namespace matloom {
namespace {

template <class AnyProblem>
void multiply(const AnyProblem& problem, const Options& options) {
  const Device device = dense_part(problem).device;
  const Backend& backend = backend_for(device, options.backend);
  logged(
      device, [&] { return explain(backend, problem); }, [&] { dispatch(backend, problem); });
}

}  // namespace

void matmul(const Operand& a, const Operand& b, const Output& c, const Options& options) {
  multiply(make_problem(a, b, c, options), options);
}

void matmul(const SparseOperand& a, const Operand& b, const Output& c, const Options& options) {
  multiply(make_problem(a, b, c, options), options);
}

void matmul(const Operand& a, const SparseOperand& b, const Output& c, const Options& options) {
  multiply(make_problem(a, b, c, options), options);
}

void grouped_matmul(const Operand& x, const Operand& w, const Operand& offsets, const Output& c,
                    const Options& options) {
  const Problem problem = make_grouped_problem(x, w, offsets, c, options);
  // No back end sees an empty result.
  if (problem.m == 0 && problem.device == Device::cpu())
    cpu::read_bounds(*problem.groups, x.shape[0], *cpu::this_machine().isa);
  multiply(problem, options);
}

void set_num_threads(int count) { cpu::set_thread_count(count); }

int get_num_threads() { return cpu::thread_count(); }

std::string describe_machine() {
  return text("matloom ", MATLOOM_VERSION, "\n", describe_devices());
}

}  // namespace matloom
