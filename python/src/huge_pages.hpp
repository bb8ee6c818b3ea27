// The page faults of a large new result can take longer than its product. NumPy avoids most of them
// by asking for huge pages, but PyTorch and dpctl do not.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "work.hpp"

namespace matloom::python {

inline double bytes_of(const Output& x) { return elements_of(x.shape) * size_of(x.dtype); }

/// For a new, contiguous result in the CPU's memory. It is only advice, and may have no effect.
inline void ask_for_huge_pages(const Output& result) {
  auto* const first = static_cast<std::byte*>(const_cast<void*>(result.data));
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(first) % sysconf(_SC_PAGESIZE);
  madvise(first + skipped, static_cast<std::size_t>(bytes_of(result)) - skipped, MADV_HUGEPAGE);
}

/// For a new tensor on any device. From this size on glibc always maps new pages. A smaller tensor
/// mostly gets pages that have been touched before.
inline void prepare_tensors_pages(const Output& result) {
  constexpr double least_bytes = 32 << 20;
  if (result.device == Device::cpu() && bytes_of(result) >= least_bytes) ask_for_huge_pages(result);
}

}  // namespace matloom::python
