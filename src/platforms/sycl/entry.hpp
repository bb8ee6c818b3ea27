// What the host finds in each copy of the kernels.
#pragma once

#include <sycl/sycl.hpp>

#include "gpu/kernels.hpp"

namespace matloom::gpu::oneapi {

struct Launch {
  sycl::nd_range<1> range;
  std::size_t shared_bytes;
  const void* arguments;  ///< in the device's memory
  Operands operands;
  Index first_block;
};

/// What `entry_of` points to.
struct Entry {
  std::size_t argument_bytes;
  void (*start)(sycl::handler& handler, const Launch& launch);
};

/// The runtime promises no alignment for a block's shared memory, so a launch asks for this much
/// more.
inline constexpr int shared_alignment = 128;

/// What the mma route runs on. A CPU has the model, and at 16 lanes perhaps AMX for bf16 and bytes.
enum class EngineKind : std::uint8_t { none, xmx, amx, model };

struct EngineCopy {
  Kernel (*find)(const MmaArguments& args);
  bool (*works)(DType format, const Stream& stream);  ///< see probe.hpp
};

// Each copy defines its own.
template <int Lanes>
const Kernels& kernels_for();
template <int Lanes, EngineKind Engine>
EngineCopy engine_copy();

}  // namespace matloom::gpu::oneapi
