#include "cpu/scratch.hpp"

#include <sys/mman.h>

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

}  // namespace matloom::cpu
