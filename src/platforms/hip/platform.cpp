#include "platforms/hip/platform.hpp"

#include <link.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "gpu/plugin.hpp"
#include "gpu/stream.hpp"
#include "platforms/hip/cards.hpp"

namespace matloom::gpu::hip {
namespace {

/// ROCm 6 renamed this member.
template <class Attributes>
hipMemoryType type_of(const Attributes& memory) {
  if constexpr (requires { memory.type; }) {
    return memory.type;
  } else {
    return memory.memoryType;
  }
}

int swap_capture_mode(hipStreamCaptureMode mode) {
  succeeded(hipThreadExchangeStreamCaptureMode(&mode));
  return mode;
}

/// The runtime would start one device's code on another.
void check_stream(const Stream& stream) {
  // The default, legacy and per-thread streams are small numbers, which the query would follow.
  if (reinterpret_cast<std::uintptr_t>(stream.handle) <= 2) return;
  const int owner = hipGetStreamDeviceId(as_stream(stream.handle));
  if (owner < 0) refuse(stream.handle, " is not a stream of HIP's");
  if (owner != stream.device.index) {
    refuse("the operands are on ", stream.device, " but the stream is of ", Device::hip(owner));
  }
}

/// PyTorch's wheels bring a runtime of their own. If ours is another, the two know nothing of each
/// other's streams, and a product would race with its inputs.
void check_one_runtime() {
  struct Search {
    unsigned long long loads;  ///< of any library, when there was last only one runtime
    std::string first{};
    std::string second{};
  };
  static std::atomic<unsigned long long> checked{0};
  Search search{checked};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        auto& found = *static_cast<Search*>(data);
        if (library->dlpi_adds == checked) return 1;
        found.loads = library->dlpi_adds;
        if (std::strstr(library->dlpi_name, "/libamdhip64") != nullptr) {
          (found.first.empty() ? found.first : found.second) = library->dlpi_name;
        }
        return 0;
      },
      &search);
  if (!search.second.empty()) {
    fail(Error::Kind::runtime, "this process has two HIP runtimes, ", search.first, " and ",
         search.second,
         ": build matloom with the release of ROCm that the program uses, and load that first");
  }
  checked = search.loads;
}

class HipPlatform final : public Platform {
 public:
  [[nodiscard]] const char* name() const override { return "hip"; }

  [[nodiscard]] int device_count() const override { return card_count(); }
  [[nodiscard]] std::vector<int> architectures() const override { return chip_numbers(); }
  [[nodiscard]] std::string describe() const override { return describe_cards(); }
  [[nodiscard]] const Gpu& find_gpu(Device device) const override { return card_of(device).gpu(); }

  // A thread's device is only a number to HIP, and that is what a binding holds.
  [[nodiscard]] Binding bind(Device device) const override {
    check_one_runtime();
    check_present(device);
    int current = 0;
    check(hipGetDevice(&current), "find the current GPU");
    if (current == device.index) return {};
    check(hipSetDevice(device.index), "select ", device);
    return {true, detail::bit_cast<void*>(std::intptr_t{current})};
  }
  void unbind(Binding binding) const noexcept override {
    succeeded(hipSetDevice(static_cast<int>(detail::bit_cast<std::intptr_t>(binding.previous))));
  }

  /// Accepts the device's own memory and managed memory.
  void check_memory(const char* name, const void* pointer, const Stream& stream) const override {
    hipPointerAttribute_t memory{};
    const hipError_t status = hipPointerGetAttributes(&memory, pointer);
    // For memory that it does not know ROCm 5 gives this error, and later ones give no address.
    if (succeeded(status) || status != hipErrorInvalidValue) check(status, "look up ", name);
    const bool is_known = status == hipSuccess && memory.devicePointer != nullptr;
    // It knows what a graph allocates only once that has been launched.
    if (is_known ? memory.isManaged != 0 : stream.is_capturing()) return;
    const bool on_gpu = is_known && type_of(memory) == hipMemoryTypeDevice;
    if (on_gpu && memory.device == stream.device.index) return;
    refuse(name, " is said to be on ", stream.device, " but ", pointer, " is ",
           on_gpu ? text("memory of ", Device::hip(memory.device)) : "not an AMD GPU's memory");
  }

