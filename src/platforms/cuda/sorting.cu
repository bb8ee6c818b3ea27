// The only user of CUB. Its kernels get names of our own, so that a program that links this
// library's archive and uses another version of CUB does not mix the two.
#define CUB_WRAPPED_NAMESPACE matloom_private
#define THRUST_WRAPPED_NAMESPACE matloom_private
#define NVTX_DISABLE

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "gpu/sparse/sorting.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
namespace {

namespace cub = matloom_private::cub;

/// CUB's algorithms only report the size of their scratch memory when they are given none.
template <class Algorithm>
void run_with_scratch(const char* action, const Stream& stream, Algorithm algorithm) {
  const auto on = as_stream(stream.handle);
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes, on), action);
  const Buffer scratch = stream.allocate(bytes);
  check(algorithm(scratch.get(), bytes, on), action);
}

template <class Word>
struct Sort {
  cub::DoubleBuffer<Word> keys;
  cub::DoubleBuffer<Word> values;
  Index count;
  int first_bit;
  int end_bit;

  cudaError_t operator()(void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, static_cast<Word>(count),
                                           first_bit, end_bit, stream);
  }
};

}  // namespace

template <class Word>
Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count, int first_bit,
                       int end_bit, const Stream& stream) {
  if (count <= 1 || first_bit >= end_bit) return pairs;
  Sort<Word> sort{
      {pairs.keys, spare.keys}, {pairs.values, spare.values}, count, first_bit, end_bit};
  run_with_scratch<Sort<Word>&>("sort", stream, sort);
  return sort.keys.Current() == pairs.keys ? pairs : spare;
}

template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits) {
  std::size_t bytes = 0;
  if (count > 1 && bits > 0) check(Sort<Word>{{}, {}, count, 0, bits}(nullptr, bytes, {}), "sort");
  return bytes;
}

template Pairs<std::uint32_t> sort_pairs(Pairs<std::uint32_t>, Pairs<std::uint32_t>, Index, int,
                                         int, const Stream&);
template Pairs<std::uint64_t> sort_pairs(Pairs<std::uint64_t>, Pairs<std::uint64_t>, Index, int,
                                         int, const Stream&);
template std::size_t sort_pairs_bytes<std::uint32_t>(Index, int);
template std::size_t sort_pairs_bytes<std::uint64_t>(Index, int);

void exclusive_sum(const std::uint32_t* terms, std::uint32_t* sums, int count,
                   const Stream& stream) {
  if (count == 0) return;
  run_with_scratch("sum", stream, [&](void* scratch, std::size_t& bytes, cudaStream_t on) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, terms, sums, count, on);
  });
}

}  // namespace matloom::gpu::cuda
