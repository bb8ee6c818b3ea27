// Long sums: what each route plans for them, and what the emulated kernels compute.
#include "support/long_sums.hpp"

#include "emulator.hpp"
#include "gpus.hpp"

namespace matloom::gpu {
namespace {

using enum DType;
using test::Call;
using test::Types;

Plan plan(Types types, test::Sizes s, const Gpu& gpu, const Options& options = {}) {
  const auto matrix = [](DType type, Index rows, Index cols, Index number) {
    alignas(64) static std::byte memory[192];
    return Operand{memory + 64 * number, type, {rows, cols}, {cols, 1}, Device::cuda()};
  };
  return make_plan(make_problem(matrix(types.a, s.m, s.k, 0), matrix(types.b, s.k, s.n, 1),
                                matrix(types.c, s.m, s.n, 2), options),
                   gpu, {});
}

void emulate_general(const Call& call, int tile) {
  const Problem p = make_problem(call.a, call.b, call.c, call.options);
  emulate(p, turing, {Force::Route::general, tile, 1});
}

TEST(LongSums, EveryRouteSumsBytesInPartsThatCannotWrap) {
  for (const Gpu& gpu : {turing, desktop, h100}) {
    for (const Index m : {1, 8, 5000}) {
      for (const Index k : {259, 33025, 33026, 70000}) {
        const Plan found = plan({u8, i8, DType::bf16}, {m, 5000, k}, gpu);
        ASSERT_TRUE(found.total);
        EXPECT_EQ(found.total->sum, f64);
        EXPECT_LE(found.total->parts.length, longest_byte_sum);
      }
    }
  }
  EXPECT_FALSE(plan({u8, u8, f32}, {5000, 5000, 33025}, h100).total);
}

TEST(LongSums, TensorCoresStartAnewWhereverTheRowLies) {
  for (const Gpu& gpu : {desktop, h100}) {
    EXPECT_FALSE(plan(DType::f16, {4096, 4096, longest_engine_chain}, gpu).total);
    for (const Index m : {8, 24, 40000}) {
      const test::Sizes sizes{m, 40000, 1000000};
      EXPECT_LE(plan(DType::f16, sizes, gpu).total.value().parts.length, longest_engine_chain);
      const TotalArguments total =
          plan(DType::f16, sizes, gpu, {.batch_invariant = true}).total.value();
      EXPECT_EQ(total.parts.length, 62528);
      EXPECT_EQ(total.threads, 1);
    }
  }
}

TEST(LongSums, NoLaneOfADotProductHasALongChain) {
  const auto args = std::get<SkinnyArguments>(plan(f32, {1, 1000000, 1000000}, turing).multiply);
  EXPECT_LE(args.problem.parts.length, longest_chain * args.dots.k_threads);
}

TEST(LongSums, EmulatedBytesAreRoundedOnce) {
  test::Maker maker;
  for (const Types types : test::rounded_byte_types) {
    for (const Index k : {258, 259, 3000, 70000}) {
      const test::LongBytes x(maker, types, {2, 3, k});
      emulate_general(x.call, 0);
      EXPECT_TRUE(x.is_rounded_once()) << name_of(types.a) << ", K = " << k;
    }
  }
}

// 2^24 + 2^16 + 1 lies just above a tie of bf16, and f32 would round it to that tie.
TEST(LongSums, EmulatedBytesAreNotRoundedToF32OnTheWayToBf16) {
  std::vector<test::Number> line(1028, 128);
  line.emplace_back(1);
  const Call x = test::repeated_lines({u8, u8, DType::bf16}, {1, 1, 1029}, line, line);
  emulate_general(x, 0);
  EXPECT_EQ(x.c.values()[0], 0x1p24 + 0x1p17);
}

TEST(LongSums, AMillionEmulatedTenths) {
  for (const DType type : {f32, c64}) {
    const Call x = test::repeated_lines(type, {1, 2, 1000000}, {1}, {0.1});
    emulate_general(x, 0);
    EXPECT_LT(test::error_from(x.c, 100000), 1e-4);
  }
}

TEST(LongSums, EmulatedTilesStartNewChainsWhereThreadsDo) {
  test::Maker maker;
  for (const DType type : {f32, c64}) {
    const Call x =
        maker.call(type, {2, 3, longest_chain + 37}, test::Strides::row_major, test::Fill::wide);
    const auto bits = [&](int tile) {
      const Call y{x.a, x.b, test::Array(type, x.c.shape)};
      emulate_general(y, tile);
      return y.c.bits();
    };
    EXPECT_EQ(bits(0), bits(1));
  }
}

}  // namespace
}  // namespace matloom::gpu
