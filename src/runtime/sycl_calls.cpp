#include "matloom/detail/sycl_calls.hpp"

#include <optional>

#include "gpu/stream.hpp"
#include "runtime/devices.hpp"
#include "runtime/host_device.hpp"

namespace matloom::detail {

Device sycl_device_of(const void* queue) {
  return plugin_of(Device::Kind::sycl).queues->device_of(queue);
}

std::shared_ptr<void> submit_to_sycl(const SyclOrder& order, const std::function<void()>& submit) {
  const gpu::Plugin& plugin = plugin_of(Device::Kind::sycl);
  const HandlingTaskErrors::Handler none;
  std::optional<HandlingTaskErrors> handling;
  if (order.waits_on_cpu) handling.emplace(none);
  return plugin.queues->after(order.depends, order.queue, [&] {
    submit();
    if (!order.owner) return;
    plugin.queues->run_on_host([owner = order.owner] {},
                               {plugin.platform, sycl_device_of(order.queue), order.queue});
  });
}

}  // namespace matloom::detail
