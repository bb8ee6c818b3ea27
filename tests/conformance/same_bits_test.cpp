// What must not change a result's bits: the thread count, and with `batch_invariant` a row's
// company.
#include <algorithm>
#include <cfenv>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

TEST_P(EveryRoute, ThreadsKeepTheBits) {
  const bool for_bf16 = target().name.find("amx") != std::string::npos ||
                        target().only_adds_bf16() ||
                        target().gpu_route == gpu::Force::Route::native;
  const DType type = for_bf16 ? DType::bf16 : DType::f32;
  const auto random_call = [&](Sizes sizes, const Dims& batch) {
    Call product = call({type, type, DType::f32}, sizes, Strides::blas, Fill::wide, batch);
    product.c = array(DType::f32, product.c.shape, layout(Strides::blas, false), Fill::wide);
    product.options = {.alpha = 0.3, .beta = 0.7};
    return product;
  };
  const Call dense = random_call({97, 131, 300}, {});
  const std::string route = target().explain(backend(), dense).summary.text;
  if (!target().is_gpu()) {
    ASSERT_NE(route.find(" threads"), std::string::npos) << "too small for threads: " << route;
  }
  ASSERT_TRUE(ignores_thread_count(dense));
  for (const Sizes sizes : {Sizes{9, 10, 12000}, {1, 300, 500}, {1, 1, 100000}}) {
    ASSERT_TRUE(ignores_thread_count(random_call(sizes, {})));
  }
  ASSERT_TRUE(ignores_thread_count(random_call({20, 30, 600}, {5})));
  Call gram = random_call({110, 110, 300}, {});
  gram.b = transposed(gram.a);
  ASSERT_TRUE(ignores_thread_count(gram));
}

TEST_P(EveryIsa, ThreadsKeepTheBitsOfEveryType) {
  for (const DType type : {DType::f32, DType::f64, DType::c64, DType::bf16}) {
    for (const Sizes sizes : {Sizes{201, 190, 530}, {12, 17, 20000}, {700, 2, 800}}) {
      Call product = call(type, sizes, Strides::blas, Fill::wide);
      product.options.alpha = 0.3;
      ASSERT_TRUE(ignores_thread_count(product));
    }
  }
}

TEST_P(EveryCpuIsa, ThreadsRoundAsTheCallerDoes) {
  const Call product{array(DType::f32, {200, 300}, {}, Fill::wide),
                     array(DType::f32, {300, 250}, {}, Fill::wide),
                     {DType::f32, {200, 250}}};
  run(product);  // starts the workers, in the default mode
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(ignores_thread_count(product));
  std::fesetround(FE_TONEAREST);
}

/// `x`'s rows, from `first`, in a new array of the given shape and layout.
Array rows_of(const Array& x, Index first, const Dims& shape, const Layout& layout) {
  Array copy(x.dtype, shape, strides_for(shape, layout));
  const std::byte* from = x.at(first * x.shape.back());
  for (const Index offset : offsets_of(shape, copy.strides)) {
    std::copy_n(from, size_of(x.dtype), copy.at(offset));
    from += size_of(x.dtype);
  }
  return copy;
}

TEST_P(EveryRoute, BatchInvariantRowsKeepTheirBits) {
  constexpr Index rows = 48;
  for (const Types types : {Types{DType::f32},
                            {DType::bf16, DType::bf16, DType::f32},
                            Types{DType::bf16},
                            Types{DType::c64}}) {
    for (const auto& [n, k] : {std::pair<Index, Index>{1, 70}, {5, 7}, {37, 90}, {6, 1100}}) {
      const Options options{
          .alpha = pick({1.0, 0.3}), .beta = pick({0.0, 1.0, 0.7}), .batch_invariant = true};
      const Array a = array(types.a, {rows, k}, {}, Fill::wide);
      const Array b = array(types.b, {k, n}, {}, Fill::wide);
      const Array start = array(types.c, {rows, n}, {}, Fill::wide);
      const Array whole = rows_of(start, 0, {rows, n}, {});
      run({a, b, whole, options});
      for (const Dims& lead : {Dims{}, {1}, {2}, {17}, {40}, {5, 1}, {3, 4}}) {
        const Index first = between(0, 8);
        const auto any_layout = [&] { return layout(pick({Strides::blas, Strides::any}), false); };
        const Call part{rows_of(a, first, join(lead, {k}), any_layout()),
                        rows_of(b, 0, {k, n}, any_layout()),
                        rows_of(start, first, join(lead, {n}), any_layout()), options};
        run(part);
        ASSERT_TRUE(part.c.bits() == rows_of(whole, first, part.c.shape, {}).bits())
            << target().explain(backend(), part).describe() << "\nagainst\n"
            << target().explain(backend(), {a, b, whole, options}).describe();
      }
    }
  }
}

TEST_P(EveryIsa, BatchInvariantRowsOfAMirroredProduct) {
  for (const DType type : {DType::f32, DType::c64}) {
    const Options options{.alpha = 0.3, .batch_invariant = true};
    const Array a = array(type, {40, 700}, {}, Fill::wide);
    const Array whole(type, {40, 40});
    const Array most(type, {39, 40});
    run({a, conjugated(transposed(a)), whole, options});
    run({a.view({39, 700}, a.strides), conjugated(transposed(a)), most, options});
    EXPECT_TRUE(most.bits() == whole.view({39, 40}, whole.strides).bits()) << name_of(type);
  }
}

TEST_P(EveryRoute, BatchInvariantProductsAreRight) {
  for (int i = 0; i < 20; ++i) {
    const Sizes sizes{pick({1, 3, 18}), pick({1, 5, 35}), pick({2, 40, 600})};
    Call product = call(some_types(), sizes, Strides::any, Fill::small, {between(1, 2)});
    product.options.batch_invariant = true;
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryCpuIsa, WorkspaceIsBoundedWhateverTheSizes) {
  using enum DType;
  constexpr Index huge = 1'000'000;
  // A plan touches no element, so the addresses need only keep the operands apart.
  const auto operand = [](Index slot, DType type, const Dims& shape, const Layout& order) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return Operand(reinterpret_cast<void*>(slot << 56), type, shape, strides_for(shape, order));
  };
  for (const int threads : {1, 16}) {
    const Variant variant = target().variant(threads, cpu::this_machine().l2_bytes);
    for (const Types types : {Types{f32},
                              Types{c128},
                              Types{DType::bf16},
                              Types{i8},
                              {u8, i8, i32},
                              {f64, f32, DType::f16}}) {
      for (int i = 0; i < 1000; ++i) {
        const auto extent = [&] { return pick<Index>({1, 8, 100, 700, 5000, huge}); };
        const Index batch = pick({1, 1, 100});
        const Index m = extent();
        const Index n = one_in(4) ? m : extent();
        const Index k = extent();
        const auto order = [&] { return layout(pick({Strides::blas, Strides::any}), false); };
        const Operand a = operand(1, types.a, {batch, m, k}, order());
        const bool mirrored = m == n && types.a == types.b && one_in(2);
        const Operand b = mirrored ? transposed(a) : operand(2, types.b, {batch, k, n}, order());
        Options options = scalars(types.c);
        options.batch_invariant = one_in(4);
        const Explanation plan =
            explain(*variant.backend,
                    make_problem(a, b, operand(3, types.c, {batch, m, n}, order()), options));
        ASSERT_LE(plan.summary.workspace_bytes, std::size_t{64U + 16U * threads} << 20)
            << threads << " threads\n"
            << plan.describe();
      }
    }
  }
}

}  // namespace
}  // namespace matloom::test
