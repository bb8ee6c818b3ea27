// What must not change a result's bits on the GPU: the run, and with `batch_invariant` whatever
// makes the planner choose another tile or route.
#include <algorithm>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

TEST_P(EveryGpuRoute, LargeRunsRepeatTheirBits) {
  const auto expect_repeats = [&](const Call& product) {
    for (const int parts : {0, 5}) {
      const Variant variant = target().gpu_variant(-1, parts);
      target().run(*variant.backend, product);
      const std::vector<std::byte> first = product.c.bits();
      for (int runs = 1; runs < 50; ++runs) {
        target().run(*variant.backend, product);
        ASSERT_TRUE(product.c.bits() == first)
            << target().explain(*variant.backend, product).describe();
      }
    }
  };
  for (const Types types : {Types{DType::bf16, DType::bf16, f32}, Types{f32}, Types{c64}}) {
    for (const auto [m, n, k] : {Sizes{300, 270, 900}, {2, 500, 3000}, {4, 4, 100000}}) {
      expect_repeats({array(types.a, {m, k}, {}, Fill::wide),
                      array(types.b, {k, n}, {}, Fill::wide), Array(types.c, {m, n})});
    }
    const Array a = array(types.a, {300, 900}, {}, Fill::wide);
    expect_repeats({a, transposed(a), Array(types.c, {300, 300})});
  }
  for (const Precision precision : {Precision::tf32, Precision::split}) {
    expect_repeats({array(f32, {520, 900}, {}, Fill::wide),
                    array(f32, {900, 530}, {}, Fill::wide),
                    Array(f32, {520, 530}),
                    {.precision = precision}});
  }
}

TEST_P(EveryGpuRoute, LargeMirroredProductsAreSymmetric) {
  for (const DType type : {DType::bf16, f32}) {
    for (const auto& [n, k] : {std::pair<Index, Index>{520, 200}, {136, 3000}}) {
      for (const bool column_major : {false, true}) {
        const Array a = array(type, {n, k}, {.column_major = column_major}, Fill::wide);
        const Array c(f32, {n, n});
        const Call product{
            a, transposed(a), c, {.precision = pick({Precision::tf32, Precision::split})}};
        run(product);
        EXPECT_TRUE(c.values() == transposed(c).values())
            << target().explain(backend(), product).describe();
      }
    }
  }
}

/// The first elements of a dense `x`, in a new array of the given shape and layout.
Array laid_out(const Array& x, const Dims& shape, const Layout& layout) {
  Array copy(x.dtype, shape, strides_for(shape, layout), Place::front);
  Index next = 0;
  for (const Index offset : offsets_of(shape, copy.strides)) {
    std::copy_n(x.at(next++), size_of(x.dtype), copy.at(offset));
  }
  return copy;
}

TEST_P(EveryGpuRoute, BatchInvariantHalvesIgnoreAlignmentAndTile) {
  if (target().gpu_route != GpuRoute::mma) GTEST_SKIP() << "only this route has two loaders";
  const Array a = array(DType::bf16, {21, 141}, {}, Fill::wide);
  const Array b = array(DType::bf16, {141, 19}, {}, Fill::wide);
  const auto bits_with = [&](int tile, const Layout& order) {
    const Call product{laid_out(a, a.shape, order),
                       laid_out(b, b.shape, order),
                       Array(f32, {21, 19}),
                       {.batch_invariant = true}};
    target().run(*target().gpu_variant(tile, 2).backend, product);
    return product.c.bits();
  };
  const std::vector<std::byte> aligned = bits_with(1, {.align = line_alignment});
  for (int tile = 0; tile < 5; ++tile) {
    EXPECT_TRUE(bits_with(tile, {.column_major = tile % 2 != 0, .pad = tile / 2}) == aligned)
        << tile;
  }
}

TEST_P(OnGpu, LargeBatchInvariantRowsKeepTheirBits) {
  constexpr Index rows = 2048;
  constexpr Index n = 136;
  constexpr Index k = 3000;
  const Options options{.batch_invariant = true};
  for (const Types types : {Types{DType::bf16, DType::bf16, f32}, Types{f32}, Types{f64}}) {
    const Array a = array(types.a, {rows, k}, {}, Fill::wide);
    const Array b = array(types.b, {k, n}, {}, Fill::wide);
    const Array whole(types.c, {rows, n});
    run({a, b, whole, options});
    const auto expect_same_bits = [&](const Backend& forced, const Dims& lead, const Array& right,
                                      const Layout& order) {
      const Dims shape = join(lead, {n});
      const Call part{laid_out(a, join(lead, {k}), order), right,
                      Array(types.c, shape, strides_for(shape, layout(Strides::blas, false))),
                      options};
      target().run(forced, part);
      EXPECT_TRUE(part.c.bits() == laid_out(whole, shape, {}).bits())
          << target().explain(forced, part).describe() << "\nagainst\n"
          << target().explain(backend(), {a, b, whole, options}).describe();
    };
    for (const Index m : {1, 2, 3, 8, 9, 16, 17, 32, 64, 65, 128, 129, 256, 300, 1000}) {
      expect_same_bits(backend(), {m}, b, {});
    }
    for (const Dims& lead : {Dims{}, {1}, {5}, {70}, {40, 1}, {3, 7}, {2, 3, 20}}) {
      const Array other = laid_out(b, b.shape, layout(pick({Strides::blas, Strides::any}), false));
      expect_same_bits(backend(), lead, other, layout(pick({Strides::blas, Strides::any}), false));
    }
    for (int tile = 0; tile < 12; ++tile) {
      expect_same_bits(*target().gpu_variant(tile, 4).backend, {70}, b, {});
    }
  }
}

}  // namespace
}  // namespace matloom::test
