#include "cpu/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <utility>

#include "core/fail.hpp"

namespace matloom::cpu {
namespace {

/// A packed block on one huge page needs one TLB entry, and spreads evenly over the L2 cache's
/// sets.
constexpr Index huge_page = Index{2} << 20;
constexpr Index worth_a_huge_page = Index{256} << 10;

constexpr Index large_array = 4 * huge_page;

Index alignment_for(Index bytes, Index huge_from) { return bytes >= huge_from ? huge_page : 64; }

Memory allocate(Index bytes, Index huge_from) {
  if (bytes == 0) return {};
  const Index alignment = alignment_for(bytes, huge_from);
  void* memory = nullptr;
  if (bytes < Index{1} << 60) memory = std::aligned_alloc(alignment, round_up(bytes, alignment));
  if (memory == nullptr)
    fail(Error::Kind::memory, "cannot allocate ", bytes, " bytes of workspace");
  if (alignment == huge_page) madvise(memory, round_up(bytes, alignment), MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(memory));
}

// A plain pointer, because a `thread_local` with a destructor is destroyed before `atexit` handlers
// and static destructors run, and those may still multiply.
thread_local ScratchAreas* areas = nullptr;

}  // namespace

Index allocation_size(Index bytes) {
  return round_up(bytes, alignment_for(bytes, worth_a_huge_page));
}
Index array_size(Index bytes) { return round_up(bytes, alignment_for(bytes, large_array)); }

Memory allocate_memory(Index bytes) { return allocate(bytes, worth_a_huge_page); }

Memory allocate_array(Index count, Index item_bytes) {
  Index bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) {
    fail(Error::Kind::memory, "cannot allocate ", count, " items of ", item_bytes, " bytes");
  }
  return allocate(bytes, large_array);
}

Memory allocate_exactly(Index bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment_for(bytes, huge_page), std::max<Index>(bytes, 1)) != 0) {
    fail(Error::Kind::memory, "cannot allocate ", bytes, " bytes");
  }
  if (bytes >= huge_page) madvise(memory, round_down(bytes, huge_page), MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(memory));
}

std::byte* thread_scratch(Use use, Index bytes) {
  if (areas == nullptr) {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      if (pthread_key_create(&made, [](void*) { delete std::exchange(areas, nullptr); }) != 0) {
        fail(Error::Kind::memory, "cannot create a thread-specific key for the workspace");
      }
      return made;
    }();
    areas = new ScratchAreas;
    pthread_setspecific(key, areas);
  }
  return (*areas)[static_cast<int>(use)].reserve(bytes);
}

ScratchAside::ScratchAside() {
  if (areas != nullptr) kept_.swap(*areas);
}

ScratchAside::~ScratchAside() {
  if (areas != nullptr) kept_.swap(*areas);
}

}  // namespace matloom::cpu
