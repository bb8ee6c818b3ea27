#include "selftest/pages.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>
#include <vector>

namespace matloom::test {
namespace {

constexpr std::size_t fence = 64 << 10;  // a whole number of pages on every architecture
constexpr std::size_t reused_bytes = 8 << 20;

}  // namespace

Pages::Pages(std::size_t bytes) {
  const std::size_t size = (bytes / fence + 1) * fence;
  void* mapping = mmap(nullptr, size + 2 * fence, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  bytes_ = {static_cast<std::byte*>(mapping) + fence, size};
  if (mprotect(bytes_.data(), size, PROT_READ | PROT_WRITE) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect");
  }
}

Pages::~Pages() { munmap(bytes_.data() - fence, bytes_.size() + 2 * fence); }

std::shared_ptr<Pages> Pages::borrow(std::size_t bytes) {
  if (bytes > reused_bytes) return std::make_shared<Pages>(bytes);
  thread_local std::vector<std::shared_ptr<Pages>> pool;
  for (const auto& pages : pool) {
    if (pages.use_count() == 1) return pages;
  }
  return pool.emplace_back(std::make_shared<Pages>(reused_bytes));
}

}  // namespace matloom::test
