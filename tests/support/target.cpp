#include "support/target.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "cpu/isa/emulated_amx.hpp"
#include "platforms/emulated/platform.hpp"

namespace matloom::test {
namespace {

/// A GPU that the cases run on.
struct GpuPlace {
  const char* name;
  const gpu::Platform* platform;
  Device device;
};

/// A chip that borrows kernels runs only the routes that have some of its own.
std::vector<GpuPlace> gpu_places(GpuRoute route = GpuRoute::any) {
  std::vector<GpuPlace> places;
  for (const auto& [name, device] :
       {std::pair{"cuda", Device::cuda()}, {"sycl", Device::sycl()}, {"hip", Device::hip()}}) {
    places.push_back({name, present_platform(device), device});
  }
  for (const gpu::Platform* platform : gpu::emulated::platforms()) {
    places.push_back({platform->name(), platform, Device::cuda()});
  }
  for (const gpu::Platform* platform : gpu::emulated::borrowing_platforms()) {
    if (route == GpuRoute::mma || route == GpuRoute::small) {
      places.push_back({platform->name(), platform, Device::cuda()});
    }
  }
  return places;
}

/// Whether it also runs what does not depend on the width. One of the emulated widths does.
bool is_main(const gpu::Platform* platform) {
  const auto& widths = gpu::emulated::platforms();
  return std::ranges::count(widths, platform) == 0 || platform == widths.back();
}

Target on_gpu(const GpuPlace& place, std::pair<GpuRoute, const char*> route) {
  return {text(place.name, "_force_", route.second),
          nullptr,
          {},
          {},
          route.first,
          place.platform,
          place.device};
}

std::vector<Target> with_each_handling(const std::vector<Target>& places) {
  std::vector<Target> targets;
  for (const Target& x : places) {
    const std::string place = x.name.substr(0, x.name.find("_force_"));
    for (const auto& [handling, name] : {std::pair{Handling::borrowed, "borrowed"},
                                         {Handling::trusted, "trusted"},
                                         {Handling::prepared, "prepared"}}) {
      if (handling == Handling::trusted && !is_main(x.platform)) continue;
      targets.push_back({text(place, "_force_", name), x.isa, x.force, handling, x.gpu_route,
                         x.platform, x.device});
    }
  }
  return targets;
}

}  // namespace

const gpu::Platform* present_platform(Device device) {
  return device_count(device.kind) > device.index ? &platform_of(device) : nullptr;
}

std::vector<Target> every_cpu_route() {
  std::vector<const cpu::Isa*> isas(cpu::supported_isas().begin(), cpu::supported_isas().end());
  isas.push_back(&cpu::emulated_amx());
  std::vector<Target> targets;
  for (const cpu::Isa* isa : isas) {
    const char* name = isa == &cpu::emulated_amx() ? "emulated_amx" : cpu::name_of(*isa);
    for (const auto& [force, route] : cpu_routes) {
      const Target target{text(name, "_force_", route), isa, force};
      // The small route widens bf16 to f32.
      if (force != cpu::Force::small || !target.only_adds_bf16()) targets.push_back(target);
    }
  }
  return targets;
}

std::vector<Target> every_gpu_route() {
  std::vector<Target> targets;
  for (const auto& [route, name] : gpu_routes) {
    for (const GpuPlace& place : gpu_places(route)) {
      if (route == GpuRoute::native && std::string_view(place.name) != "cuda") continue;
      // The general route uses no sub-groups, and an unforced planner takes one of the other
      // routes.
      if ((route == GpuRoute::general || route == GpuRoute::any) && !is_main(place.platform))
        continue;
      targets.push_back(on_gpu(place, {route, name}));
    }
  }
  return targets;
}

std::vector<Target> every_gpu() {
  std::vector<Target> targets;
  for (const GpuPlace& place : gpu_places()) targets.push_back(on_gpu(place, gpu_routes[0]));
  return targets;
}

std::vector<Target> every_route() {
  std::vector<Target> targets = every_cpu_route();
  std::ranges::copy(every_gpu_route(), std::back_inserter(targets));
  return targets;
}

std::vector<Target> every_isa() {
  std::vector<Target> targets = every_route();
  std::erase_if(targets, [](const Target& x) { return x.force != cpu::Force::nothing; });
  return targets;
}

std::vector<Target> every_cpu_isa() {
  std::vector<Target> targets = every_isa();
  std::erase_if(targets,
                [](const Target& x) { return x.is_gpu() || x.isa == &cpu::emulated_amx(); });
  return targets;
}

std::vector<Target> every_sparse_isa() {
  std::vector<Target> targets = every_cpu_isa();
  std::erase_if(targets, [](const Target& x) { return x.only_adds_bf16(); });
  return targets;
}

std::vector<Target> every_gpu_sparse_route() { return with_each_handling(every_gpu()); }

std::vector<Target> every_sparse_route() {
  std::vector<Target> places = every_sparse_isa();
  std::ranges::copy(every_gpu(), std::back_inserter(places));
  return with_each_handling(places);
}

std::vector<Target> every_prepared_route() {
  std::vector<Target> targets = every_sparse_route();
  std::erase_if(targets, [](const Target& x) { return x.handling != Handling::prepared; });
  return targets;
}

}  // namespace matloom::test
