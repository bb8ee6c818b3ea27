#include "cpu/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <utility>

#include "core/fail.hpp"

namespace matloom::cpu {
namespace {

/// A packed block on one huge page needs one TLB entry, and spreads evenly over the L2 cache's
/// sets.
constexpr Index huge_page = Index{2} << 20;
constexpr Index worth_a_huge_page = Index{256} << 10;

Index alignment_for(Index bytes) { return bytes >= worth_a_huge_page ? huge_page : 64; }

}  // namespace

Index allocation_size(Index bytes) { return round_up(bytes, alignment_for(bytes)); }

Memory allocate_memory(Index bytes) {
  if (bytes == 0) return {};
  void* memory = nullptr;
  if (bytes < Index{1} << 60)
    memory = std::aligned_alloc(alignment_for(bytes), allocation_size(bytes));
  if (memory == nullptr)
    fail(Error::Kind::memory, "cannot allocate ", bytes, " bytes of workspace");
  if (bytes >= worth_a_huge_page) madvise(memory, allocation_size(bytes), MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(memory));
}

// A `thread_local` with a destructor would be dead in an `atexit` handler or a later destructor.
std::byte* thread_scratch(Use use, Index bytes) {
  using Areas = std::array<Scratch, 2>;
  static thread_local Areas* areas = nullptr;
  if (areas == nullptr) {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      if (pthread_key_create(&made, [](void*) { delete std::exchange(areas, nullptr); }) != 0) {
        fail(Error::Kind::memory, "cannot create a thread-specific key for the workspace");
      }
      return made;
    }();
    areas = new Areas;
    pthread_setspecific(key, areas);
  }
  return (*areas)[static_cast<int>(use)].reserve(bytes);
}

}  // namespace matloom::cpu
