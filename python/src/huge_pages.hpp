// The page faults of a large new result can take longer than its product. NumPy avoids most of them
// by asking for huge pages, but PyTorch and dpctl do not.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "work.hpp"

namespace matloom::python {

/// For a new, contiguous result in the CPU's memory. It is only advice, and may have no effect.
inline void ask_for_huge_pages(const void* result, double bytes) {
  auto* const first = static_cast<std::byte*>(const_cast<void*>(result));
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(first) % sysconf(_SC_PAGESIZE);
  madvise(first + skipped, static_cast<std::size_t>(bytes) - skipped, MADV_HUGEPAGE);
}

/// For a new tensor on any device. From this size on glibc always maps new pages. A smaller tensor
/// mostly gets pages that have been touched before.
inline void prepare_tensors_pages(const Output& result) {
  constexpr double least_bytes = 32 << 20;
  const double bytes = elements_of(result.shape) * size_of(result.dtype);
  if (result.device == Device::cpu() && bytes >= least_bytes)
    ask_for_huge_pages(result.data, bytes);
}

}  // namespace matloom::python
