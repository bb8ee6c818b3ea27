// Sorts and running sums in a device's memory, from a maker's library or from sorting_kernel.cpp.
// Each function takes its own scratch memory in the stream's order, does not wait, and can be
// captured in a graph.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/stream.hpp"
#include "target/language.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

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
                                     int first_bit, int end_bit, const Stream& stream);

/// The scratch memory of `sort_pairs`.
template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits);

/// `sums[i]` becomes the sum of the terms before `terms[i]`. The arrays may be the same.
void exclusive_sum(const std::uint32_t* terms, std::uint32_t* sums, int count,
                   const Stream& stream);

}  // namespace matloom::gpu::MATLOOM_TARGET
