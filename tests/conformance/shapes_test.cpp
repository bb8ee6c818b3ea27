// Sizes at which kernels and drivers change course.
#include <regex>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

/// On and next to the edges of vectors and register tiles.
constexpr Index edges[] = {2,  3,  4,  5,  6,  7,  8,  9,  11, 12, 13, 14, 15, 16,
                           17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65};

TEST_P(EveryRoute, EmptyAndUnitExtents) {
  for (const Index m : {0, 1, 19}) {
    for (const Index n : {0, 1, 35}) {
      for (const Index k : {0, 1, 6}) {
        for (const Dims& batch : {Dims{}, Dims{0}, Dims{1}, Dims{3}}) {
          ASSERT_TRUE(is_right(call(some_types(), {m, n, k}, Strides::any, Fill::small, batch)));
        }
      }
    }
  }
}

TEST_P(EveryRoute, EveryPartialTile) {
  for (Index m = 1; m <= 17; ++m) {
    for (Index n = 1; n <= 65; ++n) {
      ASSERT_TRUE(is_right(call(some_types(), {m, n, between(1, 6)}, Strides::row_major)));
    }
  }
}

TEST_P(EveryRoute, AroundTileEdges) {
  for (int i = 0; i < 150; ++i) {
    const Sizes sizes{pick(edges), pick(edges) + pick({0, 0, 64}), pick(edges)};
    ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::blas)));
  }
}

TEST_P(EveryRoute, BatchesOfEveryTinySize) {
  for (Index m = 1; m <= 9; ++m) {
    for (Index n = 1; n <= 9; ++n) {
      for (Index k = 1; k <= 9; ++k) {
        const Strides strides = pick({Strides::row_major, Strides::row_major, Strides::blas});
        ASSERT_TRUE(is_right(call(some_types(), {m, n, k}, strides, Fill::small, {between(2, 9)})));
      }
    }
  }
}

TEST_P(EveryRoute, BatchesOfSmallMatrices) {
  for (int i = 0; i < 60; ++i) {
    const Sizes sizes{between(1, 33), between(1, 33), between(1, 33)};
    const Strides strides = pick({Strides::row_major, Strides::blas, Strides::any});
    ASSERT_TRUE(is_right(call(some_types(), sizes, strides, Fill::small, {between(2, 5)})));
  }
}

TEST_P(EveryCpuIsa, BatchesOfEveryTileOfFloats) {
  for (const DType type : {DType::f32, DType::f64}) {
    for (Index m = 1; m <= 9; ++m) {
      for (Index n = 1; n <= 40; ++n) {
        ASSERT_TRUE(is_right(call(type, {m, n, 17}, Strides::row_major, Fill::small, {2})));
      }
    }
  }
}

TEST_P(EveryRoute, LongBatches) {
  for (const Sizes sizes :
       {Sizes{2, 2, 2}, {3, 3, 3}, {4, 4, 4}, {3, 1, 4}, {1, 1, 5}, {5, 8, 7}}) {
    ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::row_major, Fill::small, {1031})));
  }
}

TEST_P(EveryRoute, Skinny) {
  for (int i = 0; i < 10; ++i) {
    const Index thin = pick({1, 1, 2, 3, 5, 8});
    const Index x = between(60, 130);
    const Index y = between(131, 200);
    for (const Sizes sizes : {Sizes{thin, x, y}, {y, thin, x}, {x, y, thin}}) {
      ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::blas)));
    }
  }
}

TEST_P(EveryRoute, LongK) {
  for (int i = 0; i < 12; ++i) {
    const Sizes sizes{pick({1, 2, 7, 17}), pick({1, 3, 18}), pick({1024, 1025, 1543, 2051})};
    ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::blas)));
  }
  ASSERT_TRUE(is_right(call(some_types(), {1, 1, 70001}, Strides::row_major)));
  ASSERT_TRUE(is_right(call(some_types(), {3, 2, 9001}, Strides::any, Fill::small, {2})));
}

TEST_P(EveryRoute, EnoughWorkForThreads) {
  ASSERT_TRUE(is_right(call(some_types(), {131, 197, 150}, Strides::blas)));
  ASSERT_TRUE(is_right(call(some_types(), {37, 70, 65}, Strides::blas, Fill::small, {17})));
}

TEST_P(EveryIsa, ManyBlocksOfARealCache) {
  for (const Sizes sizes : {Sizes{401, 523, 601}, {4500, 33, 70}, {35, 4500, 70}, {1, 900, 1100}}) {
    ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::blas)));
  }
}

const char* sign_of(cpu::Force force) {
  switch (force) {
    case cpu::Force::packed: return "packed";
    case cpu::Force::in_place: return "in place";
    case cpu::Force::buffered: return "buffered";
    case cpu::Force::split_k: return "K in [0-9]+ parts";
    case cpu::Force::dots: return "dots";
    case cpu::Force::small: return "small";
    case cpu::Force::nothing: break;
  }
  return "";
}

TEST_P(EveryCpuRoute, TakesTheForcedRoute) {
  const std::regex sign(sign_of(target().force));
  std::string routes;
  for (const Sizes sizes : {Sizes{4, 3, 5}, {5, 3, 1100}, {1, 40, 300}, {40, 70, 300}}) {
    for (const Types types : {Types{DType::f32}, some_types()}) {
      for (const bool column_major : {false, true}) {
        const auto [m, n, k] = sizes;
        const Call product{array(types.a, {2, m, k}, {}),
                           array(types.b, {2, k, n}, {.column_major = column_major}),
                           Array(types.c, {2, m, n})};
        ASSERT_TRUE(is_right(product));
        const std::string route = target().explain(backend(), product).summary.text;
        ASSERT_TRUE(route.starts_with(cpu::name_of(*target().isa))) << route;
        routes += route + "\n";
      }
    }
  }
  EXPECT_TRUE(std::regex_search(routes, sign)) << routes;
}

}  // namespace
}  // namespace matloom::test
