// The fallback for any CPU: whatever 16-byte vectors the compiler's baseline has.
#include "cpu/isa/simd_generic.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Portable : Generic<Portable> {};

constexpr SparseKernels sparse = sparse_kernels<Portable>();

}  // namespace

constinit const VectorKernels portable_kernels = vector_kernels<Portable>(sparse);
constinit const Isa portable_isa{"portable", &portable_kernels};

}  // namespace matloom::cpu
