// The tables of every instruction set. Each is defined in a file of its own, with its own flags.
#pragma once

#include "cpu/isa.hpp"

namespace matloom::cpu {

extern const VectorKernels portable_kernels;
extern const Isa portable_isa;

#if defined(__x86_64__)
extern const VectorKernels avx2_kernels;
extern const VectorKernels avx512_kernels;
extern const SparseKernels avx2_sparse;
extern const SparseKernels avx512_sparse;
extern const Format avx512_vnni_pairs;
extern const Format avx512_vnni_bytes[2][2];
extern const WeightKernels avx512_vnni_rounded[2];
extern const Isa avx2_isa;
extern const Isa avx2_vnni_isa;
extern const Isa avx512_isa;
extern const Isa avx512_vnni_isa;
extern const Isa avx512_bf16_isa;
extern const Isa amx_isa;
#elif defined(__aarch64__)
extern const Isa neon_isa;
#endif

}  // namespace matloom::cpu
