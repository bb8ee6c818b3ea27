// What <matloom/sycl.hpp> calls in the library, which is compiled without SYCL's headers. Queues
// and events cross as addresses.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "matloom/detail/export.hpp"
#include "matloom/types.hpp"

namespace matloom::detail {

struct SyclOrder {
  void* queue;                           ///< a `sycl::queue`
  std::span<const void* const> depends;  ///< each a `sycl::event`
  /// Dropped when the work has ended, by one of SYCL's threads.
  std::shared_ptr<const void> owner{};
  /// Whether a device that is the CPU works inside the call, instead of in a task of the queue.
  bool waits_on_cpu = false;
};

MATLOOM_API Device sycl_device_of(const void* queue);

/// Calls `submit`, whose products on `order.queue` then follow `order.depends` and each other.
/// Returns the `sycl::event` of their end.
MATLOOM_API std::shared_ptr<void> submit_to_sycl(const SyclOrder& order,
                                                 const std::function<void()>& submit);

}  // namespace matloom::detail
