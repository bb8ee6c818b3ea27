// What the CPU's instructions for bf16 may change, and what they may not.
#include <bit>
#include <cmath>
#include <cstring>

#include "support/fixture.hpp"

namespace matloom::test {
namespace {

// A's first column is subnormal, and the second column's term is too.
TEST_P(EveryCpuRoute, OnlyInstructionsForBf16DropSubnormals) {
  for (const auto [m, n, k] : {Sizes{40, 50, 66}, {40, 1, 66}}) {
    std::vector<Number> row(k, 0.0), column(k, 0.0);
    row[0] = 0x1p-130, column[0] = 0x1p20;
    row[1] = column[1] = 0x1p-64;
    row[k - 1] = 0x1p-110, column[k - 1] = 1.0;
    const Call product{Array(DType::bf16, {m, k}).with(row),
                       transposed(Array(DType::bf16, {n, k}).with(column)),
                       Array(DType::f32, {m, n})};
    run(product);
    const std::string route = target().explain(backend(), product).summary.text;
    const bool drops =
        route.find(" bf16 ") != std::string::npos && !route.starts_with("emulated_amx");
    EXPECT_TRUE(all_are(product.c, drops ? 0x1p-110 : 0x1p-109 + 0x1p-128)) << route;
  }
}

TEST_P(EveryCpuIsa, SlowBf16PairsAreLeftForF32) {
  const Call product = call(DType::bf16, {80, 80, 80}, Strides::row_major);
  const auto format_with = [&](bool slow) {
    const cpu::Machine machine{
        .isa = target().isa, .threads = 1, .l2_bytes = large_l2_bytes, .slow_bf16_pairs = slow};
    const Call plain{product.a, product.b, product.c};
    const std::string route = target().explain(*cpu::make_backend(machine, {}), plain).summary.text;
    return route.substr(route.find(' ') + 1, route.find(" tiles") - route.find(' ') - 1);
  };
  const std::string otherwise = target().name.starts_with("amx") ? "bf16" : "f32";
  EXPECT_EQ(format_with(false), target().only_adds_bf16() ? "bf16 pairs" : otherwise);
  EXPECT_EQ(format_with(true), otherwise);
}

// Ties, their neighbours, subnormal numbers, overflow and NaN, in whole vectors and in a last part.
TEST_P(EveryCpuIsa, ResultsAreRoundedAsOneBf16Is) {
  std::vector<float> values;
  for (const std::uint32_t high : {0x0001U, 0x007fU, 0x3f80U, 0xbf81U, 0x7f7fU, 0x7f80U, 0xffffU}) {
    for (const std::uint32_t low : {0U, 1U, 0x7fffU, 0x8000U, 0x8001U})
      values.push_back(std::bit_cast<float>(high << 16 | low));
  }
  const Array b(DType::f32, {1, std::ssize(values)}), c(DType::bf16, b.shape);
  std::memcpy(b.at(0), values.data(), values.size() * sizeof(float));
  run({ones(DType::f32, {1, 1}), b, c});
  const Values results = c.values();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto expected = static_cast<float>(matloom::bf16(values[i]));
    const double got = results[i].real();
    EXPECT_TRUE(std::isnan(expected) ? std::isnan(got) : got == expected)
        << values[i] << " " << got;
  }
}

}  // namespace
}  // namespace matloom::test
