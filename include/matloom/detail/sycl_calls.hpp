// What <matloom/sycl.hpp> calls in the library, which is compiled without SYCL's headers. Queues
// and events cross as addresses.
#pragma once

#include <exception>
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
  /// If set, that thread gives it any error of the running work, in place of the queue's handler.
  std::function<void(std::exception_ptr)> on_failure{};
};

MATLOOM_API Device sycl_device_of(const void* queue);

/// Calls `submit`, whose products on `order.queue` then follow `order.depends` and each other.
/// Returns the `sycl::event` of their end.
MATLOOM_API std::shared_ptr<void> submit_to_sycl(const SyclOrder& order,
                                                 const std::function<void()>& submit);

}  // namespace matloom::detail
