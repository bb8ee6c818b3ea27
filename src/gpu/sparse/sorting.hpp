// Sorts in a device's memory, by a maker's library or by sorting_kernel.cpp. A sort takes its own
// scratch memory in the stream's order, does not wait, and can be captured in a graph.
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

/// A stable sort by the lowest `bits` of the keys. It works in both
/// `pairs` and `spare`, and returns the one that holds the result; the other is spoilt.
template <class Word>
[[nodiscard]] Pairs<Word> sort_pairs(Pairs<Word> pairs, Pairs<Word> spare, Index count, int bits,
                                     const Stream& stream);

/// The scratch memory of `sort_pairs`.
template <class Word>
std::size_t sort_pairs_bytes(Index count, int bits);

}  // namespace matloom::gpu::MATLOOM_TARGET
