// `Precision::tf32` and `Precision::split`.
#include <cmath>
#include <limits>

#include "gpu/routes/mma/plan.hpp"
#include "selftest/reference.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;
using GpuRoute = gpu::Force::Route;

bool applies(const Target& target, const Backend& backend, const Call& call) {
  return target.explain(backend, call).summary.text.find("does not apply") == std::string::npos;
}

bool has_split(const Target& target) { return target.facts().native != nullptr; }

/// Takes a product too small to fill the GPU as split all the same.
std::unique_ptr<Backend> splitter(const Target& target, int tile = -1) {
  return gpu::make_backend(*target.platform, {GpuRoute::native, tile});
}

/// Relative, in the Frobenius norm.
double error_of(const Call& call, const std::vector<Expected>& exact) {
  double errors = 0;
  double sizes = 0;
  for (const Expected& x : exact) {
    errors += std::norm(load(call.c.dtype, call.c.at(x.offset)).value - x.number.value);
    sizes += std::norm(x.number.value);
  }
  return std::sqrt(errors / sizes);
}

template <class Change>
void change_each(const Array& x, Change change) {
  for (const Index offset : offsets_of(x.shape, x.strides)) {
    store(f32, x.at(offset), change(load(f32, x.at(offset)).value.real()));
  }
}

Array row_of(const Array& x, Index i) {
  return x.view({x.shape[1]}, {x.strides[1]}, i * x.strides[0]);
}

