// The route through the tensor cores of Ampere and later GPUs, by `mma.sync`.
#pragma once

#include <optional>

#include "cuda/routes/route.hpp"

namespace matloom::cuda {

struct MmaArguments {
  Product product;
};

/// Whether it has a kernel for this format on this GPU, whatever the sizes are.
bool mma_has(DType format, Precision precision, const Gpu& gpu);

/// Whether it reads `input` in place. It must if that runs along K on 16-byte boundaries.
bool mma_reads(const Input& input, Precision precision);

MmaArguments plan_mma(const Problem& problem, const Gpu& gpu, Force force);

std::string describe(const MmaArguments& args);

}  // namespace matloom::cuda
