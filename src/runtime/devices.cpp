// Nothing here is ever destroyed, so that a program's destructors may still multiply.
#include "runtime/devices.hpp"

#include <cstdlib>

#include "core/fail.hpp"
#include "cpu/backend.hpp"
#include "gpu/backend.hpp"
#include "gpu/stream.hpp"
#include "platforms/cuda/platform.hpp"
#include "vendor/backend.hpp"
#include "vendor/cblas.hpp"
#include "vendor/cublas.hpp"

namespace matloom {
namespace {

/// What the registry keeps for a kind of GPU that this build has.
struct GpuServices {
  GpuServices(const gpu::Platform& platform, const Backend& (*vendor)())
      : platform(platform), backend(gpu::make_backend(platform)), plans(*backend), vendor(vendor) {}

  const gpu::Platform& platform;
  std::unique_ptr<Backend> backend;
  PlanCache plans;
  const Backend& (*vendor)();
};

struct GpuKind {
  Device::Kind kind;
  const char* name;
  const char* remedy;          ///< for a build that lacks it
  GpuServices* (*services)();  ///< gives null in such a build
};

/// Loads a vendor's library once. If that throws, the next call tries again.
template <auto Load, Device::Kind Kind>
const Backend& vendor_backend(const char* variable) {
  static const Backend& backend =
      *vendor::make_backend(*Load(std::getenv(variable)).release(), backend_for({Kind})).release();
  return backend;
}

GpuServices* cuda_services() {
#ifdef MATLOOM_HAS_CUDA
  static auto* const services = new GpuServices(gpu::cuda::platform(), []() -> const Backend& {
    return vendor_backend<vendor::load_cublas, Device::Kind::cuda>("MATLOOM_CUBLAS");
  });
  return services;
#else
  return nullptr;
#endif
}

constexpr GpuKind gpu_kinds[] = {
    {Device::Kind::cuda, "CUDA", "build it again with nvcc on PATH", cuda_services}};

const GpuKind& find(Device::Kind kind) {
  for (const GpuKind& known : gpu_kinds) {
    if (known.kind == kind) return known;
  }
  refuse("no GPU is of kind ", static_cast<int>(kind));
}

GpuServices& services_of(Device device) {
  const GpuKind& kind = find(device.kind);
  GpuServices* const services = kind.services();
  if (services != nullptr) return *services;
  fail(Error::Kind::runtime, "this build of matloom has no ", kind.name, ": ", kind.remedy);
}

}  // namespace

const Backend& backend_for(Device device) {
  return device.kind == Device::Kind::cpu ? cpu::backend() : *services_of(device).backend;
}

const gpu::Platform& platform_of(Device device) { return services_of(device).platform; }

const Backend& backend_for(Device device, Options::Backend choice) {
  if (choice == Options::Backend::native) return backend_for(device);
  if (device.kind != Device::Kind::cpu) return services_of(device).vendor();
  return vendor_backend<vendor::load_cblas, Device::Kind::cpu>("MATLOOM_CBLAS");
}

PlanCache* plans_of(const Backend& backend, Device device) {
  if (device.kind == Device::Kind::cpu) return nullptr;
  GpuServices* const services = find(device.kind).services();
  return services != nullptr && services->backend.get() == &backend ? &services->plans : nullptr;
}

int device_count(Device::Kind kind) {
  const GpuServices* const services = find(kind).services();
  return services != nullptr ? services->platform.device_count() : 0;
}

std::vector<int> architectures(Device::Kind kind) {
  const GpuServices* const services = find(kind).services();
  return services != nullptr ? services->platform.architectures() : std::vector<int>{};
}

std::string describe_devices() {
  std::string lines = cpu::backend().describe();
  for (const GpuKind& kind : gpu_kinds) {
    const GpuServices* const services = kind.services();
    lines += services != nullptr ? services->backend->describe()
                                 : text("gpu:      none (built without ", kind.name, ")\n");
  }
  return lines;
}

void transfer(void* to, const void* from, std::size_t bytes, Device device) {
  const gpu::Platform& platform = platform_of(device);
  const gpu::DeviceScope scope(platform, device);
  gpu::Stream{platform, device, nullptr}.transfer(to, from, bytes);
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
