// Chooses a kernel and its arguments: a pure function of the problem and the GPU, free of CUDA.
#pragma once

#include <variant>

#include "cuda/arguments.hpp"
#include "cuda/backend.hpp"

namespace matloom::cuda {

/// All that the planner knows of a device.
struct Gpu {
  int multiprocessors;
};

/// The shared memory that every GPU gives a block without being asked for more.
inline constexpr int max_shared_bytes = 48 * 1024;

using Choice = std::variant<GeneralArguments, SmallArguments>;

/// Refuses the element types that no kernel takes.
void check_types(const Problem& problem);

/// For a problem that passes `check_types`.
Choice choose(const Problem& problem, Gpu gpu, Force force);

Route route_of(const Problem& problem, const Choice& choice);

CopyArguments plan_copy(const Copy& copy);

}  // namespace matloom::cuda
