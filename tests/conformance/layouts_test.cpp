// Strides, batch axes, vectors and the edges of memory.
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

TEST_P(EveryRoute, AllEightOrders) {
  for (unsigned orders = 0; orders < 8; ++orders) {
    for (const Index pad : {0, 3}) {
      for (const auto [m, n, k] : {Sizes{3, 5, 4}, {19, 37, 21}, {1, 37, 21}, {19, 1, 21}}) {
        const Types types = some_types();
        const Options options = scalars(types.c);
        const auto order = [&](unsigned bit) { return Layout{(orders & bit) != 0, pad}; };
        ASSERT_TRUE(is_right({array(types.a, {m, k}, order(1)), array(types.b, {k, n}, order(2)),
                              result(types.c, {m, n}, order(4), options), options}));
      }
    }
  }
}

TEST_P(EveryRoute, EveryReversal) {
  for (unsigned axes = 0; axes < 64; ++axes) {
    const Types types = some_types();
    const Options options = scalars(types.c);
    const auto reverse = [&](int shift) {
      return Layout{.column_major = one_in(2), .reversed = axes >> shift & 3U};
    };
    ASSERT_TRUE(is_right({array(types.a, {9, 11}, reverse(0)), array(types.b, {11, 18}, reverse(2)),
                          result(types.c, {9, 18}, reverse(4), options), options}));
  }
}

TEST_P(EveryRoute, EveryZeroStride) {
  for (unsigned axes = 0; axes < 64; ++axes) {
    const Types types = some_types();
    const Options options = scalars(types.c);
    ASSERT_TRUE(is_right({array(types.a, {2, 9, 11}, {.repeated = axes & 7U}),
                          array(types.b, {2, 11, 18}, {.repeated = axes >> 3}),
                          result(types.c, {2, 9, 18}, {}, options), options}));
  }
}

TEST_P(EveryRoute, AnyStrides) {
  for (int i = 0; i < 150; ++i) {
    const Sizes sizes{between(1, 35), between(1, 40), between(1, 35)};
    ASSERT_TRUE(is_right(call(some_types(), sizes, Strides::any)));
  }
}

TEST_P(EveryRoute, InputsWhoseRowsOverlap) {
  for (int i = 0; i < 10; ++i) {
    Call product = call(some_types(), {21, 34, 19}, Strides::blas);
    product.a = array(product.a.dtype, {80}, {}).view({21, 19}, {pick({1, 2}), 1});
    product.b = array(product.b.dtype, {80}, {}).view({19, 34}, {-1, 1}, 18);
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, TheStrideOfAUnitAxisMeansNothing) {
  for (int i = 0; i < 40; ++i) {
    const Sizes sizes{pick({1, 9}), pick({1, 18}), pick({1, 7})};
    Call product = call(some_types(), sizes, Strides::blas, Fill::small, {pick({1, 3})});
    for (Array* x : {&product.a, &product.b, &product.c}) {
      for (int axis = 0; axis < 3; ++axis) {
        if (x->shape[axis] == 1) x->strides[axis] = pick<Index>({0, -1, INT64_MAX, INT64_MIN});
      }
    }
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryRoute, BatchAxesBroadcast) {
  for (int i = 0; i < 200; ++i) {
    Dims a;
    Dims b;
    Dims c;
    for (Index rank = between(1, 4); rank > 0; --rank) {
      c.push_back(between(1, 3));
      for (Dims* input : {&a, &b}) {
        if (!input->empty() || !one_in(3)) input->push_back(one_in(3) ? 1 : c.back());
      }
    }
    const Index m = pick({1, 2, 5});
    const Index n = pick({1, 3, 9});
    const Index k = pick({1, 4, 7});
    ASSERT_TRUE(is_right(call(some_types(), join(a, {m, k}), join(b, {k, n}), join(c, {m, n}),
                              pick({Strides::row_major, Strides::blas, Strides::any}))));
  }
}

TEST_P(EveryRoute, TheHighestRank) {
  Dims batch;
  for (int axis = 0; axis < max_rank - 2; ++axis) batch.push_back(axis % 9 == 0 ? 2 : 1);
  Call product = call(some_types(), {2, 4, 3}, Strides::row_major, Fill::small, batch);
  // Padding keeps the axes from merging.
  product.a = array(product.a.dtype, product.a.shape, {.pad = 1});
  ASSERT_TRUE(is_right(product));
}

TEST_P(EveryRoute, VectorsArePromoted) {
  for (int i = 0; i < 10; ++i) {
    const Index k = between(1, 70);
    const Index n = between(2, 40);
    ASSERT_TRUE(is_right(call(some_types(), {k}, {k}, {}, Strides::any)));
    ASSERT_TRUE(is_right(call(some_types(), {k}, {k, n}, {n}, Strides::any)));
    ASSERT_TRUE(is_right(call(some_types(), {n, k}, {k}, {n}, Strides::any)));
    ASSERT_TRUE(is_right(call(some_types(), {k}, {3, k, n}, {3, n}, Strides::any)));
    ASSERT_TRUE(is_right(call(some_types(), {2, 3, n, k}, {k}, {2, 3, n}, Strides::any)));
  }
}

TEST_P(EveryRoute, NothingIsTouchedBeyondEitherEnd) {
  for (const Types types : target().kernel_types()) {
    for (const Place place : {Place::front, Place::back}) {
      for (const bool column_major : {false, true}) {
        const auto flush = [&](DType type, const Dims& shape) {
          return Array(type, shape, strides_for(shape, {column_major}), place)
              .with({1, 0, 2, 3, 1});
        };
        for (const auto [m, n, k] : {Sizes{3, 2, 5}, {1, 19, 7}, {17, 1, 9}, {17, 35, 13}}) {
          ASSERT_TRUE(is_right({flush(types.a, {m, k}), flush(types.b, {k, n}),
                                flush(types.c, {m, n}), Options{.beta = 1}}));
        }
      }
    }
  }
}

}  // namespace
}  // namespace matloom::test
