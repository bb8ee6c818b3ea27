// `PackedMatrix`, `grouped_matmul`, scales and fp8, through the public interface.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "matloom/matloom.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

template <class T>
void check_fp8(float largest, float least) {
  const auto from_bits = [](int bits) -> float {
    return std::bit_cast<T>(static_cast<std::uint8_t>(bits));
  };
  EXPECT_EQ(from_bits(1), least);
  int bits = 0;
  for (; from_bits(bits) < largest; ++bits) {
    const float low = from_bits(bits), high = from_bits(bits + 1), middle = (low + high) / 2;
    ASSERT_LT(low, high);
    ASSERT_EQ(from_bits(bits | 0x80), -low);
    ASSERT_EQ(T(-low).bits, bits | 0x80);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(from_bits(bits), largest);
  EXPECT_TRUE(std::isnan(T(std::nanf(""))));
}

TEST(Fp8, RoundsToNearestEven) {
  check_fp8<matloom::f8e4m3>(448, 0x1p-9F);
  check_fp8<matloom::f8e5m2>(57344, 0x1p-16F);
  EXPECT_TRUE(std::isnan(matloom::f8e4m3(1e9F)));
  EXPECT_EQ(matloom::f8e5m2(-1e9F), -std::numeric_limits<float>::infinity());
}

TEST(PackedMatrix, MovesNoWeightByMoreThanHalfAStep) {
  constexpr Index k = 700, n = 19;
  const Array w = Maker().array(DType::f32, {k, n}, {}, Fill::wide), back(DType::f32, {k, n});
  const Values before = w.values();
  for (const auto& [quantize, steps] : {std::pair{Quantize::int8, 255}, {Quantize::int4, 15}}) {
    for (const Index group : {32, 320, 1024}) {
      PackedMatrix(w, {quantize, group}).dequantize(back);
      const Values after = back.values();
      for (Index at = 0; at < k * n; ++at) {
        double low = 1, high = -1;
        for (Index i = at / n / group * group, end = std::min(i + group, k); i < end; ++i) {
          low = std::min(low, before[i * n + at % n].real());
          high = std::max(high, before[i * n + at % n].real());
        }
        ASSERT_NEAR(after[at].real(), before[at].real(), (high - low) / steps / 2 + 0x1p-22);
      }
    }
  }
}

TEST(PackedMatrix, ServesPlansAndQueues) {
  const float weights[] = {1, 2, 3, 4, 5, 6}, x[] = {1, 10};
  float y[3] = {};
  const View w{weights, {2, 3}}, a{x, {1, 2}};
  const View c{y, {1, 3}};
  const PackedMatrix packed{w};
  const Plan planned = plan(a, packed, c);
  planned.run(a, PackedMatrix{w}, c);
  EXPECT_EQ(y[2], 63);
  EXPECT_TRUE(is_refused([&] { planned.run(a, w, c); }, {"B does not fit", "packed"}));
  Queue(Device::cpu()).matmul(a, packed, c, {.scale_a = 2}).wait();
  EXPECT_EQ(y[0], 82);
  EXPECT_EQ(why_no_blas(a, packed, c), "an operand is packed");
}

TEST(PackedMatrix, IsOnlyAWholeB) {
  const Array w = ones(DType::f32, {4, 4}), c(DType::f32, {4, 4});
  const PackedMatrix packed{w};
  const Operand& view = packed;
  EXPECT_TRUE(is_refused([&] { matmul(packed, w, c); }, {"A is a packed"}));
  EXPECT_TRUE(is_refused([&] { matmul(w, transposed(view), c); }, {"B is a packed"}));
  EXPECT_TRUE(is_refused([&] { matmul(w, w, c, {.bias = packed}); }, {"bias is a packed"}));
}

TEST(PackedMatrix, TakesTheIntegersAsTheyAre) {
  const std::int8_t q[] = {-8, 7};
  const matloom::f16 scale[] = {matloom::f16(0.5F)};
  float back[2];
  const auto packed = PackedMatrix::from_quantized(View{q, {2, 1}}, View{scale, {1, 1}}, {},
                                                   {.quantize = Quantize::int4, .group = 32});
  packed.dequantize(View{back, {2, 1}});
  EXPECT_EQ(back[0], -4);
  EXPECT_EQ(back[1], 3.5);
}

TEST(GroupedMatmul, RefusesBadOffsetsAndLeavesC) {
  const Array x = ones(DType::f32, {5, 4}), w = ones(DType::f32, {2, 4, 3}),
              c = ones(DType::f32, {5, 3});
  for (const std::vector<Number>& ends : {std::vector<Number>{3, 2}, {2, 6}}) {
    EXPECT_TRUE(is_refused([&] { grouped_matmul(x, w, Array(DType::i64, {2}).with(ends), c); },
                           {"offsets[1]"}));
  }
  EXPECT_TRUE(all_are(c, 1));
  const int ends[] = {2, 5};
  grouped_matmul(x, w, View{ends, {2}}, c);
  EXPECT_TRUE(all_are(c, 4));
}

}  // namespace
}  // namespace matloom::test
