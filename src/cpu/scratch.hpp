// Memory that a thread keeps between products, so that a warm call allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <memory>

#include "core/integers.hpp"

namespace matloom::cpu {

struct Free {
  void operator()(std::byte* memory) const { std::free(memory); }
};

using Memory = std::unique_ptr<std::byte, Free>;

/// The memory is aligned to a cache line. Throws `Error` if it cannot be allocated.
Memory allocate_memory(Index bytes);

/// The bytes that `allocate_memory(bytes)` really allocates, after rounding up.
Index allocation_size(Index bytes);

/// Like `allocate_memory`, but rounds only a large array up to huge pages. A sparse matrix has
/// several arrays that are read in order, so the rounding would waste more than it gains.
Memory allocate_array(Index count, Index item_bytes);
Index array_size(Index bytes);

/// The same without any rounding, for a large array that lasts.
Memory allocate_exactly(Index bytes);

class Scratch {
 public:
  /// At least `bytes`; earlier contents may be lost.
  std::byte* reserve(Index bytes) {
    if (bytes > size_) {
      size_ = 0;
      memory_.reset();
      memory_ = allocate_memory(bytes);
      size_ = allocation_size(bytes);
    }
    return memory_.get();
  }
  [[nodiscard]] Index size() const { return size_; }

 private:
  Memory memory_;
  Index size_ = 0;
};

enum class Use : std::uint8_t { tasks, shared };
using ScratchAreas = std::array<Scratch, 2>;

/// The calling thread's own scratch, at least `bytes` long.
std::byte* thread_scratch(Use use, Index bytes);

/// Puts this thread's scratch aside until the end of the scope. A signal handler may start a
/// product in the middle of another, and must not overwrite that one's scratch.
class ScratchAside {
 public:
  ScratchAside();
  ScratchAside(const ScratchAside&) = delete;
  ScratchAside& operator=(const ScratchAside&) = delete;
  ~ScratchAside();

 private:
  ScratchAreas kept_;
};

/// Divides a scratch area into arrays that each start on a cache line, and gives their offsets.
class Layout {
 public:
  Index add(Index bytes) {
    const Index offset = size_;
    size_ += round_up(bytes, 64);
    return offset;
  }
  [[nodiscard]] Index size() const { return size_; }

 private:
  Index size_ = 0;
};

}  // namespace matloom::cpu
