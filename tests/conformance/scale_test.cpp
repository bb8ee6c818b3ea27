// What only operands larger than the caches, or many threads, reach. A tiny L2 cache brings most of
// it within reach of quick cases.
#include <cstring>

#include "core/fail.hpp"
#include "cpu/isa.hpp"
#include "selftest/compare.hpp"
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;
using cpu::Force;

Variant with_tiny_cache(const Target& target, Force force, int threads) {
  return Target{target.name, target.isa, force}.variant(threads, tiny_l2_bytes);
}

std::string summarize(const Target& target, Force force, const Call& call) {
  return target.explain(*with_tiny_cache(target, force, 1).backend, call).summary.text;
}

/// Whether one thread is right, and more threads leave the same bytes.
testing::AssertionResult is_right_when_shared(const Target& target, Force force, const Call& call) {
  const Judge judge(call);
  std::vector<std::byte> alone;
  for (const int threads : {1, 2, 5, 16, 64}) {
    const Variant variant = with_tiny_cache(target, force, threads);
    judge.restore();
    target.run(*variant.backend, call);
    std::string fault;
    if (threads == 1) {
      fault = judge.find_fault();
      alone.assign(call.c.memory.begin(), call.c.memory.end());
    } else if (std::memcmp(alone.data(), call.c.memory.data(), alone.size()) != 0) {
      fault = "C's bits differ from those of one thread";
    }
    if (!fault.empty()) {
      return testing::AssertionFailure() << fault << "\nwith " << variant.name << "\n"
                                         << describe(call) << "\n"
                                         << target.explain(*variant.backend, call).describe();
    }
  }
  return testing::AssertionSuccess();
}

TEST_P(EveryCpuIsa, ThreadsStreamResultsAroundTheCaches) {
  struct Case {
    Sizes sizes;
    Dims batch;
  };
  for (const DType type : {f32, f64, c64, i32}) {
    for (const auto& [sizes, batch] : {Case{{1, 1, 3}, {5003}},
                                       {{2, 2, 2}, {3001}},
                                       {{3, 2, 4}, {3, 701}},
                                       {{5, 7, 3}, {2, 3, 101}},
                                       {{19, 27, 9}, {37}},
                                       {{9001, 3, 2}, {}},
                                       {{1003, 21, 18}, {}}}) {
      const auto [m, n, k] = sizes;
      // Gaps in A keep the batch axes apart. C starts at any offset from a cache line.
      const Dims shape = join(batch, {m, n});
      const Call product{
          array(type, join(batch, {m, k}), {.pad = batch.size() > 1 ? 1 : 0}),
          array(type, join(batch, {k, n}), {}),
          {type, shape, strides_for(shape, {}), pick({Place::front, Place::back, Place::inside})},
          {.alpha = pick({1, -2})}};
      if (target().isa->vector->stream != nullptr) {
        const std::string route = summarize(target(), Force::small, product);
        ASSERT_NE(route.find("C streamed"), std::string::npos) << route;
      }
      ASSERT_TRUE(is_right_when_shared(target(), Force::small, product));
    }
  }
}

TEST_P(EveryCpuIsa, ThreadsStreamSmallMatricesOfAnyLayout) {
  for (int i = 0; i < 24; ++i) {
    const Index side = pick({2, 4, 12});
    const Index m = one_in(6) ? between(33, 70) : between(1, side);
    const Index n = between(1, side);
    const Index k = between(1, side);
    const Dims batch{between(1, 3), 6000 / (m * k + k * n + m * n) + 17};
    const auto input = [&] { return Dims{one_in(4) ? 1 : batch[0], one_in(4) ? 1 : batch[1]}; };
    const Types types = some_types();
    const Dims a = join(input(), {m, k});
    const Dims b = join(input(), {k, n});
    ASSERT_TRUE(is_right_when_shared(
        target(), Force::small,
        call(types, a, b, join(batch, {m, n}), pick({Strides::row_major, Strides::any}))));
  }
}

TEST_P(EveryCpuIsa, ThreadsShareThinProducts) {
  int split = 0;
  for (const Sizes sizes :
       {Sizes{1, 1100, 130}, {3, 1100, 97}, {13, 1201, 70}, {900, 3, 150}, {5, 7, 9001}}) {
    for (const Strides strides : {Strides::row_major, Strides::any}) {
      const Types types = strides == Strides::any ? some_types() : f64;
      const Call product = call(types, sizes, strides, Fill::wide);
      if (summarize(target(), Force::nothing, product).find(" parts") != std::string::npos) ++split;
      ASSERT_TRUE(is_right_when_shared(target(), Force::nothing, product));
    }
  }
  EXPECT_GT(split, 0) << "no case had its K cut into parts";
}

