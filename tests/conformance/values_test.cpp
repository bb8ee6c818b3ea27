// Element types, scalars, rounding and special values.
#include <limits>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

DType dtype_at(Index i) { return static_cast<DType>(i); }

/// Any type that can be cast to `limit`.
DType type_up_to(Maker& maker, DType limit) {
  while (true) {
    const DType type = dtype_at(maker.between(0, dtype_count - 1));
    if (kind_of(type) <= kind_of(limit)) return type;
  }
}

Sizes modest_sizes(Maker& maker) {
  return {maker.pick({1, 3, 10, 18}), maker.pick({1, 4, 19, 35}), maker.pick({2, 7, 33, 70})};
}

TEST_P(EveryRoute, EachTypeAlone) {
  for (int i = 0; i < 4 * dtype_count; ++i) {
    const DType type = dtype_at(i / 4);
    if (!target().takes(type)) continue;
    const Fill fill = i % 2 == 0 ? Fill::small : Fill::wide;
    ASSERT_TRUE(is_right(call(type, modest_sizes(*this), Strides::blas, fill)));
  }
}

TEST_P(EveryRoute, MixedTypes) {
  for (int i = 0; i < 10 * dtype_count; ++i) {
    const DType c = dtype_at(i % dtype_count);
    const Types types{type_up_to(*this, c), type_up_to(*this, c), c};
    ASSERT_TRUE(is_right(call(types, modest_sizes(*this), pick({Strides::blas, Strides::any}),
                              pick({Fill::small, Fill::wide}))));
  }
}

TEST_P(EveryIsa, EveryCombinationOfTypes) {
  for (int i = 0; i < dtype_count * dtype_count * dtype_count; ++i) {
    const Types types{dtype_at(i % dtype_count), dtype_at(i / dtype_count % dtype_count),
                      dtype_at(i / dtype_count / dtype_count)};
    if (std::max(kind_of(types.a), kind_of(types.b)) > kind_of(types.c)) continue;
    ASSERT_TRUE(is_right(call(types, {3, 9, 5}, Strides::blas, Fill::wide)));
  }
}

TEST_P(EveryRoute, InputsAreCast) {
  for (int i = 0; i < 6 * dtype_count; ++i) {
    const DType c = dtype_at(i % dtype_count);
    const DType cast = type_up_to(*this, c);
    const Types types{type_up_to(*this, cast), type_up_to(*this, cast), c};
    // Large integers would all become infinities in f16.
    const bool overflows = cast == DType::f16 && std::min(types.a, types.b) < DType::f16;
    Call product =
        call(types, modest_sizes(*this), Strides::blas, overflows ? Fill::small : Fill::wide);
    product.options.dtype = cast;
    ASSERT_TRUE(is_right(product));
  }
}

// Each value is just above a tie of the narrow type, and a tie once rounded to the type between.
TEST_P(EveryRoute, WideValuesAreRoundedOnce) {
  using enum DType;
  if (!target().takes(i8)) GTEST_SKIP() << "BLAS lacks the type";
  struct Rounding {
    DType from;
    Number value;
    DType to;
    double expected;
  };
  constexpr std::int64_t unit = 1;
  for (const auto& [from, value, to, expected] :
       std::vector<Rounding>{{f64, 1 + 0x1p-11 + 0x1p-30, DType::f16, 1 + 0x1p-10},
                             {f64, -1 - 0x1p-8 - 0x1p-30, DType::bf16, -1 - 0x1p-7},
                             {i64, (unit << 60) + (unit << 36) + 1, f32, 0x1p60 + 0x1p37}}) {
    const Array a = Array(from, {1, 1}).with({value});
    const Array one = Array(i8, {1, 1}).with({1});
    const Array cast(f64, {1, 1});
    run({a, one, cast, {.dtype = to}});
    EXPECT_EQ(cast.values()[0].real(), expected) << name_of(to);
    if (from != f64) continue;
    const Array stored(to, {1, 1});
    run({a, one, stored});
    EXPECT_EQ(stored.values()[0].real(), expected) << name_of(to);
  }
}

TEST_P(EveryRoute, AnyByteButZeroIsOneTrue) {
  using enum DType;
  if (!target().takes(boolean)) GTEST_SKIP() << "BLAS lacks the type";
  for (const Index m : {3, 70}) {
    Array a = Array(u8, {m, 48}).with({2, 255, 0, 128});
    a.dtype = boolean;
    for (const DType type : {i32, f32}) {
      const Array c(type, {m, 80});
      run({a, Array(boolean, {48, 80}).with({1}), c});
      EXPECT_EQ(c.values(), Values(m * 80, 36)) << name_of(type);
    }
  }
}

