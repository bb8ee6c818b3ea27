// The registry of devices: the only place that knows which kinds of them this build has.
#pragma once

#include <string>
#include <vector>

#include "core/backend.hpp"
#include "gpu/plugin.hpp"
#include "runtime/plan_cache.hpp"
#include "vendor/library.hpp"

namespace matloom {

/// Each refuses a kind of GPU that this build lacks, or whose plug-in does not load. Only the first
/// may start a runtime, and only SYCL's.
const Backend& backend_for(Device device);
const gpu::Platform& platform_of(Device device);
const gpu::Plugin& plugin_of(Device::Kind kind);

/// The first request for a vendor's back end loads its library, or fails if there is none.
const Backend& backend_for(Device device, Options::Backend choice);

std::unique_ptr<vendor::Library> load_onemkl();

/// The recent plans of `backend`, if it is the registry's own for a GPU. Otherwise null.
PlanCache* plans_of(const Backend& backend, Device device);

/// For a kind of GPU. There are none without a driver, a runtime or the kind's kernels.
int device_count(Device::Kind kind);
std::vector<int> architectures(Device::Kind kind);

/// A line or more for the CPU and for each kind of GPU.
std::string describe_devices();

// For callers that have no other way to a GPU.

/// Copies bytes between the host and `device`, in either direction, after all work on `stream`,
/// and waits for them.
void transfer(void* to, const void* from, std::size_t bytes, Device device, void* stream = nullptr);
/// Waits for all work on `stream`.
void synchronize(Device device, void* stream);
/// Whether work on `stream` goes into a graph instead of being run.
bool is_capturing(Device device, void* stream);

}  // namespace matloom
