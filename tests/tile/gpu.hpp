// What gpu.cu offers to its tests, which are kept apart so that nvcc need not read GoogleTest.
#pragma once

#include "check.hpp"

namespace matloom::test::gpu {

/// Where the kernels find their operands. For shared memory they are also the second warp of a
/// two-dimensional block, where `threadIdx.x` is not the lane.
enum class Memory : std::uint8_t { global, shared };
inline Memory memory = Memory::global;

bool present();
/// Whether the code that this GPU runs was compiled for sm_80 or later.
bool has_mma();

Checks products();
Checks compound_products();
Checks conversions();
Checks elementwise();
Checks foreign_rows();
Checks host_rows();

struct Hardware {
  bool nvidia, amx, xmx;
};
/// What `on_hardware` says in device code.
Hardware hardware();
/// How often a warp calls the function of `apply`, on an emulated tile and on an NVIDIA one.
int visits_of_3_by_8();
int visits_of_16_by_16();

/// The number of floats, of all there are, that `round_to_tf32` and `cvt.rna` round alike.
std::uint64_t tf32_agreements();

/// Fills an AMX tile with `value`, and adds up its elements in a lambda that only a host can run.
float sum_on_host(float value);

}  // namespace matloom::test::gpu
