// Adds the parts of K in a fixed order, and stores C.
#include "gpu/device/common.hpp"
#include "gpu/device/store.hpp"
#include "gpu/kernels.hpp"
#include "platforms/cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// Neighbouring threads have neighbouring elements. Each of an element's lanes adds every
/// `lanes`-th part, and the first lane adds their sums.
template <class Part, class T, int Rows>
__global__ void __launch_bounds__(total_threads)
    add_parts(const TotalArguments args, const Operands operands, const Index first_block) {
  __shared__ T lane_sums[total_threads];
  const Product& p = args.product;
  const int width = total_threads / args.lanes;
  const int lane = static_cast<int>(threadIdx.x) / width;
  Index item = (first_block + blockIdx.x) * width + threadIdx.x % width;
  const Index j = take_digit(item, p.n);
  const Index top = take_digit(item, (p.m + Rows - 1) / Rows) * Rows;
  const Index element = (item * p.m + top) * p.n + j;
  const Index matrix = locate(p.batch, 0, item).c;
  const auto is_wanted = [&](int i) {
    return element < args.parts.stride && top + i < p.m && p.c.side * (j - top - i) >= 0;
  };
  const Store<T> store(p, operands);
  wait_for_earlier_kernel();

  T sums[Rows] = {};
  const Part* const parts = static_cast<const Part*>(operands.a) + element;
#pragma unroll 4
  for (int part = lane; part < args.parts.count && store.reads_inputs(); part += args.lanes) {
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      sums[i] = sums[i] + (is_wanted(i) ? parts[part * args.parts.stride + i * p.n] : Part{});
    }
  }
  if constexpr (Rows == 1) {
    lane_sums[threadIdx.x] = sums[0];
    __syncthreads();
    if (lane != 0) return;
    for (int other = 1; other < args.lanes; ++other) {
      sums[0] = sums[0] + lane_sums[threadIdx.x + other * width];
    }
  }
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
    if (is_wanted(i)) store.put(matrix, top + i, j, sums[i]);
  }
}

}  // namespace

Kernel kernel_for(const TotalArguments& args) {
  const auto entry = [&]<class Part, class T>(Part, T) {
    return reinterpret_cast<const void*>(args.rows == 1 ? add_parts<Part, T, 1>
                                                        : add_parts<Part, T, max_total_rows>);
  };
  const Product& p = args.product;
  const Index columns = p.batch.count() * ceil_div(p.m, args.rows) * p.n;
  return {args.part == args.sum ? with_sum(args.sum, [&](auto sum) { return entry(sum, sum); })
                                : entry(std::int32_t{}, double{}),
          ceil_div(columns, total_threads / args.lanes), total_threads};
}

}  // namespace matloom::cuda
