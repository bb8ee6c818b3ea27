// A bias and an activation, on every route.
#include <cmath>
#include <limits>

#include "selftest/reference.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum Activation;
constexpr Activation smooth[] = {gelu, gelu_tanh, silu};

TEST_P(EveryRoute, LayerSweep) {
  for (int i = 0; i < target().sized(120, 40); ++i) {
    const Strides strides = pick({Strides::row_major, Strides::blas, Strides::any});
    const Fill fill = pick({Fill::small, Fill::wide});
    const Dims batch = pick({Dims{}, Dims{}, Dims{3}, Dims{2, 1, 2}});
    const Index m = pick({1, 2, 7, 37}), n = pick({1, 2, 6, 34, 70}), k = pick({0, 1, 9, 70});
    Call product =
        call(some_types(), join(one_in(4) ? Dims{} : batch, {m, k}),
             join(one_in(2) ? Dims{} : batch, {k, n}), join(batch, {m, n}), strides, fill);
    make_layer(product, strides, fill);
    product.options.batch_invariant = one_in(8);
    product.scalars_on_device = target().is_gpu() && one_in(4);
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, LayerOfVectors) {
  for (int i = 0; i < 4; ++i) {
    for (const auto& [a, b, c] : {std::array<Dims, 3>{{{9}, {3, 9, 6}, {3, 6}}},
                                  {{{3, 5, 9}, {9}, {3, 5}}},
                                  {{{9}, {9}, {}}}}) {
      Call product = call(DType::f32, a, b, c, Strides::any);
      make_layer(product, Strides::any);
      ASSERT_TRUE(is_right(product));
    }
  }
}

TEST_P(EveryRoute, LayerOfATransposeOrATriangle) {
  for (int i = 0; i < 12; ++i) {
    const DType type = pick({DType::f32, DType::f32, DType::c64});
    Call product = call(type, {38, 38, 21}, Strides::blas);
    if (i % 3 != 0) product.b = conjugated(transposed(product.a));
    if (i % 3 != 1) product.options.triangle = pick({Triangle::lower, Triangle::upper});
    make_layer(product, Strides::any);
    ASSERT_TRUE(is_right(product));
  }
  // The gates alone are A's transpose.
  Call product = call(DType::f32, {19, 38, 21}, Strides::row_major);
  product.a = transposed(product.b.view({21, 19}, product.b.strides));
  product.c = Array(DType::f32, {19, 19});
  product.options = {.activation = swiglu};
  ASSERT_TRUE(is_right(product));
}

TEST_P(EveryRoute, LayerWhoseBiasIsInC) {
  for (const Index k : {0, 9}) {
    Call product = call(DType::f32, {12, 12, k}, Strides::row_major);
    product.c = array(DType::f32, {12, 12}, {});
    for (const Array& bias : {product.c.view({12}, {1}), transposed(product.c), product.c}) {
      product.bias = bias;
      ASSERT_TRUE(is_right(product));
    }
  }
}

TEST_P(EveryCpuRoute, LayerOverManyBlocks) {
  for (const Sizes sizes :
       {Sizes{70, 2200, 9}, {130, 140, 1100}, {3, 260, 2100}, {2100, 6, 5}, {2, 4, 70000}}) {
    for (const DType type : {DType::f32, DType::bf16}) {
      if (!target().takes(type)) continue;
      Call product = call(type, sizes, Strides::blas, Fill::wide);
      make_layer(product, Strides::blas, Fill::wide);
      ASSERT_TRUE(is_right(product));
    }
  }
}

TEST_P(EveryCpuIsa, LayerIgnoresThreads) {
  for (int i = 0; i < 12; ++i) {
    const Sizes sizes = pick<Sizes>({{40, 80, 530}, {5, 140, 530}, {33, 18, 20}});
    Call product = call(pick({DType::f32, DType::bf16}), sizes, Strides::blas, Fill::wide,
                        pick({Dims{}, Dims{5}}));
    make_layer(product, Strides::blas, Fill::wide);
    ASSERT_TRUE(ignores_thread_count(product));
  }
}

/// The activation of each number, which the product gets as its bias.
Call of_numbers(Activation activation, DType type, const std::vector<Number>& numbers) {
  const auto n = std::ssize(numbers);
  return {.a = Array(type, {1, 0}),
          .b = Array(type, {0, n}),
          .c = Array(type, {1, n}),
          .options = {.activation = activation},
          .bias = Array(type, {n}).with(numbers)};
}

std::vector<DType> real_types(const Target& target) {
  if (target.is_gpu() && !target.facts().has_f64) return {DType::f32};
  return {DType::f32, DType::f64};
}

TEST_P(EveryIsa, ActivationsAreAccurate) {
  std::vector<Number> numbers;
  for (int i = -4000; i <= 4000; ++i) numbers.emplace_back(std::sinh(i / 500.0));
  for (int power = -100; power <= 126; power += 2) {
    numbers.insert(numbers.end(), {std::ldexp(1.3, power), std::ldexp(-1.3, power)});
  }
  for (const DType type : real_types(target())) {
    const long double unit = std::ldexp(1.0L, -facts_of(type).digits);
    const long double flushed = type == DType::f32 ? 3e-37L : 3e-298L;
    for (const Activation activation : smooth) {
      const Call product = of_numbers(activation, type, numbers);
      run(product);
      const Values given = product.bias->values(), got = product.c.values();
      for (std::size_t i = 0; i < given.size(); ++i) {
        const long double x = given[i].real(), expected = activated(activation, x);
        // Below zero the argument of an exponential is rounded, and the result is as sensitive to
        // that as the argument is large.
        const bool decays = x < 0 && expected != 0 && activation != silu;
        const long double units = 6 + (decays ? 3 * std::log(x / expected) : 0);
        ASSERT_LE(std::abs(got[i].real() - expected), units * unit * std::abs(expected) + flushed)
            << name_of(activation) << " of " << x << " in " << name_of(type);
      }
    }
  }
}

TEST_P(EveryIsa, ActivationsKeepNanAndReachTheirLimits) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const DType type : real_types(target())) {
    const double most =
        type == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    for (const Activation activation : {relu, gelu, gelu_tanh, silu}) {
      const Call product =
          of_numbers(activation, type, {std::nan(""), infinity, -infinity, most, -most, 0.0});
      run(product);
      const Values got = product.c.values();
      EXPECT_TRUE(std::isnan(got[0].real())) << name_of(activation);
      EXPECT_EQ(Values(got.begin() + 1, got.end()), (Values{infinity, 0, most, 0, 0}))
          << name_of(activation);
    }
  }
}

TEST_P(OnGpu, LayerWithABiasOfDoubles) {
  Call product = call(DType::f32, {5, 6, 7}, Strides::blas);
  product.bias = array(DType::f64, {6}, {});
  if (target().facts().has_f64) {
    EXPECT_TRUE(is_right(product));
  } else {
    EXPECT_TRUE(is_refused([&] { return target().explain(backend(), product); },
                           {"the bias", "double precision"}, Error::Kind::type));
  }
}

TEST_P(EveryIsa, LayerIsRoundedOnce) {
  // bf16 would round the sum 257 to 256, and then the result to 256 too.
  const Call product{.a = Array(DType::bf16, {1, 2}).with({256, 1}),
                     .b = ones(DType::bf16, {2, 40}),
                     .c = Array(DType::bf16, {1, 40}),
                     .options = {.activation = gelu},
                     .bias = ones(DType::bf16, {})};
  run(product);
  EXPECT_TRUE(all_are(product.c, 258));
}

}  // namespace
}  // namespace matloom::test
