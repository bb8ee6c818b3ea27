#include "sycl_order.hpp"

#include <dlfcn.h>

#include <array>
#include <mutex>
#include <typeinfo>
#include <vector>

#include "core/fail.hpp"
#include "matloom/detail/sycl_calls.hpp"
#include "pending.hpp"
#include "runtime/devices.hpp"
#include "runtime/queue_host.hpp"

namespace matloom::python {
namespace {

/// A function of the SYCL runtime that a loaded library uses, or null.
void* runtime_of(const char* library) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* const function = dlsym(handle, "_ZN4sycl3_V18platform13get_platformsEv");
  dlclose(handle);
  return function;
}

/// One runtime would crash on the queues of another.
void check_runtimes() {
  const gpu::Platform& platform = platform_of(Device::sycl());
  Dl_info plugin{};
  dladdr(&typeid(platform), &plugin);
  const std::string theirs = str_of(nb::module_::import_("dpctl._sycl_queue").attr("__file__"));
  if (runtime_of(plugin.dli_fname) != runtime_of(theirs.c_str())) {
    fail(Error::Kind::runtime,
         "dpctl and matloom use different SYCL runtimes: build matloom with the icpx whose "
         "libsycl.so dpctl uses");
  }
}

struct Dpctl {
  nb::handle orders, event_class;
};

/// Its names are looked up once, and kept for ever.
const Dpctl& dpctl() {
  static Dpctl names;  // the GIL guards it
  if (!names.event_class) {
    check_runtimes();
    const auto keep = [](nb::object x) { return x.release(); };
    names = {keep(nb::module_::import_("dpctl.utils").attr("SequentialOrderManager")),
             keep(nb::module_::import_("dpctl").attr("SyclEvent"))};
  }
  return names;
}

void* address_of(nb::handle object) { return to_pointer(attribute<"addressof_ref">(object)()); }

/// A `dpctl.SyclEvent` with a copy of a `sycl::event`.
nb::object to_event(void* event) {
  return dpctl().event_class(checked(PyCapsule_New(event, "SyclEventRef", nullptr)));
}

/// The first time, dpctl lets go of the GIL while it initialises a static. A second thread would
/// then wait for that with the GIL, for ever, so here it waits without.
void add_to_order(nb::handle order, const nb::object& released, const nb::object& computed) {
  static bool has_added = false;  // the GIL guards it
  static std::mutex first;
  std::unique_lock lock(first, std::defer_lock);
  if (!has_added) {
    const ReleasedGil unlocked;
    lock.lock();
  }
  attribute<"add_event_pair">(order)(released, computed);
  has_added = true;
}

/// The work that may still be running. The GIL guards it. It is never destroyed, since it is read
/// after `exit` began.
auto& submissions = *new detail::Completions;

}  // namespace

void* address_of_queue(nb::handle queue) {
  dpctl();
  return address_of(queue);
}

Device device_of_queue(nb::handle queue) { return detail::sycl_device_of(address_of_queue(queue)); }

void submit_in_order(nb::handle queue, const nb::object& owners,
                     const std::function<void()>& submit) {
  std::erase_if(submissions, [](const auto& x) { return x->ends_within({}); });
  release_spent();
  const nb::object order = dpctl().orders[queue];
  const nb::object events = attribute<"submitted_events">(order);
  std::vector<const void*> depends;
  for (const nb::handle event : events) depends.push_back(address_of(event));

  void* const address = address_of(queue);
  const Device device = detail::sycl_device_of(address);
  std::shared_ptr<void> computed, released;
  const auto completion = std::make_shared<detail::HostCompletion>();
  {
    const std::shared_ptr<const void> owner(
        completion.get(), [completion, held = share(owners)](const void* /*completion*/) mutable {
          held.reset();
          completion->end();
        });
    submissions.push_back(completion);
    const ReleasedGil unlocked;
    // dpctl reads an array after `queue::wait`. In oneAPI 2025.3 that overlooks a host task which
    // another thread is already waiting for, so the CPU's kernels must not run as one.
    computed = detail::submit_to_sycl({address, depends, {}, true}, submit);
    if (platform_of(device).has_happened(computed.get(), device)) return;
    // Dropping the owner takes a host task, which later work should not wait for.
    const std::array<const void*, 1> after{computed.get()};
    released = detail::submit_to_sycl({address, after, owner}, [] {});
  }
  add_to_order(order, to_event(released.get()), to_event(computed.get()));
  if (exiting) settle(*completion);
}

void follow_order(nb::handle queue) {
  if (queue) submit_in_order(queue, nb::list(), [] {});
}

void join_order(nb::handle queue) {
  void* const address = address_of_queue(queue);
  const Device device = detail::sycl_device_of(address);
  const gpu::Platform& platform = platform_of(device);
  const gpu::Handle mark = platform.make_event(device);
  {
    const ReleasedGil unlocked;
    const gpu::DeviceScope scope(platform, device);
    platform.record(mark.get(), address);
  }
  const nb::object end = to_event(mark.get());
  add_to_order(dpctl().orders[queue], end, end);
}

detail::Completions work_on_sycl_queues() { return submissions; }

}  // namespace matloom::python
