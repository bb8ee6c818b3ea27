// The vendor back end over the CBLAS that MATLOOM_CBLAS names, or else the system's. It is also one
// more target of the dense conformance cases.
#include <cstdlib>
#include <memory>

#include "matloom/matloom.hpp"
#include "support/refusal.hpp"
#include "vendor/cblas.hpp"
#include "vendor_fixture.hpp"

namespace matloom::test {

const vendor::Library* cblas() {
  static const auto library = []() -> std::unique_ptr<vendor::Library> {
    try {
      return vendor::load_cblas(std::getenv("MATLOOM_CBLAS"));
    } catch (const Error&) {
      return nullptr;
    }
  }();
  return library.get();
}

namespace {

using enum DType;

constexpr Options vendor_options{.backend = Options::Backend::vendor};

INSTANTIATE_TEST_SUITE_P(, VendorRoute, testing::Values(vendor::default_block_side, 8));

class Vendor : public testing::Test, public Maker {
 protected:
  void SetUp() override {
    if (cblas() == nullptr) GTEST_SKIP() << "no CBLAS";
  }

  /// Runs the call through the public functions, and checks it. Gives its plan.
  static Plan checked(Call call) {
    call.options.backend = Options::Backend::vendor;
    Plan planned = plan(call.a, call.b, call.c, call.options);
    const Judge judge(call);
    matmul(call.a, call.b, call.c, call.options);
    EXPECT_EQ(judge.find_fault(), "") << describe(call) << "\n" << planned.describe();
    judge.restore();
    planned.run(call.a, call.b, call.c);
    EXPECT_EQ(judge.find_fault(), "") << describe(call) << "\n" << planned.describe();
    return planned;
  }

