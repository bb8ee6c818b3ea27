// Small products allocate nothing once they have run. To count, this program replaces
// `operator new` and is linked with `aligned_alloc` wrapped.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "matloom/matloom.hpp"
#include "support/maker.hpp"

namespace {

thread_local std::size_t allocations = 0;

void* counted(void* memory) {
  ++allocations;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
extern "C" void* __real_aligned_alloc(std::size_t alignment, std::size_t bytes);
extern "C" void* __wrap_aligned_alloc(std::size_t alignment, std::size_t bytes) {
  ++allocations;
  return __real_aligned_alloc(alignment, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

void* operator new(std::size_t bytes) { return counted(std::malloc(bytes)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  return counted(std::aligned_alloc(step, (bytes / step + 1) * step));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace matloom::test {
namespace {

template <class Action>
std::size_t allocations_when_warm(Action action) {
  action();
  const std::size_t before = allocations;
  action();
  return allocations - before;
}

TEST(Allocation, NoneInAWarmSmallProduct) {
  ASSERT_GT(allocations_when_warm([] { return describe_machine(); }), 0U) << "nothing is counted";
  Maker maker;
  for (int i = 0; i < 300; ++i) {
    const Sizes sizes{maker.between(1, 33), maker.between(1, 33), maker.between(0, 33)};
    const DType type = maker.pick({DType::f32, DType::f64, DType::c64, DType::bf16, DType::i8});
    const Call x = maker.call(type, sizes, Strides::any, Fill::small, {maker.between(1, 3)});
    const Plan p = plan(x.a, x.b, x.c, x.options);
    ASSERT_EQ(allocations_when_warm([&] { matmul(x.a, x.b, x.c, x.options); }), 0U) << p.describe();
    ASSERT_EQ(allocations_when_warm([&] { p.run(x.a, x.b, x.c); }), 0U) << p.describe();
  }
}

}  // namespace
}  // namespace matloom::test