  [[nodiscard]] Buffer allocate(std::size_t bytes, const Stream& stream) const override {
    check_stream(stream);
    if (stream.is_capturing()) {
      fail(Error::Kind::runtime, "a product that needs workspace cannot be captured on ",
           stream.device, ", where a graph cannot own that memory: run it outside the graph");
    }
    return card_of(stream.device).workspace().allocate(bytes, as_stream(stream.handle));
  }
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const Stream& like) const override {
    return card_of(like.device).workspace().allocate_lasting(bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, as_stream(stream)), "copy memory");
  }
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override {
    check(hipMemsetAsync(to, byte, bytes, as_stream(stream)), "clear memory");
  }

  [[nodiscard]] Handle make_stream(const Stream& like) const override {
    return make(like.device, "a stream", hipStreamCreateWithFlags, hipStreamNonBlocking,
                hipStreamDestroy);
  }
  void check_shareable(void* stream) const override {
    if (stream != hipStreamPerThread) return;
    refuse("a queue cannot borrow hipStreamPerThread, which is another stream in each thread");
  }
  void wait_for_stream(void* stream) const override {
    check(hipStreamSynchronize(as_stream(stream)), "finish the work on a stream");
  }
  [[nodiscard]] bool is_capturing(void* stream) const override {
    auto status = hipStreamCaptureStatusNone;
    check(hipStreamIsCapturing(as_stream(stream), &status), "query the stream");
    return status != hipStreamCaptureStatusNone;
  }
  [[nodiscard]] int relax_capture() const noexcept override {
    return swap_capture_mode(hipStreamCaptureModeRelaxed);
  }
  void restore_capture(int mode) const noexcept override {
    swap_capture_mode(static_cast<hipStreamCaptureMode>(mode));
  }

  [[nodiscard]] Handle make_event(Device device) const override {
    return make(device, "an event", hipEventCreateWithFlags,
                hipEventDisableTiming | hipEventBlockingSync, hipEventDestroy);
  }
  void record(void* event, void* stream) const override {
    check(hipEventRecord(as_event(event), as_stream(stream)), "record an event");
  }
  void order_after(void* event, void* stream) const override {
    check(hipStreamWaitEvent(as_stream(stream), as_event(event), 0), "wait for an event");
  }
  void wait_for_event(void* event) const override {
    check(hipEventSynchronize(as_event(event)), "finish a queued product");
  }
  [[nodiscard]] bool has_happened(void* event, Device device) const noexcept override {
    return quietly(device, [&] { return hipEventQuery(as_event(event)); });
  }

  [[nodiscard]] const Kernels& kernels(Device device) const override {
    return card_of(device).kernels();
  }

  using Platform::launch;
  void launch(const Kernel& kernel, const void* arguments, const Operands& operands,
              const Stream& stream, bool follows) const override {
    if (!follows) check_stream(stream);
    const Index most = max_grid_threads / kernel.threads;
    hipFunction_t function = card_of(stream.device).function(kernel.entry);
    for (Index first = 0; first < kernel.blocks; first += most) {
      const auto blocks = static_cast<unsigned>(std::min(kernel.blocks - first, most));
      void* given[] = {const_cast<void*>(arguments), const_cast<Operands*>(&operands), &first};
      check(hipModuleLaunchKernel(function, blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes,
                                  as_stream(stream.handle), given, nullptr),
            "launch a kernel");
    }
  }

 private:
  template <class Object>
  Handle make(Device device, const char* what, hipError_t (*create)(Object**, unsigned),
              unsigned flags, hipError_t (*destroy)(Object*)) const {
    const RelaxedCapture relaxed(*this);
    Object* made = nullptr;
    check(create(&made, flags), "make ", what);
    return {made, [=](Object* object) { quietly(device, [&] { return destroy(object); }); }};
  }
};

}  // namespace

const Platform& platform() {
  static const Platform& instance = *new HipPlatform;  // for destructors that multiply
  return instance;
}

}  // namespace matloom::gpu::hip

const matloom::gpu::Plugin* matloom_plugin() {
  static const matloom::gpu::Plugin plugin{MATLOOM_VERSION, matloom::gpu::hip::platform()};
  return &plugin;
}
