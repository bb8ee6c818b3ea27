// Nothing here is ever destroyed, so that a program's destructors may still multiply.
#include "runtime/devices.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "core/fail.hpp"
#include "cpu/backend.hpp"
#include "gpu/backend.hpp"
#include "gpu/stream.hpp"
#include "platforms/cuda/platform.hpp"
#include "runtime/host_device.hpp"
#include "runtime/plugins.hpp"
#include "vendor/backend.hpp"
#include "vendor/cblas.hpp"
#include "vendor/cublas.hpp"
#include "vendor/onemkl.hpp"

namespace matloom {
namespace {

/// Whether a SYCL device that is the CPU is to run the kernels for GPUs.
bool wants_gpu_kernels() {
  const char* const set = std::getenv("MATLOOM_SYCL_KERNELS");
  const std::string_view choice = set != nullptr ? set : "";
  if (choice.empty() || choice == "auto" || choice == "gpu") return choice == "gpu";
  refuse("MATLOOM_SYCL_KERNELS must be auto or gpu, not ", choice);
}

struct GpuServices;
/// By `Device::Kind`. Each is null until it is loaded.
constinit std::array<std::atomic<GpuServices*>, 4> loaded{};

/// What the registry keeps for a kind of GPU.
struct GpuServices {
  explicit GpuServices(const gpu::Plugin& plugin)
      : plugin(plugin),
        backend(gpu::make_backend(plugin.platform)),
        plans(*backend),
        on_host(plugin.queues != nullptr && !wants_gpu_kernels()
                    ? make_host_device_backend(this->plugin)
                    : nullptr) {}

  gpu::Plugin plugin;
  std::unique_ptr<Backend> backend;
  PlanCache plans;
  std::unique_ptr<Backend> on_host;  ///< for a device of this kind that is the CPU; may be null
};

// The build defines the name of each file that it makes.
#ifndef MATLOOM_SYCL_FILE
#define MATLOOM_SYCL_FILE nullptr
#endif
#ifndef MATLOOM_ONEMKL_FILE
#define MATLOOM_ONEMKL_FILE nullptr
#endif
#ifndef MATLOOM_HIP_FILE
#define MATLOOM_HIP_FILE nullptr
#endif

constexpr PluginFile sycl_file{"SYCL", MATLOOM_SYCL_FILE, "build it again with icpx on PATH",
                               "the libsycl.so of the icpx that built it, on LD_LIBRARY_PATH"};
constexpr PluginFile onemkl_file{"oneMKL", MATLOOM_ONEMKL_FILE,
                                 "build it again with icpx on PATH and MKLROOT set",
                                 "oneMKL's libraries and TBB's, on LD_LIBRARY_PATH"};
constexpr PluginFile hip_file{"HIP", MATLOOM_HIP_FILE,
                              "build it again with HIP's headers, and clang++-19 on PATH",
                              "the libamdhip64.so that it was built with, on LD_LIBRARY_PATH"};

// Each of these loads once. If that throws, the next call tries again.

GpuServices& cuda_services() {
#ifdef MATLOOM_HAS_CUDA
  static auto& services = *new GpuServices({MATLOOM_VERSION, gpu::cuda::platform()});
  return services;
#else
  fail(Error::Kind::runtime, "this build of matloom has no CUDA: build it again with nvcc on PATH");
#endif
}

template <const PluginFile& File>
GpuServices& plugin_services() {
  static auto& services = *new GpuServices([] {
    const auto& plugin =
        *reinterpret_cast<decltype(&matloom_plugin)>(load_plugin(File, "matloom_plugin"))();
    if (std::string_view(plugin.release) == MATLOOM_VERSION) return std::cref(plugin);
    fail(Error::Kind::runtime, "the ", File.title, " plug-in is of matloom ", plugin.release,
         ", and the library of ", MATLOOM_VERSION);
  }());
  return services;
}

GpuServices& load(Device::Kind kind) {
  switch (kind) {
    case Device::Kind::cuda: return cuda_services();
    case Device::Kind::sycl: return plugin_services<sycl_file>();
    case Device::Kind::hip: return plugin_services<hip_file>();
    default: refuse("no GPU is of kind ", static_cast<int>(kind));
  }
}

GpuServices& services_of(Device::Kind kind) {
  const auto place = static_cast<std::size_t>(kind);
  if (place < loaded.size() && loaded[place] != nullptr) return *loaded[place];
  GpuServices& services = load(kind);
  loaded[place] = &services;
  return services;
}

/// What `ask` says of the kind's platform, or `absent` of the error that keeps that from loading.
template <class Ask, class Absent>
auto if_loaded(Device::Kind kind, Ask ask, Absent absent) {
  const gpu::Platform* platform = nullptr;
  try {
    platform = &platform_of({kind});
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::runtime) throw;
    return absent(error);
  }
  return ask(*platform);
}

const Backend& over(std::unique_ptr<vendor::Library> library, const Backend& native) {
  return *vendor::make_backend(*library.release(), native).release();
}

const Backend& vendor_backend(Device device) {
  if (device.kind == Device::Kind::cpu) {
    static const auto& cblas =
        over(vendor::load_cblas(std::getenv("MATLOOM_CBLAS")), cpu::backend());
    return cblas;
  }
  [[maybe_unused]] const Backend& native = *services_of(device.kind).backend;
#ifdef MATLOOM_HAS_CUDA
  if (device.kind == Device::Kind::cuda) {
    static const auto& cublas = over(vendor::load_cublas(std::getenv("MATLOOM_CUBLAS")), native);
    return cublas;
  }
#endif
  if (device.kind != Device::Kind::sycl) {
    refuse("the vendor back end has no library for ", device, ": leave the back end native");
  }
  static const auto& onemkl = over(load_onemkl(), native);
  return onemkl;
}

}  // namespace

