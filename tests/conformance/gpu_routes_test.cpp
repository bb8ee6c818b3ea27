// Each GPU route at the sizes and in the types that it is made for, in all its tiles. These cases
// and those of `OnGpu` reach every kernel, so they are the ones to run under compute-sanitizer.
// Its racecheck is slow enough to want only `EveryKernelBriefly`.
#include <algorithm>

#include "gpu/routes/mma/plan.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;
using GpuRoute = gpu::Force::Route;

constexpr int most_tiles = 12;  // of any route
constexpr Types half_types[] = {
    DType::bf16, DType::f16, {DType::bf16, DType::bf16, f32}, {DType::f16, DType::f16, f32}};
constexpr Types byte_types[] = {{i8, i8, i32}, {u8, i8, i32}, {i8, u8, i32}, {u8, u8, i32}};
constexpr Types wide_types[] = {f32, f64, c64, c128};
constexpr Types other_types[] = {boolean, i8, i16, i32, i64};

std::vector<Types> types_of(GpuRoute route) {
  std::vector<Types> types(std::begin(half_types), std::end(half_types));
  std::ranges::copy(byte_types, std::back_inserter(types));
  if (route == GpuRoute::native) return types;
  std::ranges::copy(wide_types, std::back_inserter(types));
  if (route != GpuRoute::mma) std::ranges::copy(other_types, std::back_inserter(types));
  return types;
}

struct Shape {
  Sizes sizes;
  Dims batch;
};

/// Several tiles and steps of K, with a ragged edge on each side.
std::vector<Shape> shapes_of(const Target& x) {
  if (x.gpu_route == GpuRoute::small) {
    return {{{3, 3, 3}, {x.sized(2111, 411)}},
            {{6, 10, 7}, {3, x.sized(211, 41)}},
            {{16, 16, 16}, {x.sized(77, 17)}},
            {{4, 1, 4}, {999}}};
  }
  if (x.gpu_route == GpuRoute::skinny) {
    return {{{1, x.sized(700, 140), 1100}, {}},
            {{x.sized(530, 150), 4, 300}, {2}},
            {{3, 2, 9000}, {}},
            {{2100, 3, 16}, {}}};
  }
  if (x.is_emulated()) return {{{134, 140, 42}, {}}, {{38, 22, 420}, {2}}};
  return {{{270, 300, 150}, {}}, {{70, 40, 700}, {3}}};
}

/// The call with alpha not zero, and with aligned lines in the order that `orders` gives in bits.
Call aligned_call(Maker& maker, Types types, const Shape& shape, unsigned orders) {
  const auto [m, n, k] = shape.sizes;
  Options options = maker.scalars(types.c);
  if (is_zero(options.alpha)) options.alpha = 1;
  const auto order = [&](unsigned bit) {
    return Layout{.column_major = (orders & bit) != 0, .align = line_alignment};
  };
  return {maker.array(types.a, join(shape.batch, {m, k}), order(1)),
          maker.array(types.b, join(shape.batch, {k, n}), order(2)),
          maker.result(types.c, join(shape.batch, {m, n}), order(4), options), options};
}

TEST_P(EveryGpuRoute, TakesTheForcedRoute) {
  const GpuRoute route = target().gpu_route;
  const gpu::Gpu& facts = target().facts();
  if (route == GpuRoute::native ? facts.native == nullptr
                                : route == GpuRoute::mma && !facts.has_engine) {
    GTEST_SKIP() << "this GPU lacks the route";
  }
  const std::string platform = target().platform->name() + std::string(" ");
  const std::string name = target().name.substr(target().name.rfind('_') + 1);
  for (const Types types : types_of(route)) {
    // Not every engine has the wide types, or f16.
    const DType format = size_of(types.a) == 1 ? u8 : types.a;
    if (route == GpuRoute::mma && !gpu::mma_has(format, Precision::full, facts)) continue;
    for (const Shape& shape : shapes_of(target())) {
      const Call product = aligned_call(*this, types, shape, 2);
      const std::string text = target().explain(backend(), product).summary.text;
      EXPECT_TRUE(text.starts_with(route == GpuRoute::any ? platform : platform + name))
          << name_of(types.a) << ": " << text;
      // The mma route copies narrow lines that end inside a chunk, as these do.
      if (text.starts_with(platform + "mma") && size_of(types.a) <= 2) continue;
      EXPECT_EQ(text.find("repacked"), std::string::npos) << name_of(types.a) << ": " << text;
    }
  }
}

