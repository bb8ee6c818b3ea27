// The lane of a GPU. This header is free of CUDA's own.
#pragma once

#include "runtime/job_queue.hpp"

namespace matloom::detail {

/// Borrows `stream`, or without one makes its own.
std::unique_ptr<Lane> make_gpu_lane(Device device, std::optional<void*> stream);

}  // namespace matloom::detail
