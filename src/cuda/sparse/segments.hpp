// The entry points of the kernels that multiply a sparse matrix in place.
#pragma once

#include "cuda/kernels/kernels.hpp"
#include "cuda/routes/segments.hpp"

namespace matloom::cuda {

Kernel kernel_for(const ValueArguments& args);
Kernel kernel_for(const EdgeArguments& args);
Kernel kernel_for(const SegmentArguments& args);
Kernel kernel_for(const JoinArguments& args);

}  // namespace matloom::cuda
