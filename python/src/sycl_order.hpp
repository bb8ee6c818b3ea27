// Work on dpctl's queues. Those run out of order, and dpctl and dpnp keep Python's order through a
// list of events for each queue: every operation waits for the list, and adds its own event.
#pragma once

#include <functional>

#include "interpreter.hpp"
#include "runtime/job_queue.hpp"

namespace matloom::python {

/// The `sycl::queue` inside a `dpctl.SyclQueue`, which lasts as long as that.
void* address_of_queue(nb::handle queue);
Device device_of_queue(nb::handle queue);

/// Calls `submit` without the GIL. What that puts on the queue joins the queue's order, and
/// `owners` live until it has ended. The CPU's own kernels have ended when this returns.
void submit_in_order(nb::handle queue, const nb::object& owners,
                     const std::function<void()>& submit);

/// Makes our later calls with the queue as their stream follow all of its order so far. By itself
/// such a call may pass a host task of dpnp's. `queue` may be null.
void follow_order(nb::handle queue);

/// Makes later operations of dpnp and dpctl on the queue follow all that is on it now.
void join_order(nb::handle queue);

/// The work that may still be running.
detail::Completions work_on_sycl_queues();

}  // namespace matloom::python
