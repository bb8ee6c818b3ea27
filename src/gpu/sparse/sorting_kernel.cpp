// A radix sort for platforms whose toolchain brings no library for it. Each
// thread works through a run of neighbours by itself, which keeps the sort stable.
#include <utility>

#include "gpu/device/each.hpp"
#include "gpu/sparse/scan.hpp"
#include "gpu/sparse/sorting.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int run_length = 64;
constexpr int digit_bits = 4;
constexpr int digit_values = 1 << digit_bits;

Index runs_in(Index count) { return ceil_div(count, run_length); }

/// One pass of the sort. `places` has a word for each value of the digit and each run. It first
/// counts that run's keys with that digit, and after a running sum says where the next one goes.
template <class Word>
struct Pass {
  Pairs<Word> from;
  Pairs<Word> to;  ///< null while it counts
  Index count;
  Index runs;
  int shift;
  Word mask;
  Word* places;

  MATLOOM_DEVICE void operator()(Index run) const {
    const Index end = min((run + 1) * run_length, count);
    for (Index i = run * run_length; i < end; ++i) {
      const Word key = from.keys[i];
      const Word place = places[static_cast<Index>(key >> shift & mask) * runs + run]++;
      if (to.keys == nullptr) continue;
      to.keys[place] = key;
      to.values[place] = from.values[i];
    }
  }
};

}  // namespace

template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits) {
  const Index places = digit_values * runs_in(count);
  return count > 1 && bits > 0 ? (places + scan_scratch(places)) * sizeof(Word) : 0;
}

template <class Word>
Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count, int bits,
                       const Stream& stream) {
  if (count <= 1 || bits == 0) return pairs;
  const Index runs = runs_in(count);
  const Buffer memory = stream.allocate(digit_values * runs * sizeof(Word));
  auto* const places = reinterpret_cast<Word*>(memory.get());
  for (int shift = 0; shift < bits; shift += digit_bits, std::swap(pairs, spare)) {
    const Word mask = (Word{1} << std::min(digit_bits, bits - shift)) - 1;
    stream.platform.fill(places, 0, digit_values * runs * sizeof(Word), stream.handle);
    for_each(runs, stream, Pass<Word>{pairs, {}, count, runs, shift, mask, places});
    scan(digit_values * runs, ReadTerm<Word>{places}, places, stream);
    for_each(runs, stream, Pass<Word>{pairs, spare, count, runs, shift, mask, places});
  }
  return pairs;
}

template Pairs<std::uint32_t> sort_pairs(Pairs<std::uint32_t>, Pairs<std::uint32_t>, Index, int,
                                         const Stream&);
template Pairs<std::uint64_t> sort_pairs(Pairs<std::uint64_t>, Pairs<std::uint64_t>, Index, int,
                                         const Stream&);
template std::size_t sort_pairs_bytes<std::uint32_t>(Index, int);
template std::size_t sort_pairs_bytes<std::uint64_t>(Index, int);

}  // namespace matloom::gpu::MATLOOM_TARGET
