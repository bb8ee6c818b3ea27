// A row is skewed if it starts inside a chunk of memory. Such rows still move as aligned chunks
// between global and shared memory, and are shifted as they are read from the latter.
#pragma once

#include "gpu/device/intrinsics.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

MATLOOM_INLINE int skew_of(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % chunk_bytes);
}

using ChunkWords = Pack<unsigned, chunk_bytes / 4>;

/// The 16 bytes that start `skew` bytes, a multiple of `Unit`, into the aligned chunk at `chunk`.
template <int Unit>
MATLOOM_INLINE ChunkWords read_skewed(const char* chunk, int skew) {
  const auto* const words = reinterpret_cast<const unsigned*>(chunk + (skew & -4));
  ChunkWords shifted;
#pragma unroll
  for (int i = 0; i < chunk_bytes / 4; ++i) {
    shifted.at[i] = Unit == 4 ? words[i] : bits_from(words[i], words[i + 1], skew % 4 * 8);
  }
  return shifted;
}

/// The row that team `team` of neighbouring threads should take, if the rows are `pitch` bytes
/// apart in global memory. Four teams read different banks in `read_skewed` if their skews differ
/// by whole words, and with an odd number of halves in the pitch that holds for every other row.
MATLOOM_INLINE int spread_row(unsigned team, Index pitch) {
  return static_cast<int>((pitch & 2) != 0 ? (team & ~7U) | (team & 3) << 1 | (team & 4) >> 2
                                           : team);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
