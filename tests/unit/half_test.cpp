// f16 and bf16: every value, and the rounding on either side of every tie, in the header's
// conversions and in each instruction set's.
#include "matloom/half.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

struct HalfFormat {
  DType type;
  int fraction_bits;
  int bias;

  [[nodiscard]] unsigned infinity() const { return (2U * bias + 1) << fraction_bits; }

  /// From the definition, as if the exponent of infinity were an ordinary one.
  [[nodiscard]] double magnitude(unsigned bits) const {
    const int exponent = static_cast<int>(bits >> fraction_bits);
    const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};

constexpr HalfFormat formats[] = {{DType::f16, 10, 15}, {DType::bf16, 7, 127}};

/// Floats, and the halves that they must round to.
struct Roundings {
  std::vector<float> from;
  std::vector<std::uint16_t> to;
};

Roundings roundings_of(const HalfFormat& format) {
  Roundings all;
  const auto add = [&](float value, unsigned bits) {
    all.from.insert(all.from.end(), {value, -value});
    all.to.push_back(bits);
    all.to.push_back(bits | 0x8000U);
  };
  for (unsigned bits = 0; bits < format.infinity(); ++bits) {
    const auto tie = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
    add(static_cast<float>(format.magnitude(bits)), bits);
    add(std::nextafter(tie, 0.0F), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, HUGE_VALF), bits + 1);
  }
  add(std::numeric_limits<float>::max(), format.infinity());
  add(HUGE_VALF, format.infinity());
  return all;
}

void expect_value(const HalfFormat& format, unsigned bits, double value) {
  const unsigned size = bits & 0x7fffU;
  if (size > format.infinity()) {
    ASSERT_TRUE(std::isnan(value)) << format.fraction_bits << " " << bits;
  } else {
    const double magnitude = size == format.infinity() ? HUGE_VAL : format.magnitude(size);
    ASSERT_EQ(value, bits == size ? magnitude : -magnitude) << bits;
  }
}

TEST(Half, EveryValueWidens) {
  for (unsigned bits = 0; bits < 0x10000U && !HasFailure(); ++bits) {
    expect_value(formats[0], bits, std::bit_cast<f16>(static_cast<std::uint16_t>(bits)));
    expect_value(formats[1], bits, std::bit_cast<bf16>(static_cast<std::uint16_t>(bits)));
  }
  EXPECT_TRUE(std::signbit(float{f16(-0.0F)}));
}

TEST(Half, FloatsRoundToNearestEven) {
  for (const HalfFormat& format : formats) {
    const auto [from, to] = roundings_of(format);
    for (std::size_t i = 0; i < from.size(); ++i) {
      ASSERT_EQ(format.type == DType::f16 ? f16(from[i]).bits : bf16(from[i]).bits, to[i])
          << from[i];
    }
  }
}

TEST(Half, NanStaysNan) {
  for (const std::uint32_t bits : {0x7f800001U, 0x7fc00000U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(float{f16(std::bit_cast<float>(bits))}));
    EXPECT_TRUE(std::isnan(float{bf16(std::bit_cast<float>(bits))}));
  }
}

static_assert(float{f16(0x1p-24F)} == 0x1p-24F && float{bf16(257.0F)} == 256.0F);

TEST_P(EveryCpuIsa, KernelsWidenEveryHalf) {
  std::vector<std::uint16_t> all(0x10000);
  for (std::size_t bits = 0; bits < all.size(); ++bits) all[bits] = bits;
  for (const HalfFormat& format : formats) {
    Array b(format.type, {1, std::ssize(all)});
    b.data = all.data();
    const Array c(DType::f32, b.shape);
    run({ones(DType::f32, {1, 1}), b, c});
    const Values wide = c.values();
    for (unsigned bits = 0; bits < all.size() && !HasFailure(); ++bits) {
      expect_value(format, bits, wide[bits].real());
    }
  }
}

TEST_P(EveryCpuIsa, KernelsRoundToNearestEven) {
  for (const HalfFormat& format : formats) {
    const std::vector<float> from = roundings_of(format).from;
    const Array b = Array(DType::f32, {1, std::ssize(from)}).with({from.begin(), from.end()});
    ASSERT_TRUE(is_right({ones(DType::f32, {1, 1}), b, Array(format.type, b.shape)}));
  }
}

}  // namespace
}  // namespace matloom::test
