// A real operand beside a complex one, and c64 beside c128. The CPU multiplies the components of
// the first kind with its kernels for real numbers.
#include <limits>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

/// The second and the third are complex.
Types mixed_types(Maker& maker) {
  using enum DType;
  return maker.pick<Types>({{f32, c64, c64},
                            {f64, c128, c128},
                            {f32, c128, c128},
                            {f64, c64, c128},
                            {i16, c64, c64},
                            {f64, c128, c64},
                            {c64, c128, c128}});
}

Types on_either_side(Maker& maker, Types x) { return maker.one_in(2) ? x : Types{x.b, x.a, x.c}; }

/// Most calls lose the conjugations and complex scalars that rule components out.
void mostly_simplify(Maker& maker, Call& call) {
  if (maker.one_in(4)) return;
  if (!call.sparse_a) call.a.conjugate = false;
  if (!call.sparse_b) call.b.conjugate = false;
  for (Scalar* x : {&call.options.alpha, &call.options.beta}) {
    if (x->value().imag() != 0) *x = -2;
  }
}

bool has_in_route(const Explanation& plan, const char* words) {
  return plan.summary.text.find(words) != std::string::npos;
}

TEST_P(EveryCpuIsa, RealTimesComplex) {
  int by_components = 0;
  for (int i = 0; i < 200; ++i) {
    Call product = call(on_either_side(*this, mixed_types(*this)),
                        {pick({1, 1, 2, 9, 37}), pick({1, 1, 2, 9, 37}), pick({1, 5, 40})},
                        pick({Strides::row_major, Strides::blas, Strides::any}),
                        pick({Fill::small, Fill::wide}), pick({Dims{}, Dims{}, Dims{2, 3}}));
    mostly_simplify(*this, product);
    if (one_in(6)) product.options.dtype = DType::c64;
    ASSERT_TRUE(is_right(product));
    if (has_in_route(target().explain(backend(), product), "by components")) ++by_components;
  }
  EXPECT_GT(by_components, 30);
}

TEST_P(EveryCpuIsa, DotProductsWidenSinglePrecision) {
  using enum DType;
  for (const Types types : {Types{f32, f64, f64}, {c64, c128, c128}}) {
    for (Index n = 1; n <= 4; ++n) {
      // 15 rows take every height of kernel.
      for (const Index k : {32, 33, 39}) {
        const Call product = call(types, {15, n, k}, Strides::row_major, Fill::wide);
        const cpu::Machine machine{target().isa, 1, large_l2_bytes};
        ASSERT_TRUE(is_right(product, {{"dots", cpu::make_backend(machine, cpu::Force::dots)}}));
      }
    }
  }
}

TEST_P(EveryCpuIsa, ComponentsAsItemsOfABatch) {
  using enum DType;
  for (const Triangle triangle : {Triangle::full, Triangle::lower, Triangle::upper}) {
    const Types types = on_either_side(*this, {f64, c128, c128});
    const Call product{array(types.a, {70, 90}, {}, Fill::wide),
                       array(types.b, {90, 70}, {.column_major = true}, Fill::wide),
                       array(types.c, {70, 70}, {}, Fill::wide),
                       {.alpha = 0.3, .beta = 0.7, .triangle = triangle},
                       false};
    if (triangle == Triangle::full) {
      ASSERT_TRUE(has_in_route(target().explain(backend(), product), "by components"));
      ASSERT_TRUE(ignores_thread_count(product));
    }
    ASSERT_TRUE(is_right(product));
  }
}

TEST_P(EveryCpuIsa, AKeptPlanGoesByComponents) {
  using enum DType;
  const auto problem = [](const Call& x) { return make_problem(x.a, x.b, x.c, x.options); };
  const auto of_vector = [](std::complex<double> x) {
    return Call{ones(f32, {9, 40}), Array(c128, {40}).with({x}), Array(c128, {9})};
  };
  const Call first = of_vector({1, 2}), second = of_vector({3, -1});
  const std::unique_ptr<BackendPlan> kept = backend().prepare(problem(first));
  EXPECT_NE(kept->summary().text.find("by components"), std::string::npos);
  kept->run(problem(second));
  EXPECT_EQ(second.c.values(), Values(9, {120, -40}));
}

TEST_P(EveryCpuIsa, ARealMatrixKeepsAnInfinityInItsComponent) {
  using enum DType;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const SparseArray sparse(f64, 2, 2, {{0, 0, 1}, {0, 1, 1}, {1, 0, 1}, {1, 1, 1}});
  const Array b = Array(c128, {2}).with({std::complex<double>(infinity, 1), 1.0});
  const auto c = [] { return Array(c128, {2}); };
  for (const Call& product : {Call{ones(f64, {2, 2}), b, c()}, times(sparse.operand, b, c()),
                              times(transposed(sparse.operand), b, c())}) {
    run(product);
    EXPECT_EQ(product.c.values(), Values(2, {infinity, 1}));
  }
}

// The rows are long enough for several blocks of converted values, and one is cut into pieces.
TEST_P(EverySparseRoute, SparseRealTimesComplex) {
  if (target().is_gpu()) GTEST_SKIP() << "it converts the values, as for any other types";
  for (int i = 0; i < 40; ++i) {
    const Types types = one_in(5) ? on_either_side(*this, mixed_types(*this)) : mixed_types(*this);
    std::vector<Index> lengths(pick({5, 700}));
    for (Index& length : lengths) length = between(0, 12);
    if (one_in(2)) std::ranges::copy(std::array{3000, 4096, 5000}, lengths.begin() + 1);
    const SparseArray s =
        stored_as(*this, every_storage[i % every_storage.size()], types.a, std::ssize(lengths), 12,
                  entries_in_rows(*this, types.a, lengths, 12));
    Call product = sparse_call(
        *this, s, pick({Side::left, Side::right}),
        {types.b, types.c, pick({-1, -1, 3, 19}), pick({Strides::row_major, Strides::any})});
    mostly_simplify(*this, product);
    if (one_in(6)) product.options.dtype = DType::c64;
    ASSERT_TRUE(is_right(product));
  }
}

}  // namespace
}  // namespace matloom::test
