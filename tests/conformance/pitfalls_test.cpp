// Small dense inputs, with their answers written out, for faults that other libraries have had.
#include <cfenv>
#include <cmath>
#include <thread>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

Array counting(const Dims& shape, int first = 0) {
  const Array array(f32, shape);
  std::vector<Number> numbers(array.values().size());
  for (Number& number : numbers) number = first++;
  return array.with(numbers);
}

Array scaled_identity(DType type, Index n, double scale) {
  std::vector<Number> pattern(n + 1, 0);
  pattern[0] = scale;
  return Array(type, {n, n}).with(pattern);
}

TEST_P(EveryRoute, ColumnMajorResult) {
  const Array c(f32, {2, 2}, {1, 2});
  ASSERT_TRUE(is_right({counting({2, 2}), counting({2, 2}), c}));
  EXPECT_EQ(c.view({4}, {1}).values(), (Values{2, 6, 3, 11}));
}

TEST_P(EveryRoute, BatchAxisInnermost) {
  const Array c(f32, {4, 2, 5}, {1, 4, 8});
  ASSERT_TRUE(is_right({counting({4, 2, 3}), counting({4, 3, 5}), c}));
  EXPECT_EQ(c.view({2, 5}, {4, 8}).values(), (Values{25, 28, 31, 34, 37, 70, 82, 94, 106, 118}));
}

TEST_P(EveryRoute, PaddedRows) {
  const Array c(f32, {2, 2});
  ASSERT_TRUE(is_right({counting({8}, 1).view({2, 2}, {4, 1}), scaled_identity(f32, 2, 1), c}));
  EXPECT_EQ(c.values(), (Values{1, 2, 5, 6}));
}

TEST_P(EveryRoute, NoUnitStride) {
  const Call product{Array(f32, {200, 8}, {2, 400}).with({1}),
                     Array(f32, {8, 200}, {2, 16}).with({1}), Array(f32, {200, 200}, {2, 400})};
  ASSERT_TRUE(is_right(product));
  EXPECT_TRUE(all_are(product.c, 8));
  product.a.with({1, 2, 3, 4, 5, 6, 7});
  product.b.with({3, -1, 2});
  ASSERT_TRUE(is_right(product));
}

TEST_P(EveryRoute, ZeroStrideInsideAMatrix) {
  const Array c(f32, {1, 2, 1});
  ASSERT_TRUE(is_right({counting({3}, 1).view({1, 2, 3}, {0, 0, 1}), ones(f32, {3, 1}), c}));
  EXPECT_EQ(c.values(), (Values{6, 6}));
}

TEST_P(EveryRoute, ReversedVectorResult) {
  const Array buffer = Array(f32, {8}).with({0});
  ASSERT_TRUE(is_right({counting({3, 2}, 1), ones(f32, {2}), buffer.view({3}, {-1}, 2)}));
  EXPECT_EQ(buffer.values(), (Values{11, 7, 3, 0, 0, 0, 0, 0}));
}

TEST_P(EveryRoute, SquaredInPlace) {
  const Array x = counting({2, 2}, 1);
  ASSERT_TRUE(is_right({x, x, x}));
  EXPECT_EQ(x.values(), (Values{7, 10, 15, 22}));
}

TEST_P(EveryRoute, NoTermsStillScalesTheResult) {
  const Array a(f32, {2, 3, 0});
  const Array b(f32, {2, 0, 4});
  const Array fives = Array(f32, {2, 3, 4}).with({5});
  ASSERT_TRUE(is_right({a, b, fives, {.beta = 2}}));
  EXPECT_TRUE(all_are(fives, 10));
  const Array nans(f32, {2, 3, 4});
  ASSERT_TRUE(is_right({a, b, nans}));
  EXPECT_TRUE(all_are(nans, 0));
}

TEST_P(EveryRoute, ZeroBetaInASmallKernel) {
  const Array x = ones(f32, {3, 2, 2});
  const Array c(f32, {3, 2, 2});
  ASSERT_TRUE(is_right({x, x, c}));
  EXPECT_TRUE(all_are(c, 2));
}

