// The entry points of the kernels that multiply a sparse matrix in place.
#pragma once

#include "gpu/kernels.hpp"
#include "gpu/routes/segments/plan.hpp"

namespace matloom::cuda {

Kernel kernel_for(const ValueArguments& args);
Kernel kernel_for(const EdgeArguments& args);
Kernel kernel_for(const SegmentArguments& args);
Kernel kernel_for(const JoinArguments& args);

}  // namespace matloom::cuda
