// Refused calls: the kind of error, what its message names, and that C is untouched.
#include <cmath>

#include "matloom/matloom.hpp"
#include "runtime/devices.hpp"
#include "selftest/sparse_array.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;
constexpr Error::Kind type_error = Error::Kind::type;

/// A valid call for each test to spoil.
class Errors : public testing::Test {
 protected:
  testing::AssertionResult refuses(std::initializer_list<std::string_view> words,
                                   Error::Kind kind = Error::Kind::value) {
    const std::vector<std::byte> before(c.memory.begin(), c.memory.end());
    const auto planned = is_refused([&] { plan(a, b, c, options); }, words, kind);
    if (!planned) return planned;
    const auto run = is_refused([&] { matmul(a, b, c, options); }, words, kind);
    if (!std::equal(before.begin(), before.end(), c.memory.begin())) {
      return testing::AssertionFailure() << "C was written";
    }
    return run;
  }

  Array a = ones(f32, {2, 4});
  Array b = ones(f32, {4, 3});
  Array c = ones(f32, {2, 3});
  Options options;
};

TEST_F(Errors, InnerExtentsDiffer) {
  b = ones(f32, {5, 3});
  EXPECT_TRUE(refuses({"(2, 4)", "(5, 3)", "4 columns", "5 rows"}));
}

TEST_F(Errors, BatchesDoNotBroadcast) {
  a = ones(f32, {6, 2, 4});
  b = ones(f32, {7, 4, 3});
  EXPECT_TRUE(refuses({"6 and 7", "broadcast"}));
}

TEST_F(Errors, TheResultHasAnotherShape) {
  for (const Dims& shape : {Dims{3, 2}, Dims{6}, Dims{1, 3}, Dims{}}) {
    c = ones(f32, shape);
    EXPECT_TRUE(refuses({"C has shape", "(2, 3)"}));
  }
  a = ones(f32, {5, 2, 4});
  c = ones(f32, {1, 2, 3});
  EXPECT_TRUE(refuses({"(1, 2, 3)", "(5, 2, 3)"}));
}

TEST_F(Errors, AScalarIsNoOperand) {
  b = ones(f32, {});
  EXPECT_TRUE(refuses({"B has no axes"}));
}

TEST_F(Errors, MalformedViews) {
  const Array valid = a;
  a = valid.view({-2, 4}, {4, 1});
  EXPECT_TRUE(refuses({"A", "negative", "(-2, 4)"}));
  a = valid.view({2, 4}, {1});
  EXPECT_TRUE(refuses({"A", "(2, 4)", "(1,)"}));
  a = valid;
  a.data = nullptr;
  EXPECT_TRUE(refuses({"A", "null"}));
  a.data = valid.at(0) + 2;
  EXPECT_TRUE(refuses({"A", "aligned", "f32"}));
  a = valid;
  a.dtype = static_cast<DType>(99);
  EXPECT_TRUE(refuses({"A", "99"}, type_error));
}

TEST_F(Errors, EmptyViewsMayBeNull) {
  matmul(Operand(nullptr, f32, {2, 0}, {INT64_MAX, 1}), Operand(nullptr, f32, {0, 3}, {3, 1}), c);
  EXPECT_EQ(c.values(), Values(6));
  EXPECT_NO_THROW(matmul(a.view({0, 4}, {4, 1}), b, Output(nullptr, f32, {0, 3}, {0, 0})));
}

TEST_F(Errors, SizesOverflow) {
  constexpr Index large = Index{1} << 31;
  b = b.view({large, large, 4, 3}, {0, 0, 3, 1});
  EXPECT_TRUE(refuses({"B", "overflows"}));
  for (const Index stride : {INT64_MAX, INT64_MIN, Index{1} << 60, -(Index{1} << 60)}) {
    b = b.view({4, 3}, {stride, 1});
    EXPECT_TRUE(refuses({"B", "overflows", std::to_string(stride)}));
  }
}

TEST_F(Errors, ABatchThatWouldOverflowInThePlanner) {
  constexpr Index items = Index{1} << 60;
  a = a.view({1, 1}, {1, 1});
  b = b.view({items, 1, 1}, {0, 0, 0});
  EXPECT_TRUE(refuses({"B", "overflows", std::to_string(items)}));
}

