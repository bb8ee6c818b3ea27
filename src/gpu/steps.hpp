// Runs the steps of a choice in order, through anything that can launch a kernel.
#pragma once

#include "gpu/planner.hpp"

namespace matloom::cuda {

inline Operands operands_of(const Problem& p) {
  return {p.a.data, p.b.data, p.c.data, factor_of(p.epilogue.alpha, p.arithmetic),
          factor_of(p.epilogue.beta, p.arithmetic)};
}

/// Calls `launch(arguments, operands)` for each step. `workspace` has the size that the choice
/// asks.
template <class Launch>
void run_steps(const Problem& p, const Choice& choice, std::byte* workspace, Launch&& launch) {
  const Workspace at = workspace_of(choice);
  Operands operands = operands_of(p);
  const auto run = [&](const auto& step, const Operands& with) {
    std::visit([&](const auto& args) { launch(args, with); }, step);
  };
  if (choice.redo) operands.redo = reinterpret_cast<bool*>(workspace + at.redo);
  const Operands given = operands;
  if (choice.copy_a) {
    run(*choice.copy_a, {p.a.data, nullptr, workspace + at.a, {}, {}});
    operands.a = workspace + at.a;
  }
  if (choice.copy_b) run(*choice.copy_b, {p.b.data, nullptr, workspace + at.b, {}, {}});
  if (choice.copy_b || choice.shares_copy) operands.b = workspace + at.b;
  if (choice.total) {
    run(choice.multiply, {operands.a, operands.b, workspace + at.parts, {1, 0, 1, nullptr}, {}});
    operands.a = workspace + at.parts;
    launch(*choice.total, operands);
  } else {
    run(choice.multiply, operands);
  }
  if (choice.redo) run(*choice.redo, given);
}

}  // namespace matloom::cuda
