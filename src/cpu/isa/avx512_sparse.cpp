// The sparse kernels for AVX-512, apart from the dense ones so that the two compile side by side.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"

namespace matloom::cpu {

constinit const SparseKernels avx512_sparse = sparse_kernels<Avx512<>>();

}  // namespace matloom::cpu
