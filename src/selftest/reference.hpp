// The naive product that every route is compared with. It uses nothing of the library's core.
#pragma once

#include <vector>

#include "selftest/call.hpp"

namespace matloom::test {

struct Expected {
  Index offset;  ///< in C
  Number number;
  double tolerance;  ///< the most that rounding can add, in any order of summation
};

/// By the standard library's functions. For `swiglu` it is the function of the gate.
long double activated(Activation activation, long double x);

/// The elements that the call must write.
std::vector<Expected> reference(const Call& call);

}  // namespace matloom::test
