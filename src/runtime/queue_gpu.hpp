// The job queue of a GPU.
#pragma once

#include "gpu/platform.hpp"
#include "runtime/job_queue.hpp"

namespace matloom::detail {

/// Borrows `stream`, or without one makes its own.
std::unique_ptr<JobQueue> make_gpu_job_queue(const gpu::Platform& platform, Device device,
                                             std::optional<void*> stream);

}  // namespace matloom::detail