TEST_P(EveryCpuIsa, ThreadsStreamBPastOneRow) {
  for (const DType type : {f32, f64}) {
    for (const Index k : {8, 12, 23, 24, 41}) {
      for (const int beta : {0, 1, -3}) {
        Call product = call(type, {1, between(300, 364), k}, Strides::row_major, Fill::wide);
        product.a = array(type, {1, k}, {.step = pick({1, 3})});
        product.options = {.alpha = pick({1, -2}), .beta = beta};
        ASSERT_TRUE(is_right_when_shared(target(), Force::nothing, product));
      }
    }
  }
}

TEST_P(EveryCpuIsa, ThreadsKeepTheBitsOfAStreamedB) {
  for (const Index m : {1, 7}) {
    const Call product = call(f64, {m, 1201, 130}, Strides::row_major, Fill::wide);
    ASSERT_TRUE(is_right(product));
    ASSERT_TRUE(ignores_thread_count(product));
  }
}

TEST_P(EveryCpuIsa, ThreadsShareTrianglesAndBroadcastOperands) {
  for (int i = 0; i < 10; ++i) {
    const bool batched = i % 2 == 0;
    const Index m = batched ? between(34, 50) : between(150, 200);
    const Index k = pick({40, batched ? 70 : 270});
    const Dims batch = batched ? Dims{2, 9} : Dims{};
    const Dims shared = batched ? Dims{2, 1} : Dims{};
    const Types types = some_types();
    Call product = call(types, join(i % 4 == 0 ? shared : batch, {m, k}),
                        join(i % 4 == 2 ? shared : batch, {k, m}), join(batch, {m, m}),
                        Strides::blas, Fill::wide);
    product.options.triangle = pick({Triangle::full, Triangle::lower, Triangle::upper});
    if (types.a == types.b && one_in(3)) product.b = transposed(product.a);
    const Force force = pick({Force::nothing, Force::packed, Force::buffered});
    ASSERT_TRUE(is_right_when_shared(target(), force, product));
  }
}

TEST_P(EveryCpuIsa, ThreadsPackAChangedBAgain) {
  const Call product{array(f32, {300, 60}, {}), array(f32, {60, 40}, {}), {f32, {300, 40}}};
  for (const int threads : {1, 5}) {
    const Variant variant = with_tiny_cache(target(), Force::packed, threads);
    for (const int value : {1, 2, 3}) {
      product.b.with({value, -1, 0});
      const Judge judge(product);
      target().run(*variant.backend, product);
      ASSERT_EQ(judge.find_fault(), "") << variant.name;
    }
  }
}

TEST_P(EveryCpuIsa, ThreadsShareASparseProductInStrips) {
  const SparseArray a = random_sparse(*this, f32, 37, 11, 200);
  const Array b = array(f32, {11, 2100}, {.column_major = true});
  const Call product{.a = a.dense(), .b = b, .c = {DType::f16, {37, 2100}}, .sparse_a = a.operand};
  EXPECT_TRUE(is_right_when_shared(target(), Force::nothing, product));
}

// Four bools share a word of the sum, which leaves the last of them eight bits to count blocks in.
TEST_P(EveryCpuIsa, LargeBoolSumsDoNotWrapToFalse) {
  constexpr Index m = 5;
  constexpr Index n = 6;
  constexpr Index beyond_a_block = 4096;
  constexpr Index k = 256 * beyond_a_block;
  std::vector<Number> period(beyond_a_block, 0);
  period[3] = 1;
  const Array row = Array(boolean, {k}).with(period);
  const Array c(boolean, {m, n});
  run({row.view({m, k}, {0, 1}), ones(boolean, {1}).view({k, n}, {0, 0}), c});
  EXPECT_TRUE(all_are(c, 1));
}

TEST_P(EveryCpuIsa, PartialSumsStayWithinTheWorkspaceBound) {
  // A plan touches no element, so the addresses need only keep the operands apart.
  const auto operand = [](Index slot, DType type, const Dims& shape) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return Operand(reinterpret_cast<void*>(slot << 56), type, shape, strides_for(shape, {}));
  };
  const Variant variant = target().variant(1, cpu::this_machine().l2_bytes);
  constexpr Index k = 1 << 20;
  for (const Types types : {Types{f64, i8, f64}, {i8, i8, i64}, {c128, u8, c128}}) {
    for (const Index n : {1 << 14, 1 << 18}) {
      const Explanation plan = explain(
          *variant.backend, make_problem(operand(1, types.a, {16, k}), operand(2, types.b, {k, n}),
                                         operand(3, types.c, {16, n}), {}));
      ASSERT_LE(plan.summary.workspace_bytes, std::size_t{64 + 16} << 20) << plan.describe();
    }
  }
}

}  // namespace
}  // namespace matloom::test
