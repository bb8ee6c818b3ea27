// Gives every SYCL queue the order of a stream. Inside `after`, each command depends on the one
// before it, which leaves the rest of an out-of-order queue alone. Elsewhere a command follows a
// barrier on such a queue, and all our earlier commands. A barrier after it would be of no use: in
// oneAPI 2025.3 a `memcpy` passes one that waits for a host task.
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "platforms/sycl/runtime.hpp"

namespace matloom::gpu::oneapi {
namespace {

class Chain;
thread_local Chain* innermost = nullptr;

class Chain {
 public:
  explicit Chain(sycl::queue& queue) : queue_(queue), outer_(std::exchange(innermost, this)) {}
  ~Chain() { innermost = outer_; }
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  /// Null unless the thread is inside `after` for this queue.
  static Chain* on(const sycl::queue& queue) {
    return innermost != nullptr && innermost->queue_ == queue ? innermost : nullptr;
  }

  std::vector<sycl::event> depends;  ///< of the next command
  std::optional<sycl::event> last;   ///< of our own commands

 private:
  sycl::queue& queue_;
  Chain* outer_;
};

sycl::event submit_task(sycl::queue& queue, std::function<void()> task) {
  return in_order(queue, [&](const auto& depends) {
    return queue.submit([&](sycl::handler& handler) {
      handler.depends_on(depends);
      handler.host_task(std::move(task));
    });
  });
}

/// Our work on queues that are out of order. In oneAPI 2025.3 a barrier can miss a host task, and
/// the commands behind one, so each of our barriers is told what to wait for.
class Pending {
 public:
  struct Snapshot {
    std::vector<sycl::event> events;
    std::uint64_t count = 0;  ///< of the entries that had ever been added
  };

  Snapshot on(const sycl::queue& queue) {
    const std::lock_guard lock(mutex_);
    Snapshot found{{}, count_};
    for (const Entry& x : entries_) {
      if (x.queue == queue && !has_ended(x.event)) found.events.push_back(x.event);
    }
    return found;
  }

  /// `event` takes the place of the queue's entries in a snapshot whose count is `covered`.
  sycl::event add(const sycl::queue& queue, const sycl::event& event, std::uint64_t covered = 0) {
    if (queue.is_in_order()) return event;
    const std::lock_guard lock(mutex_);
    if (covered != 0) {
      std::erase_if(entries_,
                    [&](const Entry& x) { return x.queue == queue && x.number < covered; });
    }
    // Asking an event takes time, so the list is swept only when it has doubled.
    if (entries_.size() > 2 * swept_size_) {
      std::erase_if(entries_, [](const Entry& x) { return has_ended(x.event); });
      swept_size_ = entries_.size();
    }
    entries_.push_back({queue, event, count_++});
    return event;
  }

