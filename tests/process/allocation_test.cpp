// Small products allocate nothing once they have run, and a failed allocation does
// no harm. To count and to fail, this program replaces `operator new` and is linked with
// `aligned_alloc` wrapped.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "matloom/matloom.hpp"
#include "selftest/compare.hpp"
#include "selftest/sparse_array.hpp"

namespace {

thread_local std::size_t allocations = 0;
thread_local std::size_t failing_allocation = 0;  // counted from 1

bool count_and_fail() { return ++allocations == failing_allocation; }

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

extern "C" void* __real_aligned_alloc(std::size_t alignment, std::size_t bytes);
extern "C" void* __wrap_aligned_alloc(std::size_t alignment, std::size_t bytes) {
  return count_and_fail() ? nullptr : __real_aligned_alloc(alignment, bytes);
}

void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return count_and_fail() ? nullptr : std::malloc(bytes);
}
void* operator new(std::size_t bytes) { return or_throw(operator new(bytes, std::nothrow)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  return or_throw(std::aligned_alloc(step, (bytes / step + 1) * step));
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

/// Whether `action` threw for a lack of memory when its `nth` allocation failed. Nothing if it made
/// fewer.
template <class Action>
std::optional<bool> throws_at_allocation(std::size_t nth, Action action) {
  failing_allocation = allocations + nth;
  bool threw = true;
  try {
    action();
    threw = false;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::memory) << error.what();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `threw` is set
  }
  return allocations < std::exchange(failing_allocation, 0) ? std::nullopt : std::optional(threw);
}

/// Fails each of the product's allocations in turn, on a new thread, which has no scratch yet.
/// Returns how many of the failures were thrown.
int survived_failures(const Call& x) {
  const Judge judge(x);
  const std::vector<std::byte> before = x.c.bits();
  int failures = 0;
  for (std::size_t nth = 1;; ++nth) {
    judge.restore();
    std::optional<bool> threw;
    std::jthread([&] {
      threw = throws_at_allocation(nth, [&] {
        if (x.sparse_a) return matmul(*x.sparse_a, x.b, x.c, x.options);
        if (x.sparse_b) return matmul(x.a, *x.sparse_b, x.c, x.options);
        matmul(x.a, x.b, x.c, x.options);
      });
    }).join();
    if (threw.value_or(false)) {
      ++failures;
      EXPECT_TRUE(x.c.bits() == before) << "allocation " << nth << " failed after C was written\n"
                                        << describe(x);
    } else {
      EXPECT_EQ(judge.find_fault(), "") << "after allocation " << nth << " failed\n" << describe(x);
    }
    if (!threw) return failures;
  }
}

TEST(Allocation, ADenseProductFailsBeforeItWrites) {
  Maker maker;
  set_num_threads(3);
  int failures = 0;
  for (const Types types : {Types(DType::f32), Types(DType::bf16), Types(DType::c128),
                            Types(DType::i8, DType::u8, DType::i32)}) {
    for (const Sizes sizes :
         {Sizes{130, 90, 70}, {3, 2, 40'000}, {5, 6, 7}, {300, 1, 200}, {9, 8, 0}}) {
      failures += survived_failures(maker.call(types, sizes, Strides::any, Fill::small, {3}));
    }
    const Array x = maker.array(types.c, {80, 80}, {});
    failures += survived_failures({x, x, x});
    failures += survived_failures({x, x.view({80, 80}, {1, 80}), Array(types.c, {80, 80})});
  }
  EXPECT_GT(failures, 28);
}

TEST(Allocation, AFailedSubmissionQueuesNothing) {
  Maker maker;
  const Call x = maker.call(DType::f32, {5, 6, 7}, Strides::any, Fill::small, {3});
  const Judge judge(x);
  const std::vector<std::byte> before = x.c.bits();
  int failures = 0;
  for (std::size_t nth = 1;; ++nth) {
    judge.restore();
    std::optional<Queue> queue;
    const std::optional<bool> threw = throws_at_allocation(nth, [&] {
      queue.emplace(Device::cpu());
      queue->matmul(x.a, x.b, x.c, x.options, {Event()});
    });
    if (!queue) queue.emplace(Device::cpu());
    if (threw.value_or(false)) {
      ++failures;
      queue->wait();
      ASSERT_TRUE(x.c.bits() == before) << "allocation " << nth << " failed, and C was written";
      queue->matmul(x.a, x.b, x.c, x.options);
    }
    queue->wait();
    ASSERT_EQ(judge.find_fault(), "") << "after allocation " << nth << " failed";
    if (!threw) break;
  }
  EXPECT_GT(failures, 2);
}

SparseArray with_a_long_row(Maker& maker, Storage storage) {
  std::vector<Index> lengths(300, 9);
  lengths[7] = 20000;
  return stored_as(maker, storage, DType::f32, 300, 50,
                   entries_in_rows(maker, DType::f32, lengths, 50));
}

TEST(Allocation, ABorrowedSparseProductFailsBeforeItWrites) {
  Maker maker;
  set_num_threads(3);
  for (const Storage storage : every_storage) {
    const SparseArray source = with_a_long_row(maker, storage);
    for (const DensePart& dense : {DensePart{DType::f32, DType::f32, -1},
                                   {DType::f16, DType::c64, 5, Strides::any, Fill::small, {2}}}) {
      for (const Side side : {Side::left, Side::right}) {
        Call x = sparse_call(maker, source, side, dense);
        x.options.alpha = 2;
        EXPECT_GT(survived_failures(x), 0);
      }
    }
  }
}

/// Multiplies `matrix` in the place of the call's own A.
void multiply(const SparseMatrix& matrix, const Call& x) {
  matmul(x.sparse_a->conjugate ? conjugated(matrix) : matrix, x.b, x.c, x.options);
}

TEST(Allocation, ASparseMatrixOutlivesEveryFailure) {
  Maker maker;
  for (const Storage storage : every_storage) {
    const SparseArray source = with_a_long_row(maker, storage);
    for (const DensePart& dense : {DensePart{DType::f32, DType::f32, -1},
                                   {DType::f32, DType::f32, 20},
                                   {DType::f64, DType::f64, 3, Strides::any}}) {
      Call x = sparse_call(maker, source, Side::left, dense);
      x.options.alpha = 2;
      const Judge judge(x);
      const std::vector<std::byte> before = x.c.bits();
      int failures = 0;
      for (std::size_t nth = 1;; ++nth) {
        judge.restore();
        std::optional<SparseMatrix> matrix;
        const std::optional<bool> threw = throws_at_allocation(nth, [&] {
          matrix.emplace(source.operand);
          multiply(*matrix, x);
        });
        if (threw.value_or(false)) {
          ++failures;
          ASSERT_TRUE(x.c.bits() == before)
              << "allocation " << nth << " failed after C was written";
          multiply(matrix ? *matrix : SparseMatrix(source.operand), x);
        }
        ASSERT_EQ(judge.find_fault(), "") << "after allocation " << nth << " failed\n"
                                          << describe(x);
        if (!threw) break;
      }
      EXPECT_GT(failures, 1);
    }
  }
}

}  // namespace
}  // namespace matloom::test
