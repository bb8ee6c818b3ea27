// The platform over CUDA's runtime, whose statuses become `Error`s. devices.cpp, memory.cpp,
// streams.cpp and launch.cpp each define a section of it.
//
// Nearly every call of the runtime needs a `DeviceScope`, a deleter's too: in a thread without a
// context, the call would open one on the first GPU.
#pragma once

#include <cuda_runtime_api.h>

#include "gpu/stream.hpp"
#include "platforms/cuda/platform.hpp"

namespace matloom::gpu::cuda {

class CudaPlatform final : public Platform {
 public:
  [[nodiscard]] const char* name() const override { return "cuda"; }

  [[nodiscard]] int device_count() const override;
  /// Compute capabilities, with 8.6 as 86.
  [[nodiscard]] std::vector<int> architectures() const override;
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] const Gpu& find_gpu(Device device) const override;
  [[nodiscard]] Binding bind(Device device) const override;
  void unbind(Binding binding) const noexcept override;

  /// Accepts the device's own memory and managed memory.
  void check_memory(const char* name, const void* pointer, const Stream& stream) const override;
  /// On a GPU without pools, dropping it waits for the stream.
  [[nodiscard]] Buffer allocate(std::size_t bytes, const Stream& stream) const override;
  /// From the pool too, unless that is more than the pool would keep.
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const Stream& like) const override;
  [[nodiscard]] Mailbox borrow_mailbox() const override;
  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override;
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override;

  [[nodiscard]] Handle make_stream(const Stream& like) const override;
  void check_shareable(void* stream) const override;
  [[nodiscard]] bool keeps_order(void* stream) const override;
  void wait_for_stream(void* stream) const override;
  [[nodiscard]] bool is_idle(void* stream) const override;
  [[nodiscard]] bool is_capturing(void* stream) const override;
  [[nodiscard]] int relax_capture() const noexcept override;
  void restore_capture(int mode) const noexcept override;
  [[nodiscard]] Handle make_event(Device device) const override;
  void record(void* event, void* stream) const override;
  void order_after(void* event, void* stream) const override;
  void wait_for_event(void* event) const override;
  [[nodiscard]] bool has_happened(void* event, Device device) const noexcept override;

  [[nodiscard]] const Kernels& kernels(Device device) const override;
  void launch(const Kernel& kernel, const void* arguments, const Operands& operands,
              const Stream& stream, bool follows) const override;
  void launch(const NativeStep& step, const Operands& operands, const Stream& stream,
              bool follows) const override;
};

/// What stays the same for a device.
struct DeviceState {
  Gpu gpu;
  bool overlaps;  ///< whether a kernel can start before the one ahead of it has ended
  /// Our own pool of stream-ordered memory, so that the settings of the default one stay the
  /// program's. Null on a GPU that has no pools.
  cudaMemPool_t pool;
  std::uint64_t kept_bytes = 0;  ///< the unused memory that the pool may keep between calls
};

/// Refuses a device that this machine does not have.
const DeviceState& state_of(Device device);

/// Defined by gpu/device/entries.cpp.
const Kernels& kernels();

inline cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }

/// Takes a failure off the thread's record, where a later call would find it.
bool failed(cudaError_t status);

/// Throws unless `status` is success. `action` completes "CUDA could not ...".
void check(cudaError_t status, const char* action);

/// If `status` is a lack of memory, has the thread's allocator release its cache, and says whether
/// the call is worth another try.
bool made_room(cudaError_t status);

/// Checks a call that may have to load a kernel, which takes memory on the current device.
template <class Call>
void check_loading(Call call, const char* action) {
  const cudaError_t status = call();
  check(made_room(status) ? call() : status, action);
}

/// A function of the driver, which the runtime must have loaded by now. It is looked up by name
/// because the library must load where there is no driver to link.
void* driver_function(const char* name);

/// Whether `call` succeeds on `device`, whatever is being captured. For deleters and others that
/// may not throw; a broken device or stream fails the next call on it too.
template <class Call>
bool succeeds_on(Device device, Call call) noexcept {
  try {
    const DeviceScope scope(platform(), device);
    const RelaxedCapture relaxed(platform());
    return !failed(call());
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace matloom::gpu::cuda
