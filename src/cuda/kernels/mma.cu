#include "cuda/kernels/kernels.hpp"

namespace matloom::cuda {

Kernel kernel_for(const MmaArguments& /*args*/) { return {}; }

}  // namespace matloom::cuda