 private:
  struct Entry {
    sycl::queue queue;
    sycl::event event;
    std::uint64_t number;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::uint64_t count_ = 0;
  std::size_t swept_size_ = 0;
};

Pending& pending() {
  static Pending& instance = *new Pending;  // for destructors that multiply
  return instance;
}

/// `queue::ext_oneapi_submit_barrier` first asks whether the queue is empty. In oneAPI 2025.3 that
/// reads an event which another thread's command may have just freed.
sycl::event submit_barrier(sycl::queue& queue) {
  const Pending::Snapshot ours = pending().on(queue);
  const sycl::event barrier = queue.submit([&](sycl::handler& handler) {
    handler.depends_on(ours.events);
    handler.ext_oneapi_barrier();
  });
  return pending().add(queue, barrier, ours.count);
}

sycl::event& as_event(void* handle) { return *static_cast<sycl::event*>(handle); }

}  // namespace

void await(sycl::event event) {
  using namespace std::chrono;
  // A command that has reached the device is held back by nothing, and only `wait` tells of a
  // fault.
  for (const auto start = steady_clock::now(); status_of(event) == Status::submitted;) {
    std::this_thread::sleep_for(std::min<nanoseconds>((steady_clock::now() - start) / 16, 1ms));
  }
  event.wait();
}

sycl::queue make_queue(const sycl::context& context, const sycl::device& device) {
  const auto rethrow = [](const sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
  };
  return checked("make a queue", [&] {
    return sycl::queue(context, device, rethrow, sycl::property::queue::in_order{});
  });
}

sycl::event in_order(sycl::queue& queue, const Command& command) {
  return checked("submit a command", [&] {
    if (Chain* const chain = Chain::on(queue)) {
      chain->last = pending().add(queue, command(chain->depends));
      chain->depends = {*chain->last};
      return *chain->last;
    }
    if (queue.is_in_order()) return command({});
    return pending().add(queue, command({submit_barrier(queue)}));
  });
}

sycl::event end_of(sycl::queue& queue) {
  const Chain* const chain = Chain::on(queue);
  if (chain == nullptr) {
    return checked("mark a queue", [&] { return submit_barrier(queue); });
  }
  if (chain->depends.empty() && !queue.is_in_order()) return {};
  return chain->last && chain->depends.size() == 1 ? *chain->last : submit_task(queue, [] {});
}

Handle SyclPlatform::after(std::span<const void* const> depends, void* stream,
                           const std::function<void()>& submit) const {
  sycl::queue& queue = queue_of({*this, device_of(stream), stream});
  Chain chain(queue);
  for (const void* event : depends)
    chain.depends.push_back(*static_cast<const sycl::event*>(event));
  try {
    submit();
    return std::make_shared<sycl::event>(end_of(queue));
  } catch (...) {
    // The caller gets no event, so nothing may still be reading its operands.
    if (chain.last) checked("finish a command", [&] { await(*chain.last); });
    throw;
  }
}

void SyclPlatform::run_on_host(std::function<void()> task, const Stream& stream) const {
  // SYCL keeps a task's function for as long as its event, and with it all that the task holds.
  const auto once = std::make_shared<std::function<void()>>(std::move(task));
  submit_task(queue_of(stream), [once] { std::exchange(*once, nullptr)(); });
}

Handle SyclPlatform::make_stream(const Stream& like) const {
  const sycl::queue& queue = queue_of(like);
  return std::make_shared<sycl::queue>(make_queue(queue.get_context(), queue.get_device()));
}

void SyclPlatform::check_shareable(void* stream) const { queue_of(stream); }

void SyclPlatform::wait_for_stream(void* stream) const {
  sycl::queue& queue = queue_of(stream);
  checked("finish the work on a queue", [&] {
    if (Chain* const chain = Chain::on(queue); chain != nullptr && !queue.is_in_order()) {
      for (const sycl::event& event : std::exchange(chain->depends, {})) await(event);
      chain->last.reset();
      return;
    }
    await(end_of(queue));
    // The errors of a caller's queue are for its own handler. Nor is that queue itself waited for:
    // Intel's runtime for CPUs can crash if another thread submits to it meanwhile.
    if (stream == nullptr && Chain::on(queue) == nullptr) queue.wait_and_throw();
  });
}

Handle SyclPlatform::make_event(Device /*device*/) const { return std::make_shared<sycl::event>(); }

void SyclPlatform::record(void* event, void* stream) const {
  as_event(event) = end_of(queue_of(stream));
}

void SyclPlatform::order_after(void* event, void* stream) const {
  sycl::queue& queue = queue_of(stream);
  if (Chain* const chain = Chain::on(queue)) return chain->depends.push_back(as_event(event));
  // A barrier cannot wait for an event of another context.
  Chain chain(queue);
  chain.depends = {as_event(event)};
  end_of(queue);
}

void SyclPlatform::wait_for_event(void* event) const {
  checked("finish a queued product", [&] { await(as_event(event)); });
}

bool SyclPlatform::has_happened(void* event, Device /*device*/) const noexcept {
  try {
    return has_ended(as_event(event));
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace matloom::gpu::oneapi
