// What the portable GPU code needs from a maker's runtime on the host. Each folder of platforms/
// implements it, and also supplies the headers that the kernels are compiled with; see
// device/intrinsics.hpp and device/engine.hpp.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/backend.hpp"
#include "gpu/arguments.hpp"
#include "gpu/gpu.hpp"

namespace matloom::gpu {

struct Kernel;
struct Kernels;
struct NativeStep;
struct Stream;

/// A stream or an event, which any thread may drop.
using Handle = std::shared_ptr<void>;

/// Memory of the host that kernels can write. The host sees that once it has waited for them.
struct Mailbox {
  static constexpr std::size_t bytes = 32 << 10;

  Buffer on_host;
  void* on_device = nullptr;
};

/// Failures throw `Error`. A function that allocates, or takes or makes a stream or an event, may
/// only be called inside a `DeviceScope` for its device, unless it says otherwise. A null stream is
/// the device's default one.
class Platform {
 public:
  virtual ~Platform() = default;

  /// The first word in each description of a plan.
  [[nodiscard]] virtual const char* name() const = 0;

  // Devices

  /// 0 without a GPU or a driver.
  [[nodiscard]] virtual int device_count() const = 0;
  /// The maker's number for the chip of each device that answers.
  [[nodiscard]] virtual std::vector<int> architectures() const = 0;
  /// Lines for `describe_machine`. Does not throw for an absent device.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// Refuses a device that this machine does not have.
  [[nodiscard]] virtual const Gpu& find_gpu(Device device) const = 0;

  /// What the calling thread was bound to before `bind`.
  struct Binding {
    bool changed = false;
    void* previous = nullptr;
  };
  [[nodiscard]] virtual Binding bind(Device device) const = 0;
  virtual void unbind(Binding /*binding*/) const noexcept {}

  // Memory

  /// Refuses a pointer that a kernel on the stream could not use. A kernel that faulted on it might
  /// end all use of the GPU in this process.
  virtual void check_memory(const char* name, const void* pointer, const Stream& stream) const = 0;
  /// The same for memory from `allocate_lasting`, if not all of a device's streams share theirs.
  virtual void check_context(const char* /*name*/, const void* /*pointer*/,
                             const Stream& /*stream*/) const {}
  /// Memory aligned to 256 bytes, whose release is ordered on the stream. `bytes` is not 0.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes, const Stream& stream) const = 0;
  /// Memory that belongs to no stream or graph. It outlasts the work that may still use it when it
  /// is dropped, on `like` or on any stream that shares memory with that. `like` is not being
  /// captured, and the others may use the memory only after its work so far.
  [[nodiscard]] virtual Buffer allocate_lasting(std::size_t bytes, const Stream& like) const = 0;
  /// Null if the platform has none. It needs a `RelaxedCapture`.
  [[nodiscard]] virtual Mailbox borrow_mailbox() const { return {}; }
  /// In the stream's order. Either side may be the host's memory.
  virtual void copy(void* to, const void* from, std::size_t bytes, void* stream) const = 0;
  virtual void fill(void* to, int byte, std::size_t bytes, void* stream) const = 0;

  // Streams and events

  /// The new stream shares memory with `like`. It waits for no other, and so may work while one is
  /// being captured.
  [[nodiscard]] virtual Handle make_stream(const Stream& like) const = 0;
  /// Refuses a stream that other threads cannot use.
  virtual void check_shareable(void* /*stream*/) const {}
  /// Whether all work that is ever given this handle, by any thread, runs in that order.
  [[nodiscard]] virtual bool keeps_order(void* stream) const { return stream == nullptr; }
  virtual void wait_for_stream(void* stream) const = 0;
  /// Whether the stream, which is not being captured, is known to have finished all its work.
  [[nodiscard]] virtual bool is_idle(void* /*stream*/) const { return false; }
  /// Whether work on `stream` goes into a graph instead of being run.
  [[nodiscard]] virtual bool is_capturing(void* stream) const = 0;
  /// The two ends of a `RelaxedCapture`. The first returns what the second needs.
  [[nodiscard]] virtual int relax_capture() const noexcept { return 0; }
  virtual void restore_capture(int /*mode*/) const noexcept {}

  /// A thread that waits for the new event sleeps instead of spinning.
  [[nodiscard]] virtual Handle make_event(Device device) const = 0;
  virtual void record(void* event, void* stream) const = 0;
  /// Makes the stream's later work wait for the event, which may be another device's.
  virtual void order_after(void* event, void* stream) const = 0;
  virtual void wait_for_event(void* event) const = 0;
  /// Needs no `DeviceScope`.
  [[nodiscard]] virtual bool has_happened(void* event, Device device) const noexcept = 0;

  // Kernels

  /// The portable kernels, as compiled for this device.
  [[nodiscard]] virtual const Kernels& kernels(Device device) const = 0;
  /// If it `follows` one of our kernels, the platform may start it before that one has ended; see
  /// `wait_for_earlier_kernel`.
  virtual void launch(const Kernel& kernel, const void* arguments, const Operands& operands,
                      const Stream& stream, bool follows) const = 0;
  /// The same for a step that this platform's `NativeRoute` planned.
  virtual void launch(const NativeStep& step, const Operands& operands, const Stream& stream,
                      bool follows) const;
};

/// Makes a device the calling thread's current one, until the end of the scope.
class DeviceScope {
 public:
  DeviceScope(const Platform& platform, Device device)
      : platform_(platform), binding_(platform.bind(device)) {}
  ~DeviceScope() {
    if (binding_.changed) platform_.unbind(binding_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const Platform& platform_;
  Platform::Binding binding_;
};

/// Lets this thread make calls that a stream capture, its own or another thread's, would forbid.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Platform& platform)
      : platform_(platform), mode_(platform.relax_capture()) {}
  ~RelaxedCapture() { platform_.restore_capture(mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Platform& platform_;
  int mode_;
};

}  // namespace matloom::gpu