TEST_P(EveryRoute, TheProductIsMirroredBeforeTheUpdate) {
  const Array a = counting({2, 1}, 1);
  const Array c = Array(f32, {2, 2}).with({0, 10, 0, 0});
  ASSERT_TRUE(is_right({a, transposed(a), c, {.beta = 1}}));
  EXPECT_EQ(c.values(), (Values{1, 12, 2, 4}));
}

TEST_P(EveryRoute, MoreItemsThanAGridAxisHolds) {
  const Array a = counting({65537, 1, 1});
  // A shared B makes the batch one tall matrix; a B for each item keeps it a batch.
  for (const Index items : {1, 65537}) {
    const Array c(f32, {65537, 1, 1});
    run({a, ones(f32, {items, 1, 1}), c});
    EXPECT_TRUE(c.values() == a.values());
  }
}

// The GPU has no untouched mappings, so tests/cuda has its form of this.
TEST_P(EveryCpuRoute, OffsetsBeyond32Bits) {
  for (const Index far : {Index{1} << 31, Index{1} << 32}) {
    const Pages pages((far + 6) * sizeof(float));
    Array whole(f32, {1});
    whole.data = pages.bytes().data();
    for (const Dims& strides : {Dims{far, 1}, Dims{1, far}}) {
      const Array c = whole.view({2, 2}, strides, 4).with({1});
      run({whole.view({2, 2}, strides, 0).with({1, 2, 3, 4}),
           whole.view({2, 2}, strides, 2).with({5, 6, 7, 8}),
           c,
           {.beta = 1}});
      EXPECT_EQ(c.values(), (Values{20, 23, 44, 51}));
    }
  }
}

TEST_P(EveryRoute, SixtyFourBitSumsWrap) {
  if (!target().takes(i64)) GTEST_SKIP() << "BLAS lacks the type";
  constexpr Index large = Index{1} << 62;
  const Array c(i64, {});
  ASSERT_TRUE(is_right({Array(i64, {2}).with({large}), Array(i64, {2}).with({2, 1}), c}));
  EXPECT_EQ(static_cast<Index>(load(i64, c.at(0)).whole), -large);
}

TEST_P(EveryRoute, ByteProductsDoNotSaturate) {
  if (!target().takes(i8)) GTEST_SKIP() << "BLAS lacks the type";
  for (const auto& [value, sum] : {std::pair{127, 516128}, {-128, 524288}}) {
    const Array x = Array(i8, {32, 32}).with({value});
    const Array c(i32, {32, 32});
    ASSERT_TRUE(is_right({x, x, c}));
    EXPECT_TRUE(all_are(c, sum));
  }
}

TEST_P(EveryRoute, ShortByteShapes) {
  if (!target().takes(i8)) GTEST_SKIP() << "BLAS lacks the type";
  const Array c(i32, {1, 17});
  ASSERT_TRUE(is_right({ones(i8, {1, 10}), ones(i8, {10, 17}), c}));
  EXPECT_TRUE(all_are(c, 10));
}

TEST_P(EveryRoute, HalvesAreSummedInSinglePrecision) {
  if (!target().takes(DType::bf16)) GTEST_SKIP() << "BLAS lacks the type";
  for (const auto& [type, k] : {std::pair{DType::bf16, 1024}, {DType::f16, 4096}}) {
    const Array c(type, {2, 2});
    ASSERT_TRUE(is_right({ones(type, {2, k}), ones(type, {k, 2}), c}));
    EXPECT_TRUE(all_are(c, k));
  }
}

TEST_P(EveryRoute, TheTypeOfCSetsTheWidthOfTheSum) {
  if (!target().takes(i8)) GTEST_SKIP() << "BLAS lacks the type";
  const auto square = [&](DType type, int value, DType result) {
    const Array x = Array(type, {2}).with({value});
    const Array c(result, {});
    run({x, x, c});
    return c.values()[0];
  };
  EXPECT_EQ(square(i8, 100, i32), 20000.0);
  EXPECT_EQ(square(i8, 100, i8), 32.0);
  EXPECT_EQ(square(DType::f16, 300, f32), 180000.0);
}

