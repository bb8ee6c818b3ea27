// An emulated GPU whose launches a test can tamper with.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "gpu/kernels.hpp"
#include "gpu/platform.hpp"

namespace matloom::test {

/// One at a time.
class BrokenGpu : public gpu::Platform {
 public:
  /// Runs the kernel, with the arguments that it is given.
  using Launch = std::function<void(const void* arguments)>;
  /// Stands in for the launch of each route's kernel.
  using Fault = std::function<void(gpu::KernelArguments, const gpu::Operands&, const Launch&)>;

  BrokenGpu(const Platform& sound, Fault fault)
      : sound_(sound), fault_(std::move(fault)), kernels_(sound.kernels({})) {
    // A launch is not told the type of its arguments, but the search for its kernel is.
    static decltype(kernels_.find) find;
    find = std::exchange(kernels_.find, [](gpu::KernelArguments arguments) {
      found_ = arguments;
      return find(arguments);
    });
  }

  void launch(const gpu::Kernel& kernel, const void* arguments, const gpu::Operands& operands,
              const gpu::Stream& stream, bool follows) const override {
    const auto run = [&](const void* given) {
      sound_.launch(kernel, given, operands, stream, follows);
    };
    const auto found = std::exchange(found_, std::nullopt);
    found ? fault_(*found, operands, run) : run(arguments);
  }
  using Platform::launch;

  [[nodiscard]] const gpu::Kernels& kernels(Device) const override { return kernels_; }

  [[nodiscard]] const char* name() const override { return sound_.name(); }
  [[nodiscard]] int device_count() const override { return 1; }
  [[nodiscard]] std::vector<int> architectures() const override { return sound_.architectures(); }
  [[nodiscard]] std::string describe() const override { return sound_.describe(); }
  [[nodiscard]] const gpu::Gpu& find_gpu(Device x) const override { return sound_.find_gpu(x); }
  [[nodiscard]] Binding bind(Device) const override { return {}; }
  void check_memory(const char*, const void*, const gpu::Stream&) const override {}
  [[nodiscard]] Buffer allocate(std::size_t bytes, const gpu::Stream& stream) const override {
    return sound_.allocate(bytes, stream);
  }
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const gpu::Stream& like) const override {
    return sound_.allocate_lasting(bytes, like);
  }
  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    sound_.copy(to, from, bytes, stream);
  }
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override {
    sound_.fill(to, byte, bytes, stream);
  }
  [[nodiscard]] gpu::Handle make_stream(const gpu::Stream& like) const override {
    return sound_.make_stream(like);
  }
  void wait_for_stream(void*) const override {}
  [[nodiscard]] bool is_capturing(void*) const override { return false; }
  [[nodiscard]] gpu::Handle make_event(Device x) const override { return sound_.make_event(x); }
  void record(void*, void*) const override {}
  void order_after(void*, void*) const override {}
  void wait_for_event(void*) const override {}
  [[nodiscard]] bool has_happened(void*, Device) const noexcept override { return true; }

 private:
  static inline std::optional<gpu::KernelArguments> found_;

  const Platform& sound_;
  Fault fault_;
  gpu::Kernels kernels_;
};

}  // namespace matloom::test
