// The overlap solver, against listing every byte.
#include "core/overlap.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "selftest/maker.hpp"

namespace matloom::test {
namespace {

Dims random_dims(Maker& maker, Index rank, Index least, Index most) {
  Dims dims;
  while (dims.size() < rank) dims.push_back(maker.between(least, most));
  return dims;
}

std::set<const std::byte*> bytes_of(const Operand& x) {
  std::set<const std::byte*> bytes;
  const Index size = size_of(x.dtype);
  for (const Index offset : offsets_of(x.shape, x.strides)) {
    for (Index i = 0; i < size; ++i) {
      bytes.insert(static_cast<const std::byte*>(x.data) + offset * size + i);
    }
  }
  return bytes;
}

bool repeats_an_element(const Operand& x) {
  const std::vector<Index> offsets = offsets_of(x.shape, x.strides);
  return std::set(offsets.begin(), offsets.end()).size() != offsets.size();
}

TEST(Overlap, WithinOneViewIsExact) {
  Maker maker;
  int overlapping = 0;
  for (int i = 0; i < 5000; ++i) {
    const Index rank = maker.between(1, 4);
    const Operand x(&maker, DType::u8, random_dims(maker, rank, 1, 4),
                    random_dims(maker, rank, -20, 20));
    const bool expected = repeats_an_element(x);
    overlapping += expected ? 1 : 0;
    ASSERT_EQ(may_overlap_itself(x), expected) << text(x.shape, " strides ", x.strides);
  }
  EXPECT_GT(overlapping, 500);
  EXPECT_LT(overlapping, 4500);
}

TEST(Overlap, BetweenViewsIsExact) {
  Maker maker;
  const Array pool(DType::c128, {1024});
  int overlapping = 0;
  for (int i = 0; i < 3000; ++i) {
    const auto view = [&](DType type, const Dims& shape) {
      return Operand(pool.at(512) + maker.between(-30, 30) * alignment_of(type), type, shape,
                     random_dims(maker, 3, -15, 15));
    };
    const Dims sizes = random_dims(maker, 4, 1, 3);
    const Operand a = view(maker.pick({DType::u8, DType::f32}), {sizes[0], sizes[1], sizes[3]});
    const Operand b = view(DType::f64, {maker.pick<Index>({1, sizes[0]}), sizes[3], sizes[2]});
    const Operand c = view(maker.pick({DType::f16, DType::c64}), {sizes[0], sizes[1], sizes[2]});
    if (repeats_an_element(c)) continue;
    const std::set<const std::byte*> written = bytes_of(c);
    const auto is_written = [&](const std::byte* byte) { return written.contains(byte); };
    const Problem p = make_problem(a, b, c, {});
    const Overlap found = find_overlap(p);
    ASSERT_EQ(p.transposed ? found.b : found.a, std::ranges::any_of(bytes_of(a), is_written)) << i;
    ASSERT_EQ(p.transposed ? found.a : found.b, std::ranges::any_of(bytes_of(b), is_written)) << i;
    overlapping += found.any() ? 1 : 0;
  }
  EXPECT_GT(overlapping, 300);
  EXPECT_LT(overlapping, 2200);
}

TEST(Overlap, BlocksOfAHugeMatrixAreToldApart) {
  constexpr Index half = 10'000;
  const Pages pages(4 * half * half);
  const auto block = [&](Index row, Index col) {
    return Operand(&pages.bytes()[row * 2 * half + col], DType::u8, {half, half}, {2 * half, 1});
  };
  EXPECT_FALSE(
      find_overlap(make_problem(block(half, 0), block(0, half), block(half, half), {})).any());
  const Overlap corner =
      find_overlap(make_problem(block(1, 1), block(0, half), block(half, half), {}));
  EXPECT_TRUE(corner.a);
  EXPECT_FALSE(corner.b);
}

TEST(Overlap, AHardEquationEndsAndSaysMaybe) {
  // 2^40 elements in a span of less than 2^36 must meet.
  Maker maker;
  const Operand x(&maker, DType::u8, random_dims(maker, 40, 2, 2),
                  random_dims(maker, 40, 1 << 29, 1 << 30));
  EXPECT_TRUE(may_overlap_itself(x));
}

}  // namespace
}  // namespace matloom::test
