// The job queue of a GPU. This header is free of CUDA's own.
#pragma once

#include "runtime/job_queue.hpp"

namespace matloom::detail {

/// Borrows `stream`, or without one makes its own.
std::unique_ptr<JobQueue> make_gpu_job_queue(Device device, std::optional<void*> stream);

}  // namespace matloom::detail
