// What the emulated platform adds to each copy of the kernels: a sort, a running sum, and the
// function through which the host finds the kernels.
#include <algorithm>
#include <utility>
#include <vector>

#include "gpu/device/entries.hpp"
#include "gpu/sparse/sorting.hpp"

namespace matloom::gpu {

template <>
const Kernels& emulated::kernels_for<MATLOOM_LANES>() {
  return MATLOOM_TARGET::kernels();
}

namespace MATLOOM_TARGET {

template <class Word>
Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count, int first_bit,
                       int end_bit, const Stream& /*stream*/) {
  if (first_bit >= end_bit) return pairs;
  const Word mask = ~Word{0} >> (8 * sizeof(Word) - end_bit) >> first_bit << first_bit;
  std::vector<std::pair<std::uint64_t, Index>> order(count);
  for (Index i = 0; i < count; ++i) order[i] = {pairs.keys[i] & mask, i};
  std::sort(order.begin(), order.end());
  for (Index i = 0; i < count; ++i) {
    spare.keys[i] = pairs.keys[order[i].second];
    spare.values[i] = pairs.values[order[i].second];
  }
  return spare;
}

template <class Word>
std::size_t sort_pairs_bytes(Index /*count*/, int /*bits*/) {
  return 0;
}

template Pairs<std::uint32_t> sort_pairs(Pairs<std::uint32_t>, Pairs<std::uint32_t>, Index, int,
                                         int, const Stream&);
template Pairs<std::uint64_t> sort_pairs(Pairs<std::uint64_t>, Pairs<std::uint64_t>, Index, int,
                                         int, const Stream&);
template std::size_t sort_pairs_bytes<std::uint32_t>(Index, int);
template std::size_t sort_pairs_bytes<std::uint64_t>(Index, int);

void exclusive_sum(const std::uint32_t* terms, std::uint32_t* sums, int count,
                   const Stream& /*stream*/) {
  std::uint32_t sum = 0;
  for (int i = 0; i < count; ++i) sums[i] = std::exchange(sum, sum + terms[i]);
}

}  // namespace MATLOOM_TARGET
}  // namespace matloom::gpu
