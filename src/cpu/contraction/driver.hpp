// The route for contractions whose axes do not merge. No operand is copied but a box at a time.
#pragma once

#include "cpu/backend.hpp"

namespace matloom::cpu {

/// `Backend::prepare_contraction`.
std::unique_ptr<BackendPlan> plan_contraction(const Contraction& given, Machine machine,
                                              Force force);

}  // namespace matloom::cpu
