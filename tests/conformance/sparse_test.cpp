// Sparse times dense and dense times sparse, against the dense reference.
#include <algorithm>
#include <cmath>
#include <limits>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using Format = SparseOperand::Format;
using enum DType;

struct SparseCase {
  SparseArray sparse;
  Call call;
};

/// A sparse matrix, perhaps transposed, on either side. The product has `outer` rows or columns
/// from it; the dense operand is a vector if `width` is negative.
SparseCase random_case(Maker& maker, Types types, Index outer, Index k, Index width, Index count,
                       const Dims& batch = {}, Fill fill = Fill::small) {
  const bool left = !maker.one_in(3);
  const bool transpose = maker.one_in(2);
  SparseArray sparse = random_sparse(maker, left ? types.a : types.b, transpose ? k : outer,
                                     transpose ? outer : k, count, fill);
  sparse.operand.transpose = transpose;
  const Strides strides = maker.pick({Strides::row_major, Strides::blas, Strides::any});
  const Call call = sparse_call(maker, sparse, left ? Side::left : Side::right,
                                {left ? types.b : types.a, types.c, width, strides, fill, batch});
  return {std::move(sparse), call};
}

TEST_P(EverySparseRoute, SparseSweep) {
  for (int i = 0; i < (target().is_gpu() ? 600 : 1500); ++i) {
    const Types types = one_in(2) ? some_types() : static_cast<DType>(i % dtype_count);
    const Dims batch = pick({Dims{}, Dims{}, Dims{3}, Dims{2, 1, 2}});
    const Index width = one_in(4) ? pick({-1, -1, 0, 1}) : between(1, one_in(3) ? 140 : 20);
    const auto [sparse, product] =
        random_case(*this, types, pick({0, 1, 7, 12, 30}), pick({0, 1, 5, 19, 40}), width,
                    pick({0, 1, 10, 60, 200}), batch);
    const std::vector<std::byte> before = sparse.bits();
    ASSERT_TRUE(is_right(product));
    ASSERT_TRUE(sparse.bits() == before) << "the sparse arrays were written";
  }
}

TEST_P(EverySparseRoute, SparseLayers) {
  for (int i = 0; i < target().sized(300, 100); ++i) {
    const Types types = one_in(2) ? some_types() : f32;
    auto [sparse, product] =
        random_case(*this, types, pick({1, 2, 7, 30}), pick({0, 1, 5, 40}), pick({-1, 1, 2, 6, 70}),
                    pick({0, 10, 200, 200, 5000}), pick({Dims{}, Dims{}, Dims{3}}));
    make_layer(product, Strides::any);
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EverySparseRoute, SparseWithMixedTypes) {
  for (const Types types : {Types{f32, f64, f64},
                            {f64, f32, f32},
                            {f32, c64, c64},
                            {c64, f64, c128},
                            {DType::f16, DType::f16, f32},
                            {i32, f32, f64},
                            {boolean, f32, f32},
                            {u8, i64, i16},
                            {i8, i8, f32},
                            {f32, f32, DType::bf16}}) {
    for (int i = 0; i < 10; ++i) {
      ASSERT_TRUE(is_right(random_case(*this, types, 13, 21, pick({-1, 3, 37}), 70).call));
    }
  }
}

TEST_P(EverySparseRoute, SparseIntegersWrap) {
  for (const Types types : {Types{i8},
                            Types{u16},
                            Types{i32},
                            Types{i64},
                            Types{u64},
                            {i8, u8, i32},
                            {u32, i32, i64}}) {
    for (int i = 0; i < 5; ++i) {
      ASSERT_TRUE(is_right(random_case(*this, types, 9, 11, 19, 150, {}, Fill::wide).call));
    }
  }
}

TEST_P(EverySparseRoute, SparseInputsAreCast) {
  const SparseArray third(f64, 1, 1, {{0, 0, 1.0 / 3}});
  Call product{third.dense(),
               array(f32, {1, 20}, {}, Fill::wide),
               Array(f32, {1, 20}),
               {.dtype = DType::bf16}};
  product.sparse_a = third.operand;
  ASSERT_TRUE(is_right(product));
}

TEST_P(EverySparseRoute, SparseWithEnoughWorkForThreads) {
  for (int i = 0; i < 16; ++i) {
    const DType type = pick({f32, f32, f64, c64, DType::bf16, i32});
    ASSERT_TRUE(is_right(random_case(*this, type, pick({3, 300}), 250, pick({-1, 8, 70}), 60000,
                                     one_in(4) ? Dims{2} : Dims{})
                             .call));
  }
}

TEST_P(EverySparseRoute, SparseThreadsKeepTheBits) {
  for (int i = 0; i < 16; ++i) {
    SparseCase x = random_case(*this, pick({f32, f64}), pick({3, 300}), 250, pick({-1, 8, 40}),
                               60000, {}, Fill::wide);
    x.call.options.alpha = 0.3;
    ASSERT_TRUE(ignores_thread_count(x.call));
  }
}

TEST_P(EverySparseRoute, SparseResultOverlapsTheDenseInput) {
  for (const bool transpose : {false, true}) {
    SparseArray sparse = random_sparse(*this, f64, 23, 23, 200);
    sparse.operand.transpose = transpose;
    const Array x = array(f64, {23, 9}, {});
    Call product{sparse.dense(), x, x, {.beta = 2}};
    product.sparse_a = sparse.operand;
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EverySparseRoute, AStoredZeroTimesNanIsNanButAnAbsentEntryAddsNothing) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const Format format : {Format::coo, Format::csr}) {
    for (const bool transpose : {false, true}) {
      for (const Index n : {1, 19}) {
        const SparseArray s(f32, 3, 3, {{0, 0, 0}, {1, 1, 2}}, {format});
        std::vector<Number> b(3 * n, nan);
        std::fill_n(b.begin() + n, n, 5);
        const Call product = times(transpose ? transposed(s.operand) : s.operand,
                                   Array(f32, {3, n}).with(b), Array(f32, {3, n}));
        run(product);
        const auto c = product.c.values();
        for (Index j = 0; j < n; ++j) {
          EXPECT_TRUE(std::isnan(c[j].real()));
          EXPECT_EQ(c[n + j], 10.0);
          EXPECT_EQ(c[2 * n + j], 0.0);
        }
      }
    }
  }
}

