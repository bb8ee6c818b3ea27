// `to_blas`: the table of layouts at compile time, and its calls run by a plain reading of what
// gemm's arguments mean.
#include "matloom/to_blas.hpp"

#include <gtest/gtest.h>

#include <array>
#include <complex>

#include "selftest/compare.hpp"
#include "selftest/maker.hpp"

namespace matloom::test {
namespace {

constexpr Index M = 3;
constexpr Index N = 5;
constexpr Index K = 7;
enum Order { left, right };

using Complex = std::complex<double>;
Complex a_data[1];
Complex b_data[1];
Complex c_data[1];

constexpr View<Complex> matrix(Complex* data, Index rows, Index cols, Order order, Index pad = 0) {
  return {data, {rows, cols}, order == left ? Dims{1, rows + pad} : Dims{cols + pad, 1}};
}

constexpr bool gives(std::array<Order, 3> cab, std::string_view trans, std::array<Index, 3> sizes,
                     std::string_view operands, std::array<Index, 3> leading) {
  const bool swapped = operands == "BA";
  for (const Index pad : {0, 10}) {
    const BlasCall expected{.dtype = DType::c128,
                            .trans_a = trans[0],
                            .trans_b = trans[1],
                            .m = sizes[0],
                            .n = sizes[1],
                            .k = sizes[2],
                            .a = swapped ? b_data : a_data,
                            .lda = leading[0] + pad,
                            .b = swapped ? a_data : b_data,
                            .ldb = leading[1] + pad,
                            .c = c_data,
                            .ldc = leading[2] + pad,
                            .swapped = swapped};
    if (to_blas(matrix(a_data, M, K, cab[1], pad), matrix(b_data, K, N, cab[2], pad),
                matrix(c_data, M, N, cab[0], pad)) != expected) {
      return false;
    }
  }
  return true;
}

static_assert(gives({left, left, left}, "NN", {M, N, K}, "AB", {M, K, M}));
static_assert(gives({left, right, left}, "TN", {M, N, K}, "AB", {K, K, M}));
static_assert(gives({left, left, right}, "NT", {M, N, K}, "AB", {M, N, M}));
static_assert(gives({left, right, right}, "TT", {M, N, K}, "AB", {K, N, M}));
static_assert(gives({right, left, left}, "TT", {N, M, K}, "BA", {K, M, N}));
static_assert(gives({right, right, left}, "TN", {N, M, K}, "BA", {K, K, N}));
static_assert(gives({right, left, right}, "NT", {N, M, K}, "BA", {N, M, N}));
static_assert(gives({right, right, right}, "NN", {N, M, K}, "BA", {N, K, N}));

constexpr View a = matrix(a_data, M, K, right);
constexpr View b = matrix(b_data, K, N, right);
constexpr View c = matrix(c_data, M, N, right);
static_assert(why_no_blas(a, b, c).empty());
static_assert(to_blas(conjugated(matrix(a_data, M, K, left)), b, c)->trans_b == 'C');

// Two batch axes merge, and the shared B has stride 0.
constexpr BlasCall batched = *to_blas(View{a_data, {2, 4, M, K}}, b, View{c_data, {2, 4, M, N}});
static_assert(batched.batch == 8 && batched.swapped && batched.stride_a == 0 &&
              batched.stride_b == M * K && batched.stride_c == M * N);
static_assert(to_blas(View{a_data, {0, M, K}}, b, View{c_data, {0, M, N}})->batch == 0);
// Items side by side.
static_assert(to_blas(a, b, View{c_data, {2, M, N}, {N, 2 * N, 1}})->stride_c == N);
static_assert(to_blas(View{a_data, {M, K}, {Index{1} << 40, 1}}, b, c)->ldb == Index{1} << 40);

constexpr bool refuses(const Operand& x, const Operand& y, const Output& z, std::string_view why) {
  return !to_blas(x, y, z) && why_no_blas(x, y, z).starts_with(why);
}

constexpr Output integers{c_data, DType::i32, {M, M}, {M, 1}};
static_assert(refuses(integers, integers, integers, "BLAS has only"));
static_assert(refuses(a, b, integers, "A, B and C are not of one type"));
static_assert(refuses(a, b, View{c_data, {M, N}, {N, 1}, Device::cuda()}, "A, B and C are not on"));
static_assert(refuses(a, a, c, "the shapes"));
static_assert(refuses(a, b, transposed(c), "the shapes"));
static_assert(refuses(View{a_data, {2, M, K}}, b, c, "the shapes"));
static_assert(refuses(View{a_data, {2, M, K}}, b, View{c_data, {3, M, N}}, "the batch extents"));
static_assert(refuses(View{a_data, {M, K}, {2 * K, 2}}, b, c, "A needs"));
static_assert(refuses(View{a_data, {M, K}, {K - 1, 1}}, b, c, "A needs"));
static_assert(refuses(a, View{b_data, {K, N}, {0, 1}}, c, "B needs"));
static_assert(refuses(a, b, View{c_data, {M, N}, {-N, 1}}, "C needs"));
static_assert(refuses(conjugated(a), b, c, "a conjugated operand"));
static_assert(refuses(a, b, conjugated(c), "C is a conjugated"));
static_assert(refuses(View{a_data, {2, 1, M, K}}, b, View{c_data, {2, 4, M, N}}, "the batch axes"));
static_assert(refuses(a, b, View{c_data, {2, M, N}, {-M * N, N, 1}}, "a batch stride"));
static_assert(refuses(a, b, View{c_data, {2, M, N}, {0, N, 1}}, "the items of C"));
static_assert(refuses(a, b, View{c_data, {2, M, N}, {M * N - 1, N, 1}}, "the items of C"));
static_assert(refuses(a, b, View{c_data, {2, M, N}, {N, 2 * N - 1, 1}}, "the items of C"));

/// With alpha = 1 and beta = 0, after the checks that BLAS makes.
void gemm(const BlasCall& x) {
  ASSERT_GE(x.lda, std::max<Index>(1, x.trans_a == 'N' ? x.m : x.k));
  ASSERT_GE(x.ldb, std::max<Index>(1, x.trans_b == 'N' ? x.k : x.n));
  ASSERT_GE(x.ldc, std::max<Index>(1, x.m));
  const auto element = [](const void* data, Index start, char trans, Index ld, Index i, Index j) {
    const Complex value =
        static_cast<const Complex*>(data)[start + (trans == 'N' ? i + j * ld : j + i * ld)];
    return trans == 'C' ? std::conj(value) : value;
  };
  for (Index item = 0; item < x.batch; ++item) {
    for (Index i = 0; i < x.m; ++i) {
      for (Index j = 0; j < x.n; ++j) {
        Complex sum = 0;
        for (Index l = 0; l < x.k; ++l) {
          sum += element(x.a, item * x.stride_a, x.trans_a, x.lda, i, l) *
                 element(x.b, item * x.stride_b, x.trans_b, x.ldb, l, j);
        }
        static_cast<Complex*>(x.c)[item * x.stride_c + i + j * x.ldc] = sum;
      }
    }
  }
}

std::string fault_of(const Call& product, const BlasCall& call) {
  const Judge judge(product);
  gemm(call);
  return judge.find_fault();
}

TEST(ToBlas, EveryOrderMapsWithPaddingAndExtentsZeroAndOne) {
  Maker maker;
  for (int i = 0; i < 8 * 2 * 27; ++i) {
    const Index m = std::array<Index, 3>{0, 1, M}[i / 16 % 3];
    const Index n = std::array<Index, 3>{0, 1, N}[i / 48 % 3];
    const Index k = std::array<Index, 3>{0, 1, K}[i / 144];
    const auto layout = [&](int bit) {
      return Layout{.column_major = (i & bit) != 0, .pad = i & 8};
    };
    const Call product{maker.array(DType::c128, {m, k}, layout(1)),
                       maker.array(DType::c128, {k, n}, layout(2)),
                       maker.result(DType::c128, {m, n}, layout(4), {})};
    const auto call = to_blas(product.a, product.b, product.c);
    ASSERT_TRUE(call) << describe(product);
    ASSERT_EQ(fault_of(product, *call), "") << describe(product);
  }
}

TEST(ToBlas, WhateverMapsIsRight) {
  Maker maker;
  int mapped = 0;
  for (int i = 0; i < 3000; ++i) {
    const Index k = maker.pick<Index>({0, 1, K, K});
    const Dims rows = maker.pick<Dims>({{}, {1}, {M}, {M}});
    const Dims cols = maker.pick<Dims>({{}, {1}, {N}, {N}});
    const Dims batch = maker.pick<Dims>({{}, {2}, {2, 1, 4}});
    const auto own = [&](const Dims& side) {
      return side.empty() || maker.one_in(3) ? Dims{} : batch;
    };
    Call product = maker.call(DType::c128, join(join(own(rows), rows), {k}),
                              join(join(own(cols), {k}), cols), join(join(batch, rows), cols),
                              maker.pick({Strides::row_major, Strides::blas, Strides::any}));
    product.options = {};
    const auto call = to_blas(product.a, product.b, product.c);
    ASSERT_EQ(call.has_value(), why_no_blas(product.a, product.b, product.c).empty());
    if (!call) continue;
    ++mapped;
    ASSERT_EQ(fault_of(product, *call), "") << describe(product);
  }
  EXPECT_GT(mapped, 1000);
}

}  // namespace
}  // namespace matloom::test