TEST_P(EveryRoute, FullPrecisionByDefault) {
  const Array a = scaled_identity(f32, 64, 1 + 0x1p-20);
  const Array c(f32, {64, 64});
  ASSERT_TRUE(is_right({a, scaled_identity(f32, 64, 1), c}));
  EXPECT_TRUE(c.bits() == a.bits());
}

TEST_P(EveryRoute, PaddingLanesRaiseNoFlag) {
  // Leaves infinities in any buffer that is kept between calls.
  const Array huge = Array(f64, {40, 40}).with({HUGE_VAL});
  const Variant alone = target().variant(1, cpu::this_machine().l2_bytes);
  target().run(*alone.backend, {huge, huge, Array(f64, {40, 40})});
  const Call product{scaled_identity(f64, 15, 1), scaled_identity(f64, 15, 1), {f64, {15, 15}}};
  std::feclearexcept(FE_ALL_EXCEPT);
  target().run(*alone.backend, product);
  EXPECT_EQ(std::fetestexcept(FE_INVALID | FE_OVERFLOW), 0);
  EXPECT_EQ(product.c.values(), product.a.values());
}

TEST_P(EveryRoute, FourBytesPastACacheLine) {
  const Array x = Array(f32, {33, 33}, {33, 1}, Place::inside).with({1});
  const Array c(f32, {33, 33}, {33, 1}, Place::inside);
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(x.data) % 64, 4U);
  ASSERT_TRUE(is_right({x, x, c}));
  EXPECT_TRUE(all_are(c, 33));
}

TEST_P(EveryIsa, BytesFromANewThread) {
  const Array x = ones(i8, {64, 64});
  const Array c(i32, {64, 64});
  std::thread([&] { run({x, x, c}); }).join();
  EXPECT_TRUE(all_are(c, 64));
}

TEST_P(EveryIsa, LargeBatchSquaredInPlace) {
  const Array x = ones(f32, {2, 999, 999});
  run({x, x, x});
  EXPECT_TRUE(all_are(x, 999));
}

TEST_P(EveryIsa, LargeBroadcastIsNotCopied) {
  const Array b = ones(f32, {256, 100, 100});
  const Call product{ones(f32, {64, 256, 1, 100}), b, Array(f32, {64, 256, 1, 100})};
  run(product);
  EXPECT_TRUE(all_are(product.c, 100));
  EXPECT_LT(target().explain(backend(), product).summary.workspace_bytes, b.memory.size());
}

/// Random, and cheap to make: the rows are windows on one long vector.
Array long_rows(Maker& maker, Index rows) {
  constexpr Index shift = 37;
  return maker.array(f32, {20000 + rows * shift}, {}, Fill::wide).view({rows, 20000}, {shift, 1});
}

TEST_P(EveryIsa, LargeBatchInvariantRow) {
  const Array a = long_rows(*this, 2048);
  const Array b = array(f32, {20000, 64}, {}, Fill::wide);
  std::vector<std::byte> alone;
  for (const Index m : {1, 2, 16, 300, 2048}) {
    const Array c(f32, {m, 64});
    run({a.view({m, 20000}, a.strides), b, c, {.batch_invariant = true}});
    if (m == 1) alone = c.bits();
    EXPECT_TRUE(c.view({64}, {1}).bits() == alone) << "M = " << m;
  }
}

TEST_P(EveryIsa, LargeKOnAnyThreads) {
  EXPECT_TRUE(ignores_thread_count({array(f32, {64, 20000}, {}, Fill::wide),
                                    array(f32, {20000, 64}, {}, Fill::wide),
                                    {f32, {64, 64}}}));
}

}  // namespace
}  // namespace matloom::test
