// Every type through the emulated kernels, with the copies before them and the sum of parts after.
#include <gtest/gtest.h>

#include "emulator.hpp"
#include "selftest/compare.hpp"
#include "selftest/maker.hpp"

namespace matloom::gpu {
namespace {

using enum DType;
using test::Call;
using test::Fill;
using test::Types;

/// One for each kernel's element types, and results that are narrower or wider than the inputs.
constexpr Types ready_types[] = {boolean,
                                 {i8, u8, i8},
                                 {i8, u8, i32},
                                 {boolean, i8, u32},
                                 {u8, i8, i16},
                                 i16,
                                 i32,
                                 i64,
                                 DType::f16,
                                 DType::bf16,
                                 {DType::f16, DType::f16, f32},
                                 {DType::bf16, DType::bf16, f32},
                                 {f32, f32, DType::bf16},
                                 f32,
                                 {f64, f64, DType::f16},
                                 f64,
                                 c64,
                                 {c128, c128, c64},
                                 c128};

constexpr Force small(int tile = -1) { return {Force::Route::small, tile}; }
constexpr Force general(int tile, int parts = 0) { return {Force::Route::general, tile, parts}; }

class EmulatedTypes : public testing::Test, public test::Maker {
 protected:
  static std::string run(const Call& call, Force force) {
    const Problem p = make_problem(call.a, call.b, call.c, call.options);
    return emulate(p, {.multiprocessors = 2, .lanes = 0, .has_engine = true, .fast_f64 = true},
                   force);
  }

  /// Returns the route.
  static std::string check(const Call& call, Force force) {
    const test::Judge judge(call);
    std::string route = run(call, force);
    EXPECT_EQ(judge.find_fault(), "") << describe(call) << "\n" << route;
    return route;
  }

  Call draw(Types types, test::Sizes sizes, const Dims& batch = {}) {
    return call(types, sizes, pick({test::Strides::blas, test::Strides::any}),
                pick({Fill::small, Fill::wide}), batch);
  }

