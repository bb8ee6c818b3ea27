// Keeps the plans of recent dense products, so that one that comes again is not planned again.
#pragma once

#include <array>
#include <memory>

#include "core/backend.hpp"
#include "core/slots.hpp"

namespace matloom {

/// Any number of threads may use it, and they never wait for each other. So may a forked child.
class PlanCache {
 public:
  static constexpr std::size_t sets = 127;
  static constexpr std::size_t ways = 4;  ///< plans in a set

  /// `backend` must outlive it, and its plans must depend on nothing but the problem.
  explicit PlanCache(const Backend& backend) : backend_(backend) {}

  /// Does what the back end's `multiply` does.
  void multiply(const Problem& problem);

 private:
  struct Kept {
    Problem problem;
    std::unique_ptr<BackendPlan> plan;
  };
  /// The most recently used plan comes first.
  using Set = std::array<std::unique_ptr<const Kept>, ways>;

  const Backend& backend_;
  Slots<Set, sets> sets_;
};

}  // namespace matloom
