// The products that `matloom selftest` times. They are also its only large ones.
#pragma once

#include <string>
#include <vector>

#include "selftest/trials.hpp"

namespace matloom::test {

struct Timed {
  Types types;
  BatchedSizes shape;

  /// Such as `f32 1000 of 4x4x4`.
  [[nodiscard]] std::string name() const;
  /// A plain `C = A @ B`.
  [[nodiscard]] Call call(std::uint64_t seed) const;
};

std::vector<Timed> timed_products(const Subject& subject);

/// Runs the call many times on the subject's usual back end, and returns the time of one, with its
/// rate. C is left with the result.
std::string time_product(const Subject& subject, const Call& call);

/// As `Judge::find_fault`, for some rows or items that are spread over C: the reference would take
/// too long for all of them.
std::string find_fault_in_sample(const Call& call);

}  // namespace matloom::test
