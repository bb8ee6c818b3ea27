// The product of a sparse matrix whose entries come by row, in place: a segmented reduction.
#pragma once

#include "cuda/routes/strips.hpp"

namespace matloom::cuda {}  // namespace matloom::cuda
