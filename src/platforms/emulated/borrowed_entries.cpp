// The table of a copy that has only the kernels that use the matrix engine. The others depend on
// nothing but the width, and come from the copy that MATLOOM_LENDER names.
#include "gpu/device/entries.hpp"
#include "gpu/routes/small/box.hpp"

namespace matloom::gpu::MATLOOM_LENDER {
const Kernels& kernels();
}

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

Kernel find_kernel(KernelArguments arguments) {
  if (const auto* mma = std::get_if<const MmaArguments*>(&arguments)) return kernel_for(**mma);
  Kernel kernel = MATLOOM_LENDER::kernels().find(arguments);
  const auto* small = std::get_if<const SmallArguments*>(&arguments);
  if (small != nullptr && (*small)->tile.is_for_subgroup()) {
    kernel.entry = small_engine_entry(**small);
  }
  return kernel;
}

}  // namespace

const Kernels& kernels() {
  static const Kernels table = [] {
    Kernels borrowed = MATLOOM_LENDER::kernels();
    borrowed.find = find_kernel;
    return borrowed;
  }();
  return table;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
