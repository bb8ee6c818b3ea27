// The public views and scalars, most of them at compile time.
#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "matloom/matloom.hpp"

namespace matloom::test {
namespace {

constexpr std::array<float, 24> numbers{};
constexpr View<const float> cube{numbers.data(), {2, 3, 4}};

static_assert(cube.strides == Dims{12, 4, 1});
static_assert(transposed(cube).shape == Dims{2, 4, 3});
static_assert(transposed(cube).strides == Dims{12, 1, 4});
static_assert(transposed(View{numbers.data(), {5}}).shape == Dims{5});
static_assert(conjugated(cube).conjugate && !conjugated(conjugated(cube)).conjugate);
static_assert(Operand(conjugated(cube)).conjugate && Operand(cube).dtype == DType::f32);
static_assert(Operand(cube).device == Device::cpu() && Device::cuda(0) != Device::cuda(1));

static_assert(std::is_convertible_v<View<float>, View<const float>>);
static_assert(std::is_convertible_v<View<float>, Output>);
static_assert(!std::is_convertible_v<View<const float>, View<float>>);
static_assert(!std::is_convertible_v<View<const float>, Output>);

static_assert(dtype_of<long long> == DType::i64 && dtype_of<const unsigned char> == DType::u8);
static_assert(dtype_of<bool> == DType::boolean && dtype_of<std::complex<float>> == DType::c64);
static_assert(!Element<long double> && !Element<float*>);

static_assert(Scalar(INT64_MAX).integer() == INT64_MAX && Scalar(UINT64_MAX).integer() == -1);
static_assert(Scalar(-3.0).integer() == -3 && !Scalar(0.5).integer() && !Scalar(0x1p63).integer());

// Braces would warn of each `size_t` below, or refuse it, if it went straight into an `int64_t`.
TEST(View, SizesAreOfAnyIntegerType) {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const std::size_t cols = values.size() / 2, rows = values.size() / cols;
  EXPECT_EQ((View{values.data(), {rows, cols}}.strides), (Dims{3, 1}));
  EXPECT_EQ((View{values.data(), {rows, 3}, {1U, rows}}.strides), (Dims{1, 2}));
  EXPECT_EQ(Operand(values.data(), DType::f32, {cols}, {-1}).shape, Dims{3});
  const std::initializer_list<std::int64_t> list{2, 3};
  EXPECT_EQ(View(values.data(), list).shape, (Dims{rows, cols}));

  const int starts[] = {0, 3, 6}, indices[] = {0, 1, 2, 0, 1, 2};
  CooView coo{cols, cols, values.size(), indices, indices, values.data()};
  coo.entries -= 1;
  const CsrView<float, int> csr{.rows = rows,
                                .cols = cols,
                                .entries = values.size(),
                                .row_starts = starts,
                                .col_indices = indices,
                                .values = values.data()};
  EXPECT_EQ((Dims{coo.rows, coo.cols, SparseOperand(coo).entries}), (Dims{3, 3, 5}));
  EXPECT_EQ((Dims{csr.rows, csr.cols, SparseOperand(csr).entries}), (Dims{2, 3, 6}));
  static_assert(!std::is_constructible_v<detail::AnyInteger, double>);
}

TEST(View, TypedOperandsMultiply) {
  const std::array<std::int8_t, 6> a{1, 2, 3, 4, 5, -100};
  std::array<int, 4> c{1, 1, 1, 1};
  const View view{a.data(), {2, 3}};
  matmul(view, transposed(view), View{c.data(), {2, 2}}, {.alpha = 2, .beta = 1});
  EXPECT_EQ(c, (std::array{29, -571, -571, 20083}));
}

TEST(View, TypedSparseOperandsMultiply) {
  // [[0, 2], [3, 0]], counted from 1.
  const std::array<std::int64_t, 3> starts{1, 2, 3};
  const std::array<std::int64_t, 2> cols{2, 1};
  const std::array values{2.0, 3.0};
  const std::array x{10.0, 100.0};
  std::array<double, 2> y{};
  const CsrView csr{2, 2, 2, starts.data(), cols.data(), values.data(), 1};
  const CooView coo{2, 2, 2, starts.data(), cols.data(), values.data(), 1};
  matmul(csr, View{x.data(), {2}}, View{y.data(), {2}});
  EXPECT_EQ(y, (std::array{200.0, 30.0}));
  matmul(View{x.data(), {2}}, coo, View{y.data(), {2}});
  EXPECT_EQ(y, (std::array{300.0, 20.0}));
  matmul(transposed(csr), View{x.data(), {2}}, View{y.data(), {2}}, {.beta = 1});
  EXPECT_EQ(y, (std::array{600.0, 40.0}));
}

}  // namespace
}  // namespace matloom::test