TEST_F(Errors, MoreThan64Axes) {
  const std::vector<Index> extents(max_rank + 1, 1);
  EXPECT_TRUE(is_refused([&] { return Dims(extents.begin(), extents.end()); }, {"64 axes"}));
}

TEST_F(Errors, TheResultOverlapsItself) {
  for (const Dims& strides : {Dims{0, 1}, Dims{3, 0}, Dims{2, 1}, Dims{-2, 1}}) {
    c.strides = strides;
    EXPECT_TRUE(refuses({"C overlaps itself"}));
  }
}

TEST_F(Errors, TheResultIsConjugated) {
  c = conjugated(ones(c64, {2, 3}));
  EXPECT_TRUE(refuses({"C", "conjugated"}));
}

TEST_F(Errors, TypesLoseTheirKind) {
  c = ones(i32, {2, 3});
  EXPECT_TRUE(refuses({"f32", "i32"}, type_error));
  c = ones(f64, {2, 3});
  options.dtype = i64;
  EXPECT_TRUE(refuses({"A", "f32", "i64"}, type_error));
  options.dtype = c64;
  EXPECT_TRUE(refuses({"c64", "f64"}, type_error));
}

TEST_F(Errors, ScalarsDoNotSuitTheResult) {
  options.beta = std::complex<double>(0, 1);
  EXPECT_TRUE(refuses({"beta", "complex"}, type_error));
  const float on_host = 2;
  options = {.alpha = Scalar::on_device(&on_host)};
  EXPECT_TRUE(refuses({"alpha", "GPU"}));
  a.dtype = b.dtype = c.dtype = i32;
  for (const double alpha : {0.5, 1e30, HUGE_VAL, std::nan("")}) {
    options = {.alpha = alpha};
    EXPECT_TRUE(refuses({"alpha", "i32", "whole"}, type_error));
  }
}

TEST_F(Errors, ADeviceScalarIsNull) {
  EXPECT_TRUE(is_refused([] { Scalar::on_device<float>(nullptr); }, {"alpha", "null"}));
}

TEST_F(Errors, ATriangleOfARectangle) {
  options.triangle = Triangle::lower;
  EXPECT_TRUE(refuses({"triangle", "2 x 3"}));
}

TEST_F(Errors, DevicesDiffer) {
  b.device = Device::cuda(1);
  EXPECT_TRUE(refuses({"A on cpu", "B on cuda:1"}));
}

TEST_F(Errors, ThereIsNoGpu) {
  if (device_count(Device::Kind::cuda) > 0) GTEST_SKIP() << "there is a GPU";
  a.device = b.device = c.device = Device::cuda();
  // The cause is the build, the driver or the device, so the words vary.
  EXPECT_TRUE(is_refused([&] { matmul(a, b, c); }, {}, Error::Kind::runtime));
  EXPECT_EQ(c.values(), Values(6, 1));
}

TEST_F(Errors, MalformedSparseViews) {
  const SparseArray valid(f32, 2, 4, {{0, 1, 5}});
  const auto spoiled = [&](auto spoil) {
    SparseOperand s = valid.operand;
    spoil(s);
    return [this, s] { matmul(s, b, c, options); };
  };
  EXPECT_TRUE(is_refused(spoiled([](auto& s) { s.cols = 5; }), {"(2, 5)", "(4, 3)"}));
  EXPECT_TRUE(is_refused(spoiled([](auto& s) { s.entries = -1; }), {"A", "-1 entries"}));
  EXPECT_TRUE(is_refused(spoiled([](auto& s) { s.base = 2; }), {"A", "base is 2"}));
  EXPECT_TRUE(is_refused(spoiled([](auto& s) { s.values = nullptr; }), {"A", "value", "null"}));
  EXPECT_TRUE(is_refused(spoiled([](auto& s) { s.index_dtype = u8; }), {"indices"}, type_error));
  EXPECT_EQ(c.values(), Values(6, 1));
}

TEST_F(Errors, AThreadCountBelowOne) {
  const int before = get_num_threads();
  EXPECT_TRUE(is_refused([] { set_num_threads(-3); }, {"-3"}));
  EXPECT_EQ(get_num_threads(), before);
}

}  // namespace
}  // namespace matloom::test
