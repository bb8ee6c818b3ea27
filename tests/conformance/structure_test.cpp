// Triangles, products of a matrix with its own transpose, and results that overlap an input.
#include <algorithm>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

/// Has the same type for A and B.
Types square_types(Types types) { return {types.a, types.a, types.c}; }

TEST_P(EveryRoute, OneTriangle) {
  for (int i = 0; i < 60; ++i) {
    const Index n = pick({1, 2, 5, 16, 17, 33, 70});
    const Dims batch = one_in(4) ? Dims{2} : Dims{};
    Call product = call(some_types(), {n, n, pick({0, 1, 9, 40})},
                        pick({Strides::blas, Strides::any}), Fill::small, batch);
    if (one_in(3) && product.a.dtype == product.b.dtype) product.b = transposed(product.a);
    product.options.triangle = pick({Triangle::lower, Triangle::upper});
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, TimesItsOwnTranspose) {
  for (int i = 0; i < 60; ++i) {
    const Index n = pick({2, 3, 8, 17, 33, 70});
    const Dims batch = one_in(4) ? Dims{2} : Dims{};
    Call product = call(square_types(some_types()), {n, n, pick({1, 9, 40})},
                        pick({Strides::blas, Strides::any}), Fill::small, batch);
    product.b = transposed(product.a);
    product.b.conjugate = one_in(2);
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, TrianglesOverManyBlocks) {
  for (const auto [m, n, k] : {Sizes{150, 150, 140}, {9, 9, 1300}}) {
    Call product = call(square_types(some_types()), {m, n, k}, Strides::blas);
    product.options.alpha = 2;
    product.b = transposed(product.a);
    for (const Triangle triangle : {Triangle::lower, Triangle::upper, Triangle::full}) {
      product.c = result(product.c.dtype, {m, n}, layout(Strides::blas, false), product.options);
      product.options.triangle = triangle;
      ASSERT_TRUE(is_right(product));
    }
  }
}

TEST_P(EveryRoute, AMirroredProductIsSymmetricBitForBit) {
  using enum DType;
  for (const DType type : {f32, f64, c64, c128, DType::bf16}) {
    if (!target().takes(type)) continue;
    for (const auto& [n, k] : {std::pair<Index, Index>{5, 7}, {70, 33}, {9, 1100}}) {
      for (const bool hermitian : {false, true}) {
        if (hermitian && !is_complex(type)) continue;
        const Array a = array(type, {n, k}, layout(Strides::blas, true), Fill::wide);
        const Array c = array(type, {n, n}, layout(Strides::blas, false), Fill::wide);
        const auto mirror = [&](std::complex<double> x) { return hermitian ? std::conj(x) : x; };
        const auto mirrored = [&] {
          Values values = transposed(c).values();
          for (auto& x : values) x = mirror(x);
          return values;
        };
        std::vector<Number> start;
        const auto upper = mirrored();
        for (const auto x : c.values()) start.emplace_back(x + upper[start.size()]);
        c.with(start);
        const Array b = hermitian ? conjugated(transposed(a)) : transposed(a);
        ASSERT_TRUE(is_right({a, b, c, {.alpha = 0.3, .beta = pick({0.0, 1.0, 0.7})}, false}));
        EXPECT_TRUE(c.values() == mirrored())
            << name_of(type) << ", n = " << n << (hermitian ? ", Hermitian" : "");
      }
    }
  }
}

TEST_P(EveryRoute, OverlapActsAsIfInputsWereCopied) {
  for (int i = 0; i < 80; ++i) {
    const DType type = some_types().c;
    const Index batch = pick({1, 1, 3});
    const Index m = between(1, 20);
    const Index n = between(1, 20);
    const Index k = between(1, 20);
    constexpr Index room = 64;  // between the starts of the views
    const Array pool = array(type, {batch * 25 * 25 + 2 * room}, {});
    const auto part = [&](const Dims& shape, bool input) {
      Layout order = layout(Strides::blas, input);
      order.pad = std::min<Index>(order.pad, 1);
      order.align = 1;
      order.reversed = one_in(3) ? between(0, 7) : 0;
      order.repeated = input && one_in(4) ? between(0, 7) : 0;
      const Dims strides = strides_for(shape, order);
      const Index lowest = std::ranges::min(offsets_of(shape, strides));
      return pool.view(shape, strides, between(0, room) - lowest);
    };
    Call product{part({batch, m, k}, true), part({batch, k, n}, true), part({batch, m, n}, false),
                 scalars(type)};
    if (one_in(3)) product.a = array(type, {batch, m, k}, {});
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, TheResultIsBothInputs) {
  for (const Index n : {2, 9, 70}) {
    const Array x = array(some_types().c, {2, n, n}, {});
    ASSERT_TRUE(is_right({x, x, x, {.beta = 1}}));
    const Array y = array(x.dtype, {n, n}, {});
    ASSERT_TRUE(is_right({y, transposed(y), y, {.beta = 1}}));
  }
}

TEST_P(EveryRoute, SlidingWindowsTimesTheirTransposeOverThemselves) {
  for (const DType type : {DType::bf16, DType::f32}) {
    if (!target().takes(type)) continue;
    const Array pool = array(type, {71 * 71}, {});
    const Array windows = pool.view({71, 45}, {1, 1});
    ASSERT_TRUE(is_right({windows, transposed(windows), pool.view({71, 71}, {71, 1})}));
  }
}

TEST_P(EveryRoute, RepeatedLinesAndStepsOfK) {
  for (const Types types :
       {Types{DType::bf16}, {DType::i8, DType::i8, DType::i32}, Types{DType::f32}}) {
    if (!target().takes(types)) continue;
    const Array pool = array(types.a, {400}, {});
    for (int i = 0; i < 16; ++i) {
      const Dims strides[] = {{0, 1}, {1, 0}, {0, 3}, {0, 0}};
      ASSERT_TRUE(is_right({pool.view({70, 80}, strides[i % 4]),
                            pool.view({80, 40}, strides[i / 4], 16),
                            Array(types.c, {70, 40}),
                            {.batch_invariant = target().is_gpu() && one_in(2)}}));
    }
  }
}

TEST_P(EveryRoute, InterleavedViewsAreNotCopied) {
  const Array pool = array(DType::f32, {20, 60}, {});
  const auto lane = [&](Index first) { return pool.view({20, 20}, {60, 3}, first); };
  const Call product{lane(0), lane(2), lane(1), {.beta = 1}};
  ASSERT_TRUE(is_right(product));
  EXPECT_EQ(target().explain(backend(), product).summary.text.find("overlaps"), std::string::npos);
}

}  // namespace
}  // namespace matloom::test
