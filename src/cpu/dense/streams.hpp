// Moving long, dense stretches of memory a little at a time, between kernel calls, so that the
// transfers overlap the arithmetic.
#pragma once

#include <atomic>
#include <cstring>

#include "core/integers.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// Memory that will be read soon. The hardware prefetcher alone stops at the end of every page.
class Inflow {
 public:
  Inflow() = default;
  Inflow(const std::byte* first, Index bytes) : next_(first), left_(bytes) {}

  /// Prefetches one of `shares` equal shares of what is left.
  void request(int shares) {
    const Index bytes = shares == 1 ? left_ : round_up(left_ / shares, cache_line);
    for (Index at = 0; at < bytes; at += cache_line) __builtin_prefetch(next_ + at, 0, 2);
    next_ += bytes;
    left_ -= bytes;
  }

 private:
  const std::byte* next_ = nullptr;
  Index left_ = 0;
};

/// Results on their way to memory through a small buffer. Whole cache lines go around the caches,
/// which spares reading each one only to overwrite it: a quarter of a small product's traffic.
class Outflow {
 public:
  /// `buffer` is aligned to a cache line, and holds two cache lines more than is ever appended at
  /// once.
  Outflow(const VectorKernels& kernels, std::byte* buffer, std::byte* target)
      : stream_(kernels.stream),
        buffer_(buffer),
        target_(target),
        first_(static_cast<Index>(reinterpret_cast<std::uintptr_t>(target) % cache_line)),
        last_(first_) {}

  /// Returns where to put the next `bytes` bytes. They must be written before this object is used
  /// again.
  std::byte* append(Index bytes) {
    send();
    if (first_ >= cache_line) {
      std::memcpy(buffer_, buffer_ + first_, cache_line);
      last_ -= first_;
      first_ = 0;
    }
    last_ += bytes;
    return buffer_ + last_ - bytes;
  }

  /// Sends the rest, and makes all of it visible to other threads.
  void finish() {
    send();
    copy(last_ - first_);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

 private:
  void send() {
    if (first_ % cache_line != 0) {
      if (last_ < cache_line) return;
      copy(cache_line - first_);
    }
    const Index lines = (last_ - first_) / cache_line;
    stream_(buffer_ + first_, target_, lines);
    first_ += lines * cache_line;
    target_ += lines * cache_line;
  }

  void copy(Index bytes) {
    if (bytes > 0) std::memcpy(target_, buffer_ + first_, bytes);
    first_ += bytes;
    target_ += bytes;
  }

  void (*stream_)(const std::byte*, std::byte*, Index) = nullptr;
  std::byte* buffer_ = nullptr;
  std::byte* target_ = nullptr;
  /// The range of the buffer that is not yet sent. It has the same offset within a cache line as
  /// its target, so that whole cache lines can be copied.
  Index first_ = 0;
  Index last_ = 0;
};

}  // namespace matloom::cpu