TEST_P(EveryGpuRoute, EveryKernelBriefly) {
  const GpuRoute route = target().gpu_route;
  // Few blocks, and enough steps of K to use each stage of a pipeline again.
  const Shape shape = route == GpuRoute::small    ? Shape{{6, 10, 7}, {60}}
                      : route == GpuRoute::skinny ? Shape{{3, 70, 700}, {}}
                                                  : Shape{{40, 56, 530}, {}};
  int turn = 0;
  const auto check = [&](const Call& product) {
    ++turn;
    EXPECT_TRUE(is_right(product, {target().gpu_variant(turn, turn % 3 == 0 ? 2 : 1)}));
  };
  for (const Types types : types_of(route)) check(aligned_call(*this, types, shape, between(0, 7)));
  for (const Precision precision : {Precision::tf32, Precision::split}) {
    Call product = aligned_call(*this, f32, shape, 0);
    product.options.precision = precision;
    check(product);
  }
  check(aligned_call(*this, {i8, DType::f16, f32}, shape, 1));
}

TEST_P(EveryGpuRoute, EveryTypeAndOrderOverSeveralTiles) {
  const std::vector<Shape> shapes = shapes_of(target());
  for (const Types types : types_of(target().gpu_route)) {
    for (unsigned orders = 0; orders < 4; ++orders) {
      ASSERT_TRUE(is_right(aligned_call(*this, types, pick(shapes), orders + pick({0, 4}))));
    }
    const auto [sizes, batch] = pick(shapes);
    ASSERT_TRUE(is_right(call(types, sizes, Strides::any, Fill::wide, batch)));
  }
}

TEST_P(EveryGpuRoute, EveryTileWithKWholeAndInParts) {
  std::vector<Variant> variants;
  variants.reserve(most_tiles);
  for (int tile = 0; tile < most_tiles; ++tile) {
    variants.push_back(target().gpu_variant(tile, pick({1, 1, 3})));
  }
  const std::vector<Shape> shapes = shapes_of(target());
  for (const Types types : types_of(target().gpu_route)) {
    ASSERT_TRUE(is_right(aligned_call(*this, types, pick(shapes), between(0, 7)), variants));
  }
}

TEST_P(EveryGpuRoute, MirrorsAndTrianglesOverSeveralTiles) {
  const GpuRoute route = target().gpu_route;
  const Index side = target().sized(290, 140);
  const Shape shape = route == GpuRoute::small    ? Shape{{7, 7, 5}, {500}}
                      : route == GpuRoute::skinny ? Shape{{4, 4, 5000}, {2}}
                                                  : Shape{{side, side, 80}, {}};
  for (const Types types : types_of(route)) {
    Call product = aligned_call(*this, types, shape, between(0, 7));
    if (types.a == types.b) product.b = conjugated(transposed(product.a));
    if (types.a != types.b || one_in(3)) {
      product.options.triangle = pick({Triangle::lower, Triangle::upper});
    }
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryGpuRoute, ScalarsOnTheDevice) {
  const GpuRoute route = target().gpu_route;
  const Shape shape = route == GpuRoute::small ? Shape{{5, 3, 9}, {40}} : Shape{{4, 70, 2000}, {}};
  const std::vector<Variant> variants{target().gpu_variant(-1, 1), target().gpu_variant(-1, 4)};
  bool cut = false;
  for (const Types types : types_of(route)) {
    Call product = aligned_call(*this, types, shape, between(0, 7));
    product.scalars_on_device = true;
    ASSERT_TRUE(is_right(product, variants));
    cut |= target().explain(*variants[1].backend, product).summary.text.find(" parts") !=
           std::string::npos;
    // A zero that only the kernel sees must keep the poison of A out of C.
    product.a = Array(types.a, product.a.shape);
    product.options.alpha = 0;
    ASSERT_TRUE(is_right(product, variants));
  }
  EXPECT_TRUE(cut || route == GpuRoute::small) << "no case had its K cut into parts";
}

// Persistent kernels then carry their pipelines from one tile to the next.
TEST_P(EveryGpuRoute, MoreTilesThanMultiprocessors) {
  for (const Types types : {Types{DType::bf16}, {i8, i8, i32}, Types{f32}}) {
    ASSERT_TRUE(is_right(
        aligned_call(*this, types, {{9, 12, 140}, {target().sized(700, 40)}}, between(0, 7))));
  }
}

}  // namespace
}  // namespace matloom::test