std::unique_ptr<vendor::Library> load_onemkl() {
  const auto make =
      reinterpret_cast<decltype(&matloom_onemkl)>(load_plugin(onemkl_file, "matloom_onemkl"));
  return std::unique_ptr<vendor::Library>(make());
}

const Backend& backend_for(Device device) {
  if (device.kind == Device::Kind::cpu) return cpu::backend();
  const GpuServices& services = services_of(device.kind);
  const bool on_host = services.on_host && services.plugin.queues->is_cpu(device);
  return on_host ? *services.on_host : *services.backend;
}

const gpu::Plugin& plugin_of(Device::Kind kind) { return services_of(kind).plugin; }

const gpu::Platform& platform_of(Device device) { return plugin_of(device.kind).platform; }

const Backend& backend_for(Device device, Options::Backend choice) {
  return choice == Options::Backend::native ? backend_for(device) : vendor_backend(device);
}

PlanCache* plans_of(const Backend& backend, Device device) {
  if (device.kind == Device::Kind::cpu) return nullptr;
  GpuServices* const services = loaded[static_cast<int>(device.kind)];
  return services != nullptr && services->backend.get() == &backend ? &services->plans : nullptr;
}

int device_count(Device::Kind kind) {
  return if_loaded(kind, std::mem_fn(&gpu::Platform::device_count), [](const Error&) { return 0; });
}

std::vector<int> architectures(Device::Kind kind) {
  return if_loaded(kind, std::mem_fn(&gpu::Platform::architectures),
                   [](const Error&) { return std::vector<int>{}; });
}

std::string describe_devices() {
  std::string lines = cpu::backend().describe();
  for (const auto& [kind, label] : {std::pair{Device::Kind::cuda, "gpu:      "},
                                    {Device::Kind::sycl, "sycl:     "},
                                    {Device::Kind::hip, "hip:      "}}) {
    lines += if_loaded(
        kind, std::mem_fn(&gpu::Platform::describe),
        [label = label](const Error& error) { return text(label, "none (", error.what(), ")\n"); });
  }
  return lines;
}

void transfer(void* to, const void* from, std::size_t bytes, Device device, void* stream) {
  const gpu::Platform& platform = platform_of(device);
  const gpu::DeviceScope scope(platform, device);
  gpu::Stream{platform, device, stream}.transfer(to, from, bytes);
}

void synchronize(Device device, void* stream) {
  const gpu::Platform& platform = platform_of(device);
  const gpu::DeviceScope scope(platform, device);
  platform.wait_for_stream(stream);
}

bool is_capturing(Device device, void* stream) {
  const gpu::Platform& platform = platform_of(device);
  const gpu::DeviceScope scope(platform, device);
  return platform.is_capturing(stream);
}

}  // namespace matloom