TEST_P(EverySparseRoute, BadIndicesAreNamedBeforeCIsTouched) {
  constexpr Index size = 40;
  constexpr Index count = 50000;  // enough for the check itself to be shared among threads
  for (int i = 0; i < 96; ++i) {
    const SparseArray s = random_sparse(*this, f32, size, size, count);
    const bool in_rows = i % 2 == 0;
    const bool in_starts = in_rows && s.operand.format == Format::csr;
    const Index at = in_starts ? between(1, size - 1) : pick<Index>({0, 4321, count - 1});
    const Index beyond = (in_starts ? count + 1 : size) + s.operand.base;
    const Index far = s.operand.index_dtype == i64 ? (Index{1} << 32) + 1 : INT32_MIN;
    const Index bad = pick<Index>({s.operand.base - 1, beyond, far});
    store(s.operand.index_dtype, (in_rows ? s.row_data : s.col_indices).at(at), bad);
    const Index n = pick({1, 3});
    const Array b = array(f32, {size, n}, {});
    Call product{b, b, array(f32, {size, n}, {}), {.beta = 2}};
    product.sparse_a = one_in(2) ? s.operand : transposed(s.operand);
    const std::vector<std::byte> before = product.c.bits();
    const std::string value = std::to_string(bad);
    EXPECT_TRUE(is_refused([&] { run(product); }, {value, in_starts ? "row" : std::to_string(at)}));
    EXPECT_TRUE(product.c.bits() == before);
  }
}

TEST_P(EverySparseRoute, RowStartsMustSpanTheEntries) {
  for (const std::vector<Number>& starts : {std::vector<Number>{1, 1, 2}, {0, 1, 1}, {0, 1, 3}}) {
    const SparseArray s(f32, 2, 2, {{0, 0, 1}, {1, 1, 1}}, {Format::csr});
    s.row_data.with(starts);
    Call product{s.dense(), array(f32, {2, 2}, {}), Array(f32, {2, 2})};
    product.sparse_a = s.operand;
    EXPECT_TRUE(is_refused([&] { run(product); }, {"row"}));
    const Call vector = times(transposed(s.operand), array(f32, {2}, {}), Array(f32, {2}));
    EXPECT_TRUE(is_refused([&] { run(vector); }, {"row"}));
  }
}

TEST_P(EverySparseRoute, ABorrowedTransposeTimesAVectorIsScattered) {
  int scattered = 0;
  for (int i = 0; i < 200; ++i) {
    const auto [sparse, product] = random_case(*this, pick({f32, f64, c64, c128}), 23, 41, -1,
                                               pick({1, 30, 500}), {}, Fill::wide);
    ASSERT_TRUE(is_right(product));
    const std::string route = target().explain(backend(), product).summary.text;
    if (route.find("scattered") != std::string::npos) ++scattered;
  }
  EXPECT_EQ(scattered > 20, !target().is_gpu() && target().handling != Handling::prepared)
      << scattered;
}

}  // namespace
}  // namespace matloom::test
