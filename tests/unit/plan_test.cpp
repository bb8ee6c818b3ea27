// `Plan`: running one plan on other addresses, and from several threads.
#include <functional>
#include <thread>

#include "matloom/matloom.hpp"
#include "selftest/compare.hpp"
#include "selftest/maker.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

std::string fault_of(const Plan& plan, const Call& call) {
  const Judge judge(call);
  plan.run(call.a, call.b, call.c);
  return judge.find_fault();
}

Plan plan_for(const Call& call) { return plan(call.a, call.b, call.c, call.options); }

/// The same view of other memory with other values, perhaps aligned otherwise.
Array moved(Maker& maker, const Array& x) {
  Array other(x.dtype, x.shape, x.strides, maker.pick({Place::front, Place::back, Place::inside}));
  other.conjugate = x.conjugate;
  return other.with({maker.number(x.dtype, Fill::small), 1, 3, 0, 2});
}

TEST(Plan, RunsOnOtherMemory) {
  Maker maker;
  for (int i = 0; i < 300; ++i) {
    const Sizes sizes{maker.between(0, 20), maker.between(1, 40), maker.between(0, 20)};
    const Call planned = maker.call(maker.pick({f32, f64, c64, i8, DType::bf16}), sizes,
                                    Strides::any, Fill::small, {maker.between(1, 3)});
    const Plan p = plan_for(planned);
    ASSERT_EQ(fault_of(p, planned), "") << describe(planned);
    const Call other{moved(maker, planned.a), moved(maker, planned.b), moved(maker, planned.c),
                     planned.options};
    ASSERT_EQ(fault_of(p, other), "") << describe(other);
  }
}

TEST(Plan, KeepsItsBiasAndActivation) {
  Maker maker;
  for (int i = 0; i < 30; ++i) {
    Call call = maker.call(f32, {9, 12, 7}, Strides::any, Fill::small, {2});
    maker.make_layer(call, Strides::any);
    if (call.bias) call.options.bias = *call.bias;
    const Plan p = plan_for(call);
    for (Array* x : {&call.a, &call.b, &call.c}) *x = moved(maker, *x);
    ASSERT_EQ(fault_of(p, call), "") << describe(call);
  }
}

TEST(Plan, NoticesChangedAliasing) {
  Maker maker;
  const auto fresh = [&] { return maker.array(f64, {2, 16, 16}, {}).view({16, 16}, {16, 1}); };
  // 16 rows of 16 doubles keep every view aligned alike, so only the aliasing changes.
  const std::vector<std::function<Call(const Array&)>> aliasings{
      [&](const Array& x) {
        return Call{x, transposed(fresh()), fresh()};
      },
      [&](const Array& x) {
        return Call{x, transposed(x), fresh()};
      },
      [&](const Array& x) {
        return Call{x, transposed(x), x};
      },
      [&](const Array& x) {
        return Call{fresh(), transposed(x), x.view({16, 16}, {16, 1}, 64)};
      }};
  for (int repeat = 0; repeat < 10; ++repeat) {
    for (const auto& planned : aliasings) {
      const Plan p = plan_for(planned(fresh()));
      for (const auto& given : aliasings) ASSERT_EQ(fault_of(p, given(fresh())), "");
    }
  }
}

TEST(Plan, RefusesOperandsThatDoNotFit) {
  const Array a = ones(c64, {2, 4});
  const Array b = ones(c64, {4, 3});
  const Array c = ones(c64, {2, 3});
  const Plan p = plan(a, b, c);
  Array on_gpu = b;
  on_gpu.device = Device::cuda();
  Array null = b;
  null.data = nullptr;
  EXPECT_TRUE(is_refused([&] { p.run(ones(c64, {2, 5}), b, c); }, {"A", "(2, 5)", "(2, 4)"}));
  EXPECT_TRUE(is_refused([&] { p.run(a, ones(f64, {4, 3}), c); }, {"B", "f64", "c64"}));
  EXPECT_TRUE(is_refused([&] { p.run(a, b, c.view({2, 3}, {1, 2})); }, {"C", "(1, 2)", "(3, 1)"}));
  EXPECT_TRUE(is_refused([&] { p.run(conjugated(a), b, c); }, {"A", "conjugated"}));
  EXPECT_TRUE(is_refused([&] { p.run(a, on_gpu, c); }, {"B", "cuda:0"}));
  EXPECT_TRUE(is_refused([&] { p.run(a, null, c); }, {"B", "null"}));
  EXPECT_EQ(c.values(), Values(6, 1));
}

TEST(Plan, IgnoresTheStrideOfAUnitAxis) {
  const Array a = ones(f32, {1, 4});
  const Call call{a.view({1, 4}, {-77, 1}), ones(f32, {4, 3}), Array(f32, {1, 3})};
  EXPECT_EQ(fault_of(plan(a, call.b, call.c), call), "");
}

TEST(Plan, DescribesItselfWithoutTouchingElements) {
  const Array fenced(f32, {1}, {1}, Place::back);
  const Array x = fenced.view({70, 70}, {70, 1}, 1);
  const Plan p = plan(x, x, x);
  EXPECT_GE(p.workspace_bytes(), sizeof(float) * 70 * 70);
  for (const std::string& word : std::initializer_list<std::string>{
           "f32", "M=70", "copied", std::to_string(p.workspace_bytes())}) {
    EXPECT_NE(p.describe().find(word), std::string::npos) << p.describe();
  }
}

TEST(Threads, CallersShareThePoolAndAPlan) {
  const int before = get_num_threads();
  Maker maker;
  const Array a = maker.array(f32, {150, 170}, {});
  const Array b = maker.array(f32, {170, 190}, {});
  const Plan shared = plan(a, b, Array(f32, {150, 190}));
  std::vector<std::jthread> callers(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers[caller] = std::jthread([&, caller] {
      const Call call{a, b, Array(f32, {150, 190})};
      const Judge judge(call);
      for (int i = 0; i < 20; ++i) {
        judge.restore();
        set_num_threads(1 + (caller + i) % 4);
        i % 2 == 0 ? shared.run(a, b, call.c) : matmul(a, b, call.c);
        ASSERT_EQ(judge.find_fault(), "");
      }
    });
  }
  callers.clear();
  set_num_threads(before);
  EXPECT_EQ(get_num_threads(), before);
}

}  // namespace
}  // namespace matloom::test
