// The only user of CUB. Its kernels get names of our own, so that a program that links this
// library's archive and uses another version of CUB does not mix the two.
#define CUB_WRAPPED_NAMESPACE matloom_private
#define THRUST_WRAPPED_NAMESPACE matloom_private
#define NVTX_DISABLE

#include <cub/device/device_radix_sort.cuh>

#include "gpu/sparse/sorting.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
namespace {

namespace cub = matloom_private::cub;

template <class Word>
struct Sort {
  cub::DoubleBuffer<Word> keys;
  cub::DoubleBuffer<Word> values;
  Index count;
  int bits;

  /// Given no scratch memory, it only reports how much it needs.
  cudaError_t operator()(void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, static_cast<Word>(count),
                                           0, bits, stream);
  }
};

}  // namespace

template <class Word>
Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count, int bits,
                       const Stream& stream) {
  if (count <= 1 || bits == 0) return pairs;
  Sort<Word> sort{{pairs.keys, spare.keys}, {pairs.values, spare.values}, count, bits};
  std::size_t bytes = sort_pairs_bytes<Word>(count, bits);
  const Buffer scratch = stream.allocate(bytes);
  check(sort(scratch.get(), bytes, as_stream(stream.handle)), "sort");
  return sort.keys.Current() == pairs.keys ? pairs : spare;
}

template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits) {
  std::size_t bytes = 0;
  if (count > 1 && bits > 0) check(Sort<Word>{{}, {}, count, bits}(nullptr, bytes, {}), "sort");
  return bytes;
}

template Pairs<std::uint32_t> sort_pairs(Pairs<std::uint32_t>, Pairs<std::uint32_t>, Index, int,
                                         const Stream&);
template Pairs<std::uint64_t> sort_pairs(Pairs<std::uint64_t>, Pairs<std::uint64_t>, Index, int,
                                         const Stream&);
template std::size_t sort_pairs_bytes<std::uint32_t>(Index, int);
template std::size_t sort_pairs_bytes<std::uint64_t>(Index, int);

}  // namespace matloom::gpu::cuda
