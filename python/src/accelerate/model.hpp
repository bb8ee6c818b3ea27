// Whether matloom expects to be at least as fast as the host. The answer is a pure function of the
// product, the machine and the number of threads, so that runs of a program repeat bit for bit.
#pragma once

#include <atomic>

#include "accelerate/request.hpp"

namespace matloom::python::accelerate {

Verdict judge(const Request& p);

/// Makes `judge` claim every product, so that a host's own tests, whose matrices are small, reach
/// our kernels.
inline std::atomic<bool> claims_all{false};

}  // namespace matloom::python::accelerate