  /// A times its own transpose, conjugated if it is complex.
  Call draw_mirrored(Types types, Index side, Index k) {
    Call x = draw({types.a, types.a, types.c}, {side, side, k}, {2});
    x.b = x.a.view({2, k, side}, {x.a.strides[0], x.a.strides[2], x.a.strides[1]});
    x.b.conjugate = !x.a.conjugate;
    return x;
  }
};

TEST_F(EmulatedTypes, EveryGeneralTile) {
  for (const Types types : ready_types) {
    check(draw(types, {between(1, 9), between(1, 9), between(0, 9)}, {2, 5}), general(0));
    check(draw(types, {between(65, 70), between(1, 64), between(1, 40)}), general(1));
    check(draw(types, {between(60, 70), between(125, 135), between(9, 20)}), general(2));
  }
}

TEST_F(EmulatedTypes, EverySmallTile) {
  for (const Types types : ready_types) {
    for (int tile = 0; tile < 7; ++tile) {
      const test::Sizes sizes{between(1, 19), between(1, 19), between(0, 19)};
      check(draw(types, sizes, {between(1, 2), between(1, 7)}), small(tile));
    }
  }
}

TEST_F(EmulatedTypes, LongMatricesAreCut) {
  for (const Types types : ready_types) {
    check(draw(types, {between(100, 300), between(1, 9), between(1, 9)}), small());
    check(draw(types, {between(1, 9), between(100, 300), between(1, 9)}), small());
  }
}

TEST_F(EmulatedTypes, UnalignedHalvesAreCutForTheTensorCores) {
  for (const Types types : {Types{DType::bf16}, {DType::f16, DType::f16, f32}}) {
    for (const auto [m, n, k] :
         {test::Sizes{131, 35, 77}, {33, 131, 77}, {37, 35, 33}, {63, 63, 63}}) {
      const Call x{array(types.a, {2, m, k}, {}),
                   array(types.b, {2, k, n}, {.column_major = n > m}),
                   array(types.c, {2, m, n}, {}),
                   {.alpha = 2, .beta = m == 131 ? 1 : 0}};
      EXPECT_NE(check(x, small()).find("matrix engine"), std::string::npos);
    }
  }
}

TEST_F(EmulatedTypes, OneViewAsBothInputsIsStagedOnce) {
  for (const Types types : ready_types) {
    const Index side = between(2, 13);
    check(draw_mirrored(types, side, between(1, 13)), small());
    Call x = draw({types.a, types.a, types.c}, {side, side, side}, {5});
    x.b = x.a;
    check(x, small());
  }
}

TEST_F(EmulatedTypes, APlanForOneViewRunsWithTwo) {
  Call x = call(f32, {5, 5, 5}, test::Strides::row_major, Fill::small, {64});
  x.options.alpha = 1;
  const Platform& platform = next_platform();
  const Plan plan =
      make_plan(make_problem(x.a, x.a, x.c, x.options), platform.find_gpu({}), small());
  ASSERT_TRUE(std::get<SmallArguments>(plan.multiply).twins);
  const test::Judge judge(x);
  run_steps(platform, make_problem(x.a, x.b, x.c, x.options), plan);
  EXPECT_EQ(judge.find_fault(), "");
}

TEST_F(EmulatedTypes, InvariantBitsDependOnNeitherKernelNorOrder) {
  for (const DType type : {DType::f16, DType::bf16, c64, c128}) {
    const Call x = call(type, {15, 14, 23}, test::Strides::blas, Fill::wide, {2});
    const auto bits = [&](Force force, bool column_major) {
      Call y{x.a, x.b, array(type, x.c.shape, {column_major}), {.batch_invariant = true}};
      run(y, force);
      return y.c.bits();
    };
    const std::vector<std::byte> first = bits(small(), false);
    for (const Force force : {small(), general(0), general(1, 2)}) {
      EXPECT_EQ(bits(force, true), first) << name_of(type);
    }
  }
}

TEST_F(EmulatedTypes, PartsOfK) {
  for (const Types types : ready_types) {
    check(draw(types, {between(1, 9), between(1, 9), between(200, 400)}, {3}), general(0, 20));
    check(draw(types, {between(1, 30), between(1, 30), between(33, 60)}), general(1, 3));
  }
}

TEST_F(EmulatedTypes, BytesReachRealResultsThroughIntegerParts) {
  for (const DType c : {f32, DType::f16, DType::bf16}) {
    check(draw({i8, u8, c}, {between(1, 9), between(1, 9), 300}, {3}), general(0, 1));
    check(draw_mirrored({i8, i8, c}, 11, 300), general(0, 2));
  }
}

TEST_F(EmulatedTypes, TrianglesAndMirrors) {
  for (const Types types : ready_types) {
    const Force force = general(static_cast<int>(between(0, 2)), static_cast<int>(between(1, 2)));
    const Index side = one_in(3) ? 67 : 11;
    check(draw_mirrored(types, side, 18), force);
    Call x = draw(types, {side, side, 18});
    x.options.triangle = pick({Triangle::lower, Triangle::upper});
    check(x, force);
  }
}

TEST_F(EmulatedTypes, MixedTypesAreRepacked) {
  const auto type_up_to = [&](DType most) {
    return static_cast<DType>(between(0, static_cast<int>(most)));
  };
  for (int i = 0; i < 60; ++i) {
    const DType c = type_up_to(c128);
    const DType last_of_kind[] = {boolean, u64, f64, c128};
    const DType most = last_of_kind[static_cast<int>(kind_of(c))];
    Call x = draw({type_up_to(most), type_up_to(most), c},
                  {between(1, 20), between(1, 20), between(1, 40)}, {between(1, 2)});
    if (one_in(4)) x.options.dtype = c;
    check(x, general(0));
  }
}

TEST_F(EmulatedTypes, CopiesAlongKTurnEveryElementSize) {
  for (const Types types : {Types{i8},
                            {i8, i16, i16},
                            Types{DType::bf16},
                            {DType::f16, f32, f32},
                            Types{f64},
                            Types{c64},
                            {c64, c128, c128}}) {
    for (int i = 0; i < 4; ++i) {
      const Index side = turned_side(size_of(types.c));
      const Call x =
          draw(types, {between(side / 2, side + 9), 2, between(side / 2, side + 9)}, {2});
      const test::Judge judge(x);
      const Problem p = make_problem(x.a, x.b, x.c, x.options);
      if (p.k == 0) continue;
      Problem packed = p;
      Plan plan;
      plan.copy_a = plan_repack(packed, Which::a, types.c, Packing::along_k);
      plan.copy_b = plan_repack(packed, Which::b, types.c, Packing::along_k);
      const Platform& platform = next_platform();
      plan.multiply = plan_general(packed, platform.find_gpu({}), general(0, 1));
      run_steps(platform, p, plan);
      EXPECT_EQ(judge.find_fault(), "") << describe(x);
    }
  }
}

}  // namespace
}  // namespace matloom::gpu