TEST_P(EveryRoute, RoundingStaysWithinItsBound) {
  for (int i = 0; i < 30; ++i) {
    const Sizes sizes{between(1, 30), between(1, 40), pick({3, 30, 100, 300})};
    Call product = call(some_types(), sizes, Strides::blas, Fill::wide, {between(1, 2)});
    if (!product.exact) product.options.alpha = 0.1;
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, EveryKindOfAlphaAndBeta) {
  const std::vector<Scalar> scalars{0, 1, -2, 0.75, std::complex<double>(1, -2)};
  for (const Types types : target().kernel_types()) {
    const int choices = kind_of(types.c) <= Kind::integer ? 3 : is_complex(types.c) ? 5 : 4;
    for (int i = 0; i < choices * choices; ++i) {
      // The two terms of a bool reference must not cancel.
      if (types.c == DType::boolean && (i % choices == 2 || i / choices == 2)) continue;
      Call product = call(types, {pick({1, 7}), 18, pick({0, 5, 5, 40})}, Strides::blas);
      product.options = {.alpha = scalars[i % choices], .beta = scalars[i / choices]};
      product.c = result(types.c, product.c.shape, layout(Strides::blas, false), product.options);
      ASSERT_TRUE(is_right(product));
    }
  }
}

TEST_P(EveryCpuIsa, ZeroAlphaReadsNoInput) {
  const Array fenced(DType::f32, {1}, {1}, Place::back);
  const Array unreadable = fenced.view({20, 20}, {20, 1}, 1);
  ASSERT_TRUE(
      is_right({unreadable, unreadable, array(DType::f32, {20, 20}, {}), {.alpha = 0, .beta = 2}}));
}

TEST_P(EveryRoute, NanAndInfinityReachOnlyTheirRowAndColumn) {
  for (int i = 0; i < 60; ++i) {
    const Types types = some_types();
    if (kind_of(types.a) < Kind::real) continue;
    Call product = call(types, modest_sizes(*this), Strides::blas);
    for (const Array& x : {product.a, product.b, product.c}) {
      // What a complex infinity times a number is depends on the formula.
      const double special = is_complex(x.dtype) ? nan : pick({nan, infinity, -infinity});
      const std::vector<Index> offsets = offsets_of(x.shape, x.strides);
      store(x.dtype, x.at(pick({offsets.front(), offsets.back(), pick(offsets)})), special);
    }
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, IntegersAtTheEndsOfTheirRange) {
  using enum DType;
  struct Extreme {
    Types types;
    Number a;
    Number b;
  };
  for (const auto& [types, a, b] : std::vector<Extreme>{{{i8, i8, i32}, -128, -128},
                                                        {{i8, i8, i32}, 127, -128},
                                                        {{u8, u8, i32}, 255, 255},
                                                        {{u8, i8, i32}, 255, -128},
                                                        {{i8, u8, i32}, 127, 255},
                                                        {{i16, i16, i32}, -32768, -32768},
                                                        {{i16, i16, i64}, -32768, -32768},
                                                        {{u16, u16, u32}, 65535, 65535},
                                                        {{u16, i16, i64}, 65535, -32768},
                                                        {{i32, i32, i64}, INT32_MIN, INT32_MIN},
                                                        {{u32, u32, u64}, -1, -1},
                                                        {i8, -128, 127},
                                                        {i64, INT64_MAX, INT64_MIN + 3}}) {
    for (const auto [m, n, k] : {Sizes{1, 3, 66}, {17, 33, 67}}) {
      ASSERT_TRUE(is_right({Array(types.a, {m, k}).with({a}), Array(types.b, {k, n}).with({b}),
                            Array(types.c, {m, n})}));
    }
  }
}

TEST_P(EveryRoute, NarrowSumsPassTheirKernelsRange) {
  using enum DType;
  constexpr Index k = 66100;  // 255 * 255 * k is above 2^32
  const Array bytes = Array(u8, {k}).with({255});
  for (const DType c : {i32, u32, i64, f64}) {
    ASSERT_TRUE(is_right({bytes.view({2, k}, {0, 1}), bytes.view({k, 3}, {1, 0}), {c, {2, 3}}}));
  }
  const Array as_f32(f32, {});
  run({bytes, bytes, as_f32});
  EXPECT_NEAR(as_f32.values()[0].real(), 255.0 * 255 * k, 255.0 * 255 * k * k * 0x1p-24);
  // A count of true terms must not wrap to false.
  for (const Index count : {256, 65536}) {
    const Array all = Array(boolean, {count}).with({1});
    ASSERT_TRUE(is_right({all.view({2, count}, {0, 1}), all, Array(boolean, {2})}));
  }
}

TEST_P(EveryRoute, IntegerScalarsKeepAll64Bits) {
  for (const Types types : {Types{DType::i64},
                            {DType::i8, DType::u8, DType::i32},
                            {DType::i8, DType::i8, DType::u64},
                            Types{DType::i16}}) {
    Call product = call(types, {7, 18, 9}, Strides::blas, Fill::wide);
    product.options = {.alpha = (std::int64_t{1} << 62) + 3, .beta = INT64_MIN + 5};
    ASSERT_TRUE(is_right(product));
  }
}

}  // namespace
}  // namespace matloom::test
