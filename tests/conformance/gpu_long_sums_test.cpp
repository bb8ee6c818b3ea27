// Sums too long for one f32 accumulator, on every route of the GPU.
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/long_sums.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Each tile with K left whole, as it is when C alone fills the GPU, and the planner's own choice.
std::vector<Variant> whole_and_free(const Target& target) {
  return {target.gpu_variant(0, 1), target.gpu_variant(1, 1), target.gpu_variant(2, 1),
          target.gpu_variant(-1, 0)};
}

SparseArray one_row(Maker& maker, DType type, const Values& values) {
  std::vector<Entry> entries;
  entries.reserve(values.size());
  for (const auto value : values) entries.push_back({0, std::ssize(entries), value.real()});
  return stored_as(maker, Storage::csr, type, 1, std::ssize(values), entries);
}

TEST_P(EveryGpuRoute, LongSumsOfBytesAreRoundedOnce) {
  for (const Types types : rounded_byte_types) {
    for (const Sizes sizes : {Sizes{4, 4, 258},
                              {9, 40, 259},
                              {1, 70, 3008},
                              {70, 72, 3008},
                              {70, 72, 33025},
                              {3, 2, 70000},
                              {20, 72, 70000}}) {
      LongBytes x(*this, types, sizes);
      x.call.scalars_on_device = one_in(2);
      x.call.options.batch_invariant = one_in(3);
      for (const Variant& variant : whole_and_free(target())) {
        x.call.c.with({0});
        target().run(*variant.backend, x.call);
        ASSERT_TRUE(x.is_rounded_once()) << target().explain(*variant.backend, x.call).describe();
      }
    }
  }
}

TEST_P(EveryGpuRoute, LongSumsOfBytesInAnyLayout) {
  for (int i = 0; i < 30; ++i) {
    const Index m = pick({1, 3, 20, 140});
    Call x = call(rounded_byte_types[i % std::size(rounded_byte_types)],
                  {m, one_in(2) ? m : pick({4, 72}), between(259, 400)},
                  pick({Strides::blas, Strides::any}), Fill::small, one_in(3) ? Dims{2} : Dims{});
    if (x.a.shape == transposed(x.b).shape && x.a.dtype == x.b.dtype) {
      if (one_in(2)) x.b = transposed(x.a);
      if (one_in(3)) x.options.triangle = Triangle::upper;
    }
    ASSERT_TRUE(is_right(x));
  }
}

TEST_P(EveryGpuRoute, LongSumsOfTenths) {
  constexpr Index k = 1000000;
  for (const Types types : {Types(f32), Types(c64), {DType::bf16, DType::bf16, f32}}) {
    for (const Index m : {2, 40}) {
      Call x = repeated_lines(types, {m, 8, k}, {1}, {0.1});
      x.options.batch_invariant = one_in(3);
      const auto exact = x.b.view({1}, {1}).values()[0] * double{k};
      for (const Variant& variant : whole_and_free(target())) {
        x.c.with({0});
        target().run(*variant.backend, x);
        ASSERT_LT(error_from(x.c, exact), 1e-4) << target().explain(*variant.backend, x).describe();
      }
    }
  }
}

TEST_P(EveryGpuRoute, LongSumsKeepTheirBitsWhateverMIs) {
  for (const DType type : {DType::f16, f32}) {
    constexpr Index k = 140001;
    const Array a = array(type, {k}, {}, Fill::wide);
    const Array b = array(type, {k, 3}, {}, Fill::wide);
    const auto first_row = [&](Index m) {
      const Call x{a.view({m, k}, {0, 1}), b, Array(f32, {m, 3}), {.batch_invariant = true}};
      run(x);
      return x.c.view({3}, {1}).bits();
    };
    EXPECT_EQ(first_row(1), first_row(5000));
  }
}

TEST_P(EveryGpuSparseRoute, LongSumsOfBytesAreRoundedOnce) {
  for (const Types types : rounded_byte_types) {
    const LongBytes x(*this, types, {1, pick({1, 8}), 70000});
    const SparseArray s = one_row(*this, types.a, x.call.a.values());
    Call product = times(s.operand, x.call.b, x.call.c);
    product.scalars_on_device = one_in(2);
    run(product);
    EXPECT_TRUE(x.is_rounded_once()) << name_of(types.a) << " into " << name_of(types.c);
  }
}

TEST_P(EveryGpuSparseRoute, LongSumsOfTenths) {
  constexpr Index k = 3000000;
  const SparseArray s = one_row(*this, f32, Values(k, 0.1));
  for (const bool invariant : {false, true}) {
    for (const Index n : {1, 32}) {
      const Array c(f32, {1, n});
      run(times(s.operand, ones(f32, {n}).view({k, n}, {0, 1}), c, {.batch_invariant = invariant}));
      EXPECT_LT(error_from(c, 0.1 * k), 1e-4);
    }
  }
}

}  // namespace
}  // namespace matloom::test
