// Our own worker threads. They are not OpenMP's, because libgomp hangs after `fork` and two OpenMP
// runtimes clash in one process.
#pragma once

#include "cpu/executor.hpp"

namespace matloom::cpu {

/// Runs the tasks from `first` on, with `scratch` as the calling thread's. Returns false, and runs
/// none, while another caller has the pool.
bool run_on_pool(const Work& work, Index first, const Body& body, std::byte* scratch);

}  // namespace matloom::cpu
