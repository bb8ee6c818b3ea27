// One orientation of a `SparseMatrix`, in bundles, in the memory of its device.
#pragma once

#include "gpu/routes/bundles/plan.hpp"

namespace matloom::gpu {

struct Layout {
  LayoutKey key;
  Bundles bundles;
  CutRows cut_rows;
  ValueArguments values;  ///< the copy of the matrix's values into `bundles`
  Buffer memory;
};

}  // namespace matloom::gpu