  static testing::AssertionResult says(const Plan& plan, const std::string& words) {
    if (plan.describe().find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << plan.describe();
  }
};

TEST_F(Vendor, EveryOrderRunsInPlaceWithPaddingAndExtentsZeroAndOne) {
  for (const DType type : {f32, f64, c64, c128}) {
    for (int i = 0; i < 8 * 2 * 27; ++i) {
      const Index m = std::array{0, 1, 3}[i / 16 % 3];
      const Index n = std::array{0, 1, 5}[i / 48 % 3];
      const Index k = std::array{0, 1, 7}[i / 144];
      const auto order = [&](int bit) {
        return Layout{.column_major = (i & bit) != 0, .pad = i & 8};
      };
      const Options options{.alpha = 2, .beta = pick({0, 1, -3})};
      const Plan p = checked({array(type, {m, k}, order(1)), array(type, {k, n}, order(2)),
                              result(type, {m, n}, order(4), options), options});
      if (m * n * k > 0) {
        ASSERT_TRUE(says(p, "A in place, B in place, C in place"));
      }
      ASSERT_FALSE(HasFailure());
    }
  }
}

TEST_F(Vendor, OnlyWhatDoesNotMapIsPacked) {
  const Layout sliced{.step = 2};
  for (const bool column_major : {false, true}) {
    const Layout plain{.column_major = column_major};
    const auto with = [&](const Layout& a, const Layout& b, const Layout& c) {
      return checked({array(f64, {3, 7}, a), array(f64, {7, 5}, b), result(f64, {3, 5}, c, {})});
    };
    EXPECT_TRUE(says(with(sliced, plain, plain), "A packed, B in place, C in place"));
    EXPECT_TRUE(says(with(plain, sliced, plain), "A in place, B packed, C in place"));
    EXPECT_TRUE(says(with(plain, plain, sliced), "A in place, B in place, C buffered"));
    EXPECT_EQ(with(sliced, plain, plain).workspace_bytes(), sizeof(double) * 3 * 7);
    EXPECT_TRUE(says(with(plain, plain, plain), "vendor f64 gemm"));
    EXPECT_TRUE(says(with(plain, plain, plain), cblas()->name()));
  }
}

TEST_F(Vendor, ABatchIsOneStridedCall) {
  for (const DType type : {f32, f64, c64, c128}) {
    for (const Dims& a : {Dims{2, 3, 4, 7}, Dims{4, 7}}) {
      const Plan p = checked({array(type, a, {}),
                              array(type, {2, 3, 7, 5}, {}),
                              array(type, {2, 3, 4, 5}, {}),
                              {.alpha = 2, .beta = 3}});
      EXPECT_TRUE(says(p, "strided batches of 6"));
      EXPECT_EQ(p.workspace_bytes(), 0);
    }
  }
}

TEST_F(Vendor, MixedTypesAndCasts) {
  for (int i = 0; i < 300; ++i) {
    const DType c = pick({f32, f64, c64, c128});
    const auto up_to = [&](DType x) {
      return is_complex(x) ? pick({f32, f64, c64, c128}) : pick({f32, f64});
    };
    const DType cast = up_to(c);
    Call product = call({up_to(cast), up_to(cast), c}, {3, 5, 7}, Strides::any, Fill::wide, {2});
    if (one_in(2)) product.options.dtype = cast;
    checked(product);
    ASSERT_FALSE(HasFailure());
  }
}

TEST_F(Vendor, HugeProblemsGetBoundedWorkspaceAndSizes) {
  std::complex<double> x;
  const auto planned = [&](const Operand& a, const Operand& b, const Output& c) {
    const auto backend = vendor::make_backend(*cblas(), cpu::backend());
    return backend->prepare(make_problem(a, b, c, {}))->route();
  };
  const Index side = 50'000;
  const View packed{&x, {9, side, side}, {0, 0, 0}};
  const View sliced{&x, {9, side, side}, {2 * side * side, 2 * side, 2}};
  EXPECT_EQ(planned(packed, conjugated(packed), sliced).workspace_bytes, 48 << 20);
  const View vector{&x, {Index{1} << 33}};
  EXPECT_NE(planned(vector, vector, View{&x, {}}).text.find("1x1x2147483647"), std::string::npos);
}

TEST_F(Vendor, RefusesWhatItLacksAndLeavesCAlone) {
  const Array x = ones(f32, {2, 2});
  const Array c = ones(f32, {2, 2});
  for (const DType type : {boolean, i32, DType::f16, DType::bf16}) {
    const Array other = ones(type, {2, 2});
    const auto refused = [&](const Array& a, const Array& b, const Array& to, const char* name) {
      return is_refused([&] { matmul(a, b, transposed(to), vendor_options); },
                        {name, name_of(type), "vendor"}, Error::Kind::type);
    };
    EXPECT_TRUE(refused(other, x, c, "A is"));
    EXPECT_TRUE(refused(x, other, c, "B is"));
  }
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(x, x, ones(DType::f16, {2, 2}), vendor_options);
      },
      {"C is f16"}, Error::Kind::type));
  Options options = vendor_options;
  options.dtype = DType::bf16;
  EXPECT_TRUE(is_refused([&] { matmul(x, x, c, options); }, {"dtype is bf16"}, Error::Kind::type));
  options = vendor_options;
  options.batch_invariant = true;
  EXPECT_TRUE(is_refused([&] { plan(x, x, c, options); }, {"batch_invariant"}));
  const int index = 0;
  const float value = 1;
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(CooView{2, 2, 1, &index, &index, &value}, x, c, vendor_options);
      },
      {"vendor", "sparse"}));
  EXPECT_TRUE(all_are(c, 1));
}

TEST(VendorRefusals, AGpu) {
  float number = 0;
  const View x{&number, {1, 1}, {1, 1}, Device::cuda()};
  EXPECT_TRUE(is_refused([&] { matmul(x, x, x, vendor_options); }, {"vendor", "CPU only", "cuda"}));
}

TEST(VendorRefusals, ALibraryThatIsAbsentOrNoCblas) {
  EXPECT_TRUE(is_refused([] { vendor::load_cblas("libabsent.so"); }, {"MATLOOM_CBLAS=libabsent.so"},
                         Error::Kind::runtime));
  EXPECT_TRUE(is_refused([] { vendor::load_cblas("libm.so.6"); },
                         {"libm.so.6 lacks", "cblas_sgemm"}, Error::Kind::runtime));
}

}  // namespace
}  // namespace matloom::test
