// The layouts that a `SparseMatrix` keeps on the CPU: how many, and that dropping one harms no
// product.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "cpu/sparse/prepared.hpp"
#include "matloom/matloom.hpp"
#include "selftest/array.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// A square matrix with `per_row` ones in each row and column. It is large enough that not all its
/// layouts are kept.
class SparseLayouts : public testing::Test {
 protected:
  static constexpr int side = 6000, per_row = 100, entries = side * per_row;

  static SparseMatrix make_matrix() {
    std::vector<int> starts(side + 1), cols(entries);
    for (int row = 0; row <= side; ++row) starts[row] = row * per_row;
    for (int at = 0; at < entries; ++at) cols[at] = (at / per_row + at % per_row * 7) % side;
    const std::vector<float> values(entries, 1);
    return SparseMatrix(CsrView{side, side, entries, starts.data(), cols.data(), values.data()});
  }

  /// Whether one of 32 kinds of product finds `value` in all entries.
  [[nodiscard]] bool multiplies(int kind, double value = 1) const {
    constexpr DType types[] = {f32, f64, c64, c128};
    const Index n = kind / 2 % 2 == 0 ? 1 : 2;
    const DType type = types[kind / 8 % 4];
    const Array c(type, {side, n});
    matmul(kind % 2 == 0 ? matrix_ : transposed(matrix_), ones(type, {side, n}), c,
           {.batch_invariant = kind / 4 % 2 == 1});
    return c.values() == Values(side * n, per_row * value);
  }

  [[nodiscard]] const cpu::PreparedMatrix& state() const {
    return static_cast<const cpu::PreparedMatrix&>(*SparseOperand(matrix_).prepared);
  }

  SparseMatrix matrix_ = make_matrix();
};

TEST_F(SparseLayouts, StayWithinTheirBoundAndTakeNewValues) {
  constexpr Index arrays = 4 * (side + 1) + 8 * entries;
  for (const float value : {1.0F, 3.0F}) {
    matrix_.set_values(std::vector<float>(entries, value));
    for (int kind = 0; kind < 32; ++kind) {
      ASSERT_TRUE(multiplies(value == 1 ? kind : 31 - kind, value)) << kind;
      ASSERT_GE(state().layout_bytes(), 6 * entries) << kind;
      ASSERT_LE(state().layout_bytes(), 4 * arrays + (16 << 20)) << kind;
    }
  }
}

TEST_F(SparseLayouts, OneInUseOutlastsAllOthers) {
  const cpu::SlicedPattern::Key key{false, f32, f32, 1000, false, false};
  const auto held = state().layout(key, cpu::this_machine());
  const cpu::SlicedRows* const rows = &held.rows();
  for (int kind = 16; kind < 32; ++kind) ASSERT_TRUE(multiplies(kind));
  EXPECT_EQ(&held.rows(), rows);
}

TEST_F(SparseLayouts, ThreadsDropEachOthers) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads(4);
  for (int caller = 0; caller < 4; ++caller) {
    threads[caller] = std::jthread([&, caller] {
      for (int i = 0; i < 12; ++i) wrong += multiplies(8 * caller + i / 2 * 3) ? 0 : 1;
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace matloom::test
