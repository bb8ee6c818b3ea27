// The back end for every kind of GPU.
#pragma once

#include <memory>

#include "gpu/platform.hpp"

namespace matloom::gpu {

/// Refuses a type that the GPU lacks.
void check_type(const char* name, DType type, bool has_f64, Device device);
void check_types(const Problem& problem, bool has_f64);

/// `platform` must outlive it, and is not called until the back end is used.
std::unique_ptr<Backend> make_backend(const Platform& platform, const Force& force = {});

}  // namespace matloom::gpu
