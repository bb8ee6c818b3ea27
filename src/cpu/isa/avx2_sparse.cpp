// The sparse kernels for AVX2, apart from the dense ones so that the two compile side by side.
#include "cpu/isa/simd_avx2.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"

namespace matloom::cpu {

constinit const SparseKernels avx2_sparse = sparse_kernels<Avx2<>>();

}  // namespace matloom::cpu
