// The entry points of the kernels that multiply a `SparseMatrix`.
#pragma once

#include "gpu/kernels.hpp"
#include "gpu/routes/bundles/plan.hpp"

namespace matloom::cuda {

Kernel kernel_for(const BundleArguments& args);
Kernel kernel_for(const StretchArguments& args);

}  // namespace matloom::cuda
