// Runs and explains canonical problems on a back end. The public functions, the Python binding and
// the tests that force a route all come through here.
#pragma once

#include <string>

#include "core/backend.hpp"
#include "runtime/devices.hpp"

namespace matloom {

/// Skips an empty C, and first copies any input that C overlaps.
void dispatch(const Backend& backend, const Problem& problem);
void dispatch(const Backend& backend, const SparseProblem& problem);
void dispatch(const Backend& backend, const Contraction& contraction);

struct Explanation {
  std::string problem;
  PlanSummary summary;

  /// Three lines, without a final newline.
  [[nodiscard]] std::string describe() const;
};

/// What `dispatch` would do. Touches no operand.
Explanation explain(const Backend& backend, const Problem& problem);
Explanation explain(const Backend& backend, const SparseProblem& problem);
Explanation explain(const Backend& backend, const Contraction& contraction);

}  // namespace matloom
