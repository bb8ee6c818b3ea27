// Sorts and running sums in the memory of the current device. Each takes its own scratch memory in
// the stream's order, does not wait, and can be captured in a graph.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/problem.hpp"

namespace matloom::cuda {

/// `Word` is `std::uint32_t` or `std::uint64_t`.
template <class Word>
struct Pairs {
  Word* keys;
  Word* values;
};

/// A stable sort by the bits of the keys from `first_bit` up to `end_bit`. It works in both
/// `pairs` and `spare`, and returns the one that holds the result; the other is spoilt.
template <class Word>
[[nodiscard]] Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count,
                                     int first_bit, int end_bit, Device device, void* stream);

/// The scratch memory of `sort_pairs`.
template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits);

/// `sums[i]` becomes the sum of the terms before `terms[i]`. The arrays may be the same.
void exclusive_sum(const std::uint32_t* terms, std::uint32_t* sums, int count, Device device,
                   void* stream);

}  // namespace matloom::cuda