TEST_P(EveryGpuRoute, EveryPrecisionIsExactOnSmallIntegers) {
  for (int i = 0; i < 24; ++i) {
    const Index m = pick({1, 9, 140});
    const Types types = one_in(6) ? some_types() : f32;
    Call product = call(types, {m, one_in(2) ? m : pick({3, 40, 270}), pick({7, 530, 600})},
                        pick({Strides::blas, Strides::blas, Strides::any}), Fill::small,
                        one_in(3) ? Dims{2} : Dims{});
    if (product.a.shape == transposed(product.b).shape && types.a == types.b) {
      if (one_in(2)) product.b = transposed(product.a);
      if (one_in(3)) product.options.triangle = pick({Triangle::lower, Triangle::upper});
    }
    product.options.precision = i % 2 == 0 ? Precision::tf32 : Precision::split;
    product.scalars_on_device = one_in(4);
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(OnGpu, Tf32KeepsElevenBitsOfEachInput) {
  if (!gpu::mma_has(f32, Precision::tf32, target().facts())) GTEST_SKIP() << "this GPU has no tf32";
  const Call product{array(f32, {200, 400}, {}, Fill::wide), array(f32, {400, 300}, {}, Fill::wide),
                     Array(f32, {200, 300}), Options{.precision = Precision::tf32}};
  const std::vector<Expected> exact = reference(product);
  for (const GpuRoute route : {GpuRoute::any, GpuRoute::mma}) {
    const auto forced = gpu::make_backend(*target().platform, {route});
    ASSERT_TRUE(applies(target(), *forced, product));
    target().run(*forced, product);
    EXPECT_GT(error_of(product, exact), 0x1p-16);
    EXPECT_LT(error_of(product, exact), 0x1p-10);
  }
}

TEST_P(OnGpu, APrecisionThatDoesNotApplyGivesTheFullPathAndSaysSo) {
  struct Case {
    DType type;
    Index k;
    Precision precision;
  };
  for (const auto [type, k, precision] : {Case{f32, 40, Precision::split},
                                          {f64, 600, Precision::split},
                                          {f64, 600, Precision::tf32},
                                          {c64, 600, Precision::tf32}}) {
    Call product{array(type, {300, k}, {}, Fill::wide), array(type, {k, 280}, {}, Fill::wide),
                 Array(type, {300, 280})};
    run(product);
    const std::vector<std::byte> full = product.c.bits();
    EXPECT_TRUE(applies(target(), backend(), product));
    product.options.precision = precision;
    EXPECT_FALSE(applies(target(), backend(), product)) << name_of(type);
    EXPECT_FALSE(applies(target(), *splitter(target()), product)) << name_of(type);
    run(product);
    EXPECT_TRUE(product.c.bits() == full) << name_of(type);
  }
}

// The yardstick is one chain of f32 multiply-adds. Where the full path sums in f64, no product of
// slices could match it.
TEST_P(OnGpu, SplitIsAsAccurateAsSinglePrecision) {
  if (!has_split(target())) GTEST_SKIP() << "this GPU has no split";
  const auto chain = gpu::make_backend(*target().platform, {GpuRoute::general, -1, 1});
  for (const Index k : {512, 4096}) {
    for (const std::string_view inputs : {"signed", "positive", "ill-scaled", "cancelling"}) {
      const Call product{array(f32, {70, k}, {}, Fill::wide), array(f32, {k, 90}, {}, Fill::wide),
                         Array(f32, {70, 90}), Options{.precision = Precision::split}};
      for (const Array& x : {product.a, transposed(product.b)}) {
        if (inputs == "positive") change_each(x, [](double value) { return std::abs(value); });
        for (Index i = 0; inputs == "ill-scaled" && i < x.shape[0]; ++i) {
          const auto scale = static_cast<int>(between(-40, 40));
          change_each(row_of(x, i), [&](double value) { return std::ldexp(value, scale); });
        }
      }
      if (inputs == "cancelling") {
        const Values a = product.a.view({70, k / 2}, product.a.strides).values();
        const Values b = product.b.view({k / 2, 90}, product.b.strides).values();
        auto next = a.begin();
        change_each(product.a.view({70, k / 2}, product.a.strides, k / 2),
                    [&](double noise) { return next++->real() + noise / 1024; });
        next = b.begin();
        change_each(product.b.view({k / 2, 90}, product.b.strides, k / 2 * 90),
                    [&](double) { return -next++->real(); });
      }
      const std::vector<Expected> exact = reference(product);
      target().run(*chain, product);
      const double full = error_of(product, exact);
      ASSERT_TRUE(applies(target(), *splitter(target()), product));
      target().run(*splitter(target()), product);
      EXPECT_LT(error_of(product, exact), full) << inputs << " inputs, K = " << k;
    }
  }
}

// SGEMM gives A back exactly.
TEST_P(OnGpu, SplitTimesTheIdentityKeeps22Bits) {
  if (!has_split(target())) GTEST_SKIP() << "this GPU has no split";
  constexpr Index k = 512;
  const Call product{array(f32, {70, k}, {}, Fill::wide), Array(f32, {k, k}).with({0}),
                     Array(f32, {70, k}), Options{.precision = Precision::split}};
  product.b.view({k}, {k + 1}).with({1});
  target().run(*splitter(target()), product);
  const Values a = product.a.values();
  const Values c = product.c.values();
  EXPECT_NE(a, c);
  for (std::size_t i = 0; i < a.size(); ++i) {
    ASSERT_LE(std::abs(c[i] - a[i]), 0x1p-22 * std::abs(a[i]));
  }
}

// Where all terms are positive, a sum is also the sum of their magnitudes.
TEST_P(OnGpu, SplitKeepsTheManualsBound) {
  if (!has_split(target())) GTEST_SKIP() << "this GPU has no split";
  for (const Index k : {512, 100000}) {
    const Call product{array(f32, {8, k}, {}, Fill::wide), array(f32, {k, 8}, {}, Fill::wide),
                       Array(f32, {8, 8}), Options{.precision = Precision::split}};
    for (const Array& x : {product.a, product.b}) {
      change_each(x, [](double value) { return std::abs(value) + 0x1p-10; });
    }
    ASSERT_TRUE(applies(target(), *splitter(target()), product));
    target().run(*splitter(target()), product);
    for (const Expected& x : reference(product)) {
      EXPECT_LE(std::abs(load(f32, product.c.at(x.offset)).value - x.number.value),
                (64 + static_cast<double>(k) / 32) * 0x1p-24 * std::abs(x.number.value));
    }
  }
}

TEST_P(OnGpu, SplitLeavesToTheFullPathWhatSlicesCannotHold) {
  if (!has_split(target())) GTEST_SKIP() << "this GPU has no split";
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr Index k = 640;
  const auto full = gpu::make_backend(*target().platform, {GpuRoute::any, -1, 1});
  for (int turn = 0; turn < 12; ++turn) {
    const auto order = [&] { return Layout{.column_major = one_in(2), .align = line_alignment}; };
    Call product{array(f32, {400, k}, order(), Fill::wide),
                 array(f32, {k, 300}, order(), Fill::wide), array(f32, {400, 300}, order())};
    const bool in_a = turn % 2 == 0;
    const Index place = between(0, 299);
    const Array line = row_of(in_a ? product.a : transposed(product.b), place);
    const Array result = row_of(in_a ? product.c : transposed(product.c), place);
    std::byte* const element = line.at(between(0, k - 1) * line.strides[0]);
    switch (turn / 2) {
      case 0: store(f32, element, infinity); break;
      case 1: store(f32, element, -infinity); break;
      case 2: store(f32, element, std::numeric_limits<double>::quiet_NaN()); break;
      case 3: change_each(line, [](double value) { return value * 0x1p-130; }); break;
      case 4: store(f32, element, 0x1p60); break;
      default:
        change_each(line,
                    [&](double x) { return std::ldexp(x, static_cast<int>(between(-50, 50))); });
    }
    target().run(*full, product);
    const std::vector<std::byte> expected = result.bits();
    const std::vector<std::byte> all_full = product.c.bits();
    product.options.precision = Precision::split;
    product.exact = false;
    product.c.with({0});
    ASSERT_TRUE(applies(target(), *splitter(target()), product));
    target().run(*splitter(target(), static_cast<int>(between(0, 3))), product);
    EXPECT_TRUE(result.bits() == expected) << "turn " << turn;
    EXPECT_FALSE(product.c.bits() == all_full) << "the other lines were not split, turn " << turn;
    // The reference's bound knows nothing of underflow.
    if (turn / 2 == 3) continue;
    ASSERT_TRUE(is_right(product, {{"split", splitter(target())}}));
  }
}

}  // namespace
}  // namespace matloom::test
