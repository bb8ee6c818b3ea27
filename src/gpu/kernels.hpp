// The kernels' entry points. Each takes `(Arguments, Operands, Index)`: a grid holds fewer blocks
// than a job may need, so the last is the number of the launch's first block.
#pragma once

#include "gpu/planner.hpp"

namespace matloom::cuda {

/// For `cudaLaunchKernel`.
struct Kernel {
  const void* entry;
  Index blocks;
  int threads;
  int shared_bytes = 0;
  int cluster = 1;  ///< blocks in a cluster; above 1 from Hopper on only
  /// Whether it gives up L1 for shared memory that it does not need. The next kernel can then start
  /// beside it, since a multiprocessor divides that memory anew only when it is idle.
  bool makes_room = false;
};

Kernel kernel_for(const GeneralArguments& args);
Kernel kernel_for(const SmallArguments& args);
Kernel kernel_for(const SkinnyArguments& args);
Kernel kernel_for(const MmaArguments& args);

/// These read `Operands::a` and write `Operands::c`.
Kernel kernel_for(const CopyArguments& args);
Kernel kernel_for(const RepackArguments& args);
Kernel kernel_for(const TotalArguments& args);

}  // namespace matloom::cuda
