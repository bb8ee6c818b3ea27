// Each GPU route at the sizes and in the types that it is made for, in all its tiles. These cases
// and those of `OnGpu` reach every kernel, so they are the ones to run under compute-sanitizer.
// Its racecheck is slow enough to want only `EveryKernelBriefly`.
#include "gpu/routes/mma/plan.hpp"
#include "platforms/cuda/hopper/plan_tiles.hpp"
#include "selftest/cases.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

constexpr int most_tiles = 12;  // of any route

/// Several tiles and steps of K, with a ragged edge on each side.
std::vector<BatchedSizes> shapes_of(const Target& x) {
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
    for (const BatchedSizes& shape : shapes_of(target())) {
      const Call product = aligned_call(*this, types, shape, 2);
      const std::string text = target().explain(backend(), product).summary.text;
      EXPECT_TRUE(text.starts_with(route == GpuRoute::any ? platform : platform + name))
          << name_of(types.a) << ": " << text;
      // The mma route copies lines of bytes that end inside a chunk, as these do.
      if (text.starts_with(platform + "mma") && size_of(types.a) == 1) continue;
      EXPECT_EQ(text.find("repacked"), std::string::npos) << name_of(types.a) << ": " << text;
    }
  }
}

// Some matrix instructions would take them as zero.
TEST_P(EveryGpuRoute, SubnormalHalvesCount) {
  for (const Sizes sizes : {Sizes{16, 16, 16}, {40, 56, 64}}) {
    Call product = aligned_call(*this, {DType::f16, DType::f16, f32}, {sizes, {}}, 2);
    product.options = {};
    product.a.with({0x1p-20});
    product.b.with({0x1p-16});
    for (const int tile : {0, 5}) {
      target().run(*target().gpu_variant(tile, 1).backend, product);
      EXPECT_TRUE(all_are(product.c, 0x1p-36 * static_cast<double>(sizes.k)));
    }
  }
}

TEST_P(EveryGpuRoute, EveryKernelBriefly) {
  const GpuRoute route = target().gpu_route;
  // Few blocks, and enough steps of K to use each stage of a pipeline again.
  const BatchedSizes shape = route == GpuRoute::small    ? BatchedSizes{{6, 10, 7}, {60}}
                             : route == GpuRoute::skinny ? BatchedSizes{{3, 70, 700}, {}}
                                                         : BatchedSizes{{40, 56, 530}, {}};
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
  const std::vector<BatchedSizes> shapes = shapes_of(target());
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
  const std::vector<BatchedSizes> shapes = shapes_of(target());
  for (const Types types : types_of(target().gpu_route)) {
    ASSERT_TRUE(is_right(aligned_call(*this, types, pick(shapes), between(0, 7)), variants));
  }
}

std::vector<Variant> every_half_tile(const Target& x, int parts) {
  std::vector<Variant> variants;
  variants.reserve(gpu::half_mma_tiles.size());
  for (int tile = 0; tile < std::ssize(gpu::half_mma_tiles); ++tile) {
    variants.push_back(x.gpu_variant(tile, tile % 2 == 0 ? parts : 1));
  }
  return variants;
}

TEST_P(EveryGpuRoute, HalvesOfAnyAlignmentInPlace) {
  if (target().gpu_route != GpuRoute::mma || !target().facts().has_engine) {
    GTEST_SKIP() << "other routes may copy them";
  }
  // An operand's last chunk holds several rows, or parts of two slabs or tiles. The others have
  // more slabs than stages, two bands of tiles, and a batch with two axes.
  const std::vector<BatchedSizes> shapes{{{3, 5, 1}, {}},     {{35, 2, 3}, {3}},
                                         {{67, 131, 67}, {}}, {{13, 9, 587}, {}},
                                         {{547, 35, 10}, {}}, {{12, 20, 36}, {2, 3}}};
  int turn = 0;
  for (const auto& [sizes, batch] : shapes) {
    for (unsigned orders = 0; orders < 4; ++orders) {
      const auto operand = [&](DType type, const Dims& matrix, bool column_major) {
        const Layout layout{.column_major = column_major, .pad = pick({0, 0, 1, 5})};
        return array(type, join(batch, matrix), layout);
      };
      const auto [m, n, k] = sizes;
      const DType type = target().facts().has_f16_engine && one_in(3) ? DType::f16 : DType::bf16;
      const DType c = one_in(3) ? f32 : type;
      const Call product{operand(type, {m, k}, orders % 2 != 0), operand(type, {k, n}, orders >= 2),
                         operand(c, {m, n}, false), one_in(3) ? scalars(c) : Options{}, true};
      const std::vector<Variant> variants = every_half_tile(target(), ++turn % 3 + 1);
      const std::string text = target().explain(*variants[0].backend, product).summary.text;
      EXPECT_EQ(text.find("repacked"), std::string::npos) << text;
      ASSERT_TRUE(is_right(product, variants));
    }
  }
}

TEST_P(EveryGpuRoute, EveryFittedTileWithKWholeAndShared) {
  if (target().gpu_route != GpuRoute::native || target().facts().native == nullptr)
    GTEST_SKIP() << "only the hopper route has them";
  constexpr int forms = 16;  // of a tile of one width
  std::string plans;
  for (unsigned orders = 0; orders < 4; ++orders) {
    const BatchedSizes shape = orders % 3 == 0 ? BatchedSizes{{299, 360 + orders, 700}}
                                               : BatchedSizes{{281, 71 + orders, 1001}, {3}};
    Call product = aligned_call(*this, orders % 2 == 0 ? DType::bf16 : DType::f16, shape, orders);
    product.options = {};
    if (orders == 3) product.c = array(product.c.dtype, {shape.sizes.m, shape.sizes.n}, Layout{});
    std::vector<Variant> variants;
    for (int tile = 0; tile < forms * gpu::cuda::forced_hopper_tiles; ++tile) {
      const gpu::Force force{.route = GpuRoute::native,
                             .tile = tile,
                             .parts = pick({1, 2, 3, 40}),
                             .multiprocessors = pick({6, 14, 40, 0})};
      Variant variant{"", gpu::make_backend(*target().platform, force)};
      plans += variant.name = target().explain(*variant.backend, product).summary.text;
      variants.push_back(variant);
    }
    ASSERT_TRUE(is_right(product, variants));
  }
  for (const char* words :
       {"x16 fitted", "x256 fitted", "transpose in pairs", "with helpers", "within a cluster"})
    EXPECT_NE(plans.find(words), std::string::npos) << words;
}

TEST_P(EveryGpuRoute, MirrorsAndTrianglesOverSeveralTiles) {
  const GpuRoute route = target().gpu_route;
  const Index side = target().sized(290, 140);
  const BatchedSizes shape = route == GpuRoute::small    ? BatchedSizes{{7, 7, 5}, {500}}
                             : route == GpuRoute::skinny ? BatchedSizes{{4, 4, 5000}, {2}}
                                                         : BatchedSizes{{side, side, 80}, {}};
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
  const BatchedSizes shape =
      route == GpuRoute::small ? BatchedSizes{{5, 3, 9}, {40}} : BatchedSizes{{4, 70, 2000}, {}};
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
