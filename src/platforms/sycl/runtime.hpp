// The platform over SYCL's runtime, whose exceptions become `Error`s. devices.cpp, memory.cpp,
// queues.cpp and launch.cpp each define a section of it. A stream is the address of a
// `sycl::queue`.
#pragma once

#include <functional>
#include <sycl/sycl.hpp>

#include "core/fail.hpp"
#include "gpu/plugin.hpp"
#include "gpu/stream.hpp"

/// For what the oneMKL plug-in calls.
#define MATLOOM_SHARED [[gnu::visibility("default")]]

// A namespace named sycl would hide SYCL's own.
namespace matloom::gpu::oneapi {

class SyclPlatform final : public Platform, public EventQueues {
 public:
  [[nodiscard]] const char* name() const override { return "sycl"; }

  [[nodiscard]] int device_count() const override;
  /// SYCL has no such numbers.
  /// Of Intel's GPUs: their versions of graphics IP, with 12.60 as 1260.
  [[nodiscard]] std::vector<int> architectures() const override;
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] const Gpu& find_gpu(Device device) const override;
  [[nodiscard]] Binding bind(Device device) const override;
  void unbind(Binding binding) const noexcept override;
  [[nodiscard]] Device device_of(const void* stream) const override;
  [[nodiscard]] bool is_cpu(Device device) const override;

  /// Accepts USM memory of any kind in the queue's context, but not another device's own.
  void check_memory(const char* name, const void* pointer, const Stream& stream) const override;
  void check_context(const char* name, const void* pointer, const Stream& stream) const override;
  [[nodiscard]] Buffer allocate(std::size_t bytes, const Stream& stream) const override;
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const Stream& like) const override;
  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override;
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override;

  [[nodiscard]] Handle make_stream(const Stream& like) const override;
  void check_shareable(void* stream) const override;
  void wait_for_stream(void* stream) const override;
  [[nodiscard]] bool is_capturing(void* /*stream*/) const override { return false; }
  [[nodiscard]] Handle make_event(Device device) const override;
  void record(void* event, void* stream) const override;
  void order_after(void* event, void* stream) const override;
  void wait_for_event(void* event) const override;
  [[nodiscard]] bool has_happened(void* event, Device device) const noexcept override;
  [[nodiscard]] Handle after(std::span<const void* const> depends, void* stream,
                             const std::function<void()>& submit) const override;
  void run_on_host(std::function<void()> task, const Stream& stream) const override;

  [[nodiscard]] const Kernels& kernels(Device device) const override;
  void launch(const Kernel& kernel, const void* arguments, const Operands& operands,
              const Stream& stream, bool follows) const override;
  using Platform::launch;
};

MATLOOM_SHARED const Platform& platform();

/// Runs `call`, and turns SYCL's exceptions into ours. `action` completes "SYCL could not ...".
template <class Call>
decltype(auto) checked(const char* action, Call call) {
  try {
    return call();
  } catch (const sycl::exception& error) {
    const bool lacks_memory = error.code() == sycl::errc::memory_allocation;
    fail(lacks_memory ? Error::Kind::memory : Error::Kind::runtime, "SYCL could not ", action, ": ",
         error.what());
  }
}

/// A part of a device has the number of the whole.
Device number_of(sycl::device device);

/// Refuses a queue of another device, and one that is recording a graph. A null stream is the
/// device's default queue, which is ours and in order.
MATLOOM_SHARED sycl::queue& queue_of(const Stream& stream);
/// The same for the device of the thread's `DeviceScope`.
sycl::queue& queue_of(void* stream);

/// A queue in order, whose `wait_and_throw` throws its errors.
sycl::queue make_queue(const sycl::context& context, const sycl::device& device);

/// Puts a command in the stream's order. `command` submits it, after the events that it is given.
using Command = std::function<sycl::event(const std::vector<sycl::event>& depends)>;
MATLOOM_SHARED sycl::event in_order(sycl::queue& queue, const Command& command);
/// An event for all that is in the stream's order so far.
sycl::event end_of(sycl::queue& queue);

using Status = sycl::info::event_command_status;

inline Status status_of(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>();
}

/// A command that has failed has none of SYCL's named states.
inline bool has_ended(const sycl::event& event) {
  const Status status = status_of(event);
  return status != Status::submitted && status != Status::running;
}

/// Waits by asking now and then. While `event::wait` waits for a command that a host task holds
/// back, no other thread can submit anything. If that task needs a lock of such a thread's, as
/// dpctl's need Python's, all three hang.
void await(sycl::event event);

/// A copy of `bytes` in the device's memory, for the commands up to its release.
Buffer upload(const void* from, std::size_t bytes, const Stream& stream);

}  // namespace matloom::gpu::oneapi
