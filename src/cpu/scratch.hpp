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

/// Aligned to a cache line. Throws `Error` if there is none.
Memory allocate_memory(Index bytes);

/// What `allocate_memory(bytes)` takes.
Index allocation_size(Index bytes);

/// For arrays of which there are several, and that are read in order: only a large one is rounded
/// up to huge pages.
Memory allocate_array(Index count, Index item_bytes);
Index array_size(Index bytes);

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

/// While it lives, a product on this thread leaves the scratch of an unfinished one alone.
class ScratchAside {
 public:
  ScratchAside();
  ScratchAside(const ScratchAside&) = delete;
  ScratchAside& operator=(const ScratchAside&) = delete;
  ~ScratchAside();

 private:
  ScratchAreas kept_;
};

/// Hands out consecutive cache-aligned parts of a scratch area, as offsets.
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
