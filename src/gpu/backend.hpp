// The back end for NVIDIA GPUs. This header is free of CUDA's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace matloom::cuda {

/// What the planner must choose where it can, whatever that costs.
struct Force {
  /// A problem that the route cannot compute takes the general one.
  enum class Route : std::uint8_t { any, general, small, skinny, mma, hopper };

  Route route = Route::any;
  int tile = -1;  ///< the place in the route's list of tiles, modulo its length
  int parts = 0;  ///< of K, at most
};

const Backend& backend();

/// Lets tests reach every route. Like `backend()`, it does not touch CUDA until it is used.
std::unique_ptr<Backend> make_backend(Force force);

/// Copies bytes between the host and `device`, in either direction, after all work on the default
/// stream, and waits for them. For the command line and the tests, which have no other GPU library.
void transfer(void* to, const void* from, std::size_t bytes, Device device);

/// Waits for all work on `stream`.
void synchronize(Device device, void* stream);

/// Whether work on `stream` goes into a graph instead of being run.
bool is_capturing(Device device, void* stream);

/// 0 without a GPU, a driver, or CUDA in this build.
int device_count();

/// One for each device that answers, with 8.6 as 86.
std::vector<int> compute_capabilities();

}  // namespace matloom::cuda
