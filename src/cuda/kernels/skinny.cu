#include "cuda/kernels/kernels.hpp"

namespace matloom::cuda {

Kernel kernel_for(const SkinnyArguments& /*args*/) { return {}; }

}  // namespace matloom::cuda
