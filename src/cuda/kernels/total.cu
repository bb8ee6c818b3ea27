// Adds the parts of K in a fixed order, and stores C.
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.hpp"
#include "cuda/kernels/store.cuh"
#include "cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// Neighbouring threads have neighbouring elements. Each of an element's lanes adds every
/// `lanes`-th part, and the first lane adds their sums.
template <class T>
__global__ void __launch_bounds__(total_threads)
    add_parts(const TotalArguments args, const Operands operands, const Index first_block) {
  __shared__ T lane_sums[total_threads];
  const Product& p = args.product;
  const int width = total_threads / args.lanes;
  const int lane = static_cast<int>(threadIdx.x) / width;
  const Index element = (first_block + blockIdx.x) * width + threadIdx.x % width;
  Index number = element;
  const Index j = take_digit(number, p.n);
  const Index i = take_digit(number, p.m);
  const bool wanted = element < args.parts.stride && p.c.side * (j - i) >= 0;
  const Index item = locate(p.batch, 0, number).c;
  wait_for_earlier_kernel();
  const Store<T> store(p, operands);

  T sum{};
  if (wanted && store.reads_inputs()) {
    const T* const parts = static_cast<const T*>(operands.a) + element;
#pragma unroll 4
    for (int part = lane; part < args.parts.count; part += args.lanes) {
      sum = sum + parts[part * args.parts.stride];
    }
  }
  lane_sums[threadIdx.x] = sum;
  __syncthreads();
  if (lane != 0 || !wanted) return;
  for (int other = 1; other < args.lanes; ++other)
    sum = sum + lane_sums[threadIdx.x + other * width];
  store.put(item, i, j, sum);
}

}  // namespace

Kernel kernel_for(const TotalArguments& args) {
  return {with_sum(args.sum,
                   [](auto x) { return reinterpret_cast<const void*>(add_parts<decltype(x)>); }),
          ceil_div(args.parts.stride, total_threads / args.lanes), total_threads};
}

}  // namespace matloom::cuda
