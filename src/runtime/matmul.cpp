// The public free functions.
#include "core/fail.hpp"
#include "cpu/machine.hpp"
#include "matloom/matloom.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/verbose.hpp"

namespace matloom {
namespace {

template <class A, class B>
void multiply(const A& a, const B& b, const Output& c, const Options& options) {
  const auto problem = make_problem(a, b, c, options);
  const Backend& backend = backend_for(c.device, options.backend);
  logged(
      c.device, [&] { return explain(backend, problem); }, [&] { dispatch(backend, problem); });
}

}  // namespace

void matmul(const Operand& a, const Operand& b, const Output& c, const Options& options) {
  multiply(a, b, c, options);
}

void matmul(const SparseOperand& a, const Operand& b, const Output& c, const Options& options) {
  multiply(a, b, c, options);
}

void matmul(const Operand& a, const SparseOperand& b, const Output& c, const Options& options) {
  multiply(a, b, c, options);
}

void set_num_threads(int count) { cpu::set_thread_count(count); }

int get_num_threads() { return cpu::thread_count(); }

std::string describe_machine() {
  return text("matloom ", MATLOOM_VERSION, "\n", describe_devices());
}

}  // namespace matloom
