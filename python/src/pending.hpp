// Work that ends on another thread. Such a thread never takes the GIL: a busy interpreter cannot
// stall it, and a dying one cannot kill it. It leaves the operands of ended work on a list, which
// Python's threads empty.
#pragma once

#include <atomic>
#include <memory>

#include "interpreter.hpp"
#include "runtime/job_queue.hpp"

namespace matloom::python {

/// Set by the handler that waits for all work at exit. Later work is waited for at once.
inline std::atomic<bool> exiting{false};

/// A reference that any thread may drop.
std::shared_ptr<const void> share(const nb::object& object);

/// Releases the references that have been dropped.
void release_spent();

/// Blocks without the GIL until the work has ended or a signal handler raises.
void settle(detail::Completion& completion);

}  // namespace matloom::python
