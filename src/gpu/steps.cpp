#include "gpu/steps.hpp"

#include "gpu/launcher.hpp"

namespace matloom::gpu {

void run_steps(const Platform& platform, const Problem& p, const Plan& plan) {
  const DeviceScope scope(platform, p.device);
  const Stream stream{platform, p.device, p.stream};
  stream.check_memory(p);
  const Workspace at = workspace_of(plan);
  const Buffer memory = stream.allocate_workspace(at.size);
  std::byte* const workspace = memory.get();

  Launcher launch(stream);
  const auto run = [&](const auto& step, const Operands& with) {
    std::visit([&](const auto& args) { launch(args, with); }, step);
  };
  Operands operands = operands_of(p);
  if (plan.redo) operands.redo = reinterpret_cast<bool*>(workspace + at.redo);
  operands.scratch = workspace + at.scratch;
  const Operands given = operands;
  if (plan.copy_a) {
    run(*plan.copy_a, {.a = p.a.data, .c = workspace + at.a});
    operands.a = workspace + at.a;
  }
  if (plan.copy_b) run(*plan.copy_b, {.a = p.b.data, .c = workspace + at.b});
  if (plan.copy_b || plan.shares_copy) operands.b = workspace + at.b;
  if (plan.total) {
    run(plan.multiply, {operands.a, operands.b, workspace + at.parts});
    operands.a = workspace + at.parts;
    launch(*plan.total, operands);
  } else {
    run(plan.multiply, operands);
  }
  if (plan.redo) run(*plan.redo, given);
}

}  // namespace matloom::gpu
