// Sparse inputs, with their answers written out, for faults that other libraries have had.
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using Format = SparseOperand::Format;
using enum DType;

std::vector<Entry> all_ones(Index rows, Index cols) {
  std::vector<Entry> entries;
  entries.reserve(rows * cols);
  const Number one = 1;
  for (Index e = 0; e < rows * cols; ++e) entries.push_back({e / cols, e % cols, one});
  return entries;
}

TEST_P(EverySparseRoute, UnsortedCooWithDuplicates) {
  const SparseArray a(f32, 3, 2, {{1, 0, 1}, {0, 1, 2}, {1, 0, 4}});
  const Array c(f32, {3, 2});
  run(times(a.operand, Array(f32, {2, 2}).with({1, 10, 100, 1000}), c));
  EXPECT_EQ(c.values(), (Values{200, 2000, 5, 50, 0, 0}));
}

TEST_P(EverySparseRoute, LargeRowOverManyShares) {
  constexpr Index k = Index{1025} * 1024;
  const std::vector<Entry> entries = all_ones(1, k);
  for (const Format format : {Format::coo, Format::csr}) {
    const SparseArray a(f32, 1, k, entries, {format});
    const Array c(f32, {1});
    run(times(a.operand, ones(f32, {k}), c));
    EXPECT_TRUE(all_are(c, 1049600));
  }
}

TEST_P(EverySparseRoute, LargeSparseBitsDoNotDrift) {
  std::vector<Entry> entries;
  for (Index e = 0; e < 1'000'000; ++e) {
    if (one_in(4)) entries.push_back({e / 1000, e % 1000, number(f32, Fill::wide)});
  }
  const Array b = array(f32, {1000, 4}, {}, Fill::wide);
  const Array c(f32, {1000, 4});
  for (const Format format : {Format::coo, Format::csr}) {
    const SparseArray a(f32, 1000, 1000, entries, {format});
    for (const SparseOperand& matrix : {a.operand, transposed(a.operand)}) {
      const Call product = target().handled(backend(), times(matrix, b, c));
      run(product);
      const std::vector<std::byte> first = c.bits();
      for (int i = 1; i < 50; ++i) {
        run(product);
        ASSERT_TRUE(c.bits() == first) << "run " << i;
      }
    }
  }
}

TEST_P(EverySparseRoute, SparseTimesALongBatch) {
  const SparseArray a(f32, 1, 1, {{0, 0, 2}});
  const Array c(f32, {65537, 1, 1});
  run(times(a.operand, ones(f32, {65537, 1, 1}), c));
  EXPECT_TRUE(all_are(c, 2));
}

TEST_P(EverySparseRoute, SparseWithBAndCInDifferentOrders) {
  const SparseArray a(f32, 2, 2, {{0, 0, 1}, {1, 0, 2}, {1, 1, 3}}, {Format::csr});
  const Array c(f32, {2, 2}, {1, 2});
  run(times(a.operand, Array(f32, {2, 2}).with({1, 2, 3, 4}), c));
  EXPECT_EQ(c.values(), (Values{1, 2, 11, 16}));
}

TEST_P(EverySparseRoute, SparseTimesAConjugateTranspose) {
  using namespace std::complex_literals;
  const SparseArray a(c64, 1, 1, {{0, 0, 2}});
  const Array c(c64, {1, 2});
  run(times(a.operand, conjugated(transposed(Array(c64, {2, 1}).with({1.0 + 1i, 3i}))), c));
  EXPECT_EQ(c.values(), (Values{2.0 - 2i, -6i}));
}

TEST_P(EverySparseRoute, CLiesOverAnArrayOfTheSparseOperand) {
  // The last row comes first in C, so the first row written spoils what a later one needs.
  const std::vector<Entry> entries{{0, 1, 2}, {1, 2, 3}, {2, 0, 5}};
  const Array b = Array(i32, {3}).with({100, 1000, 10000});
  for (const Format format : {Format::coo, Format::csr}) {
    for (const auto part :
         {&SparseArray::values, &SparseArray::col_indices, &SparseArray::row_data}) {
      for (const bool sparse_is_a : {true, false}) {
        const SparseArray a(i32, 3, 3, entries, {format});
        const Array c = (a.*part).view({3}, {-1}, 2);
        run(sparse_is_a ? times(a.operand, b, c)
                        : Call{.a = b, .b = b, .c = c, .sparse_b = transposed(a.operand)});
        EXPECT_EQ(c.values(), (Values{2000, 30000, 500}));
      }
    }
  }
}

TEST_P(EverySparseRoute, AColumnOutOfRange) {
  for (const Index column : {5, -1}) {
    const SparseArray a(f32, 1, 2, {{0, column, 1}}, {Format::csr});
    const Array c = ones(f32, {1, 3});
    EXPECT_TRUE(is_refused(
        [&] {
          run(times(a.operand, ones(f32, {2, 3}), c));
        },
        {"entry 0", std::to_string(column)}));
    EXPECT_TRUE(all_are(c, 1));
  }
}

TEST_P(EverySparseRoute, AnEntryInAMatrixWithoutColumns) {
  for (const Format format : {Format::coo, Format::csr}) {
    const SparseArray a(f32, 1, 0, {{0, 0, 1}}, {format});
    const Array c = ones(f32, {1, 3});
    EXPECT_TRUE(is_refused([&] { run(times(a.operand, ones(f32, {0, 3}), c)); }, {"entry 0"}));
    EXPECT_TRUE(all_are(c, 1));
  }
}

TEST_P(EverySparseRoute, AFallingRowStart) {
  const SparseArray a(f32, 3, 3, all_ones(3, 3), {Format::csr});
  a.row_data.with({0, 7, 4, 9});
  const Array c = ones(f32, {3, 3});
  EXPECT_TRUE(is_refused([&] { run(times(a.operand, ones(f32, {3, 3}), c)); }, {"row", "7", "4"}));
  EXPECT_TRUE(all_are(c, 1));
}

TEST_P(EverySparseRoute, LargeSparseProductNeedsLittleMemory) {
  const SparseArray a(f32, 1000, 1000, all_ones(1000, 1000));
  const Array b = ones(f32, {1000, 4096});
  const Array c(f32, {1000, 4096});
  constexpr std::size_t all_terms = std::size_t{1000} * 1000 * 4096 * sizeof(float);
  for (const SparseOperand& matrix : {a.operand, transposed(a.operand)}) {
    EXPECT_LT(target().explain(backend(), times(matrix, b, c)).summary.workspace_bytes,
              all_terms / 100);
  }
  // Seconds of work for the other instruction sets.
  if (!target().is_gpu() && target().isa != every_sparse_isa().back().isa) return;
  run(times(a.operand, b, c));
  EXPECT_TRUE(all_are(c, 1000));
}

}  // namespace
}  // namespace matloom::test
