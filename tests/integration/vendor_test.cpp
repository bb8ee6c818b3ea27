// The vendor back end over a CBLAS and over cuBLAS. Each is also one more target of the dense
// conformance cases.
#include <cstdlib>
#include <memory>

#include "matloom/matloom.hpp"
#include "selftest/mirror.hpp"
#include "support/refusal.hpp"
#include "vendor/cblas.hpp"
#include "vendor/cublas.hpp"
#include "vendor_fixture.hpp"

namespace matloom::test {

const vendor::Library* library_on(Device device) {
  const auto load = [](auto loader, const char* variable) -> std::unique_ptr<vendor::Library> {
    try {
      return loader(std::getenv(variable));
    } catch (const Error& error) {
      if (std::string(error.what()).find("cannot open shared object") == std::string::npos) throw;
      return nullptr;
    }
  };
  if (device.kind == Device::Kind::sycl) {
    const auto open = []() -> const vendor::Library* {
      try {
        return device_count(Device::Kind::sycl) > 0 ? load_onemkl().release() : nullptr;
      } catch (const Error& error) {
        if (std::string(error.what()).find("has no oneMKL") == std::string::npos) throw;
        return nullptr;
      }
    };
    static const vendor::Library* const onemkl = open();
    return onemkl;
  }
#ifdef MATLOOM_HAS_CUDA
  static const auto cublas =
      device_count(Device::Kind::cuda) > 0 ? load(vendor::load_cublas, "MATLOOM_CUBLAS") : nullptr;
  if (device != Device::cpu()) return cublas.get();
#endif
  static const auto cblas = load(vendor::load_cblas, "MATLOOM_CBLAS");
  return device == Device::cpu() ? cblas.get() : nullptr;
}

namespace {

using enum DType;

constexpr Options vendor_options{.backend = Options::Backend::vendor};

constexpr VendorChoice on_cpu{"cpu", Device::cpu()};
constexpr VendorChoice on_gpu{"cuda", Device::cuda()};
constexpr VendorChoice on_sycl{"sycl", Device::sycl()};
constexpr VendorChoice cut_on_sycl{"sycl_small_blocks", Device::sycl(), 8};
constexpr VendorChoice cut_on_cpu{"cpu_small_blocks", Device::cpu(), 8};
constexpr VendorChoice cut_on_gpu{"cuda_small_blocks", Device::cuda(), 8};

class Vendor : public OnVendor {
 protected:
  /// Calls `use(a, b, c)` with the call's operands on the device.
  template <class Use>
  static void with_operands(const Call& call, Use use) {
    if (!target().is_gpu()) return use(call.a, call.b, call.c);
    Mirror gpu(target().platform, target().device);
    Output c = call.c;
    static_cast<Operand&>(c) = gpu.upload(call.c);
    use(gpu.upload(call.a), gpu.upload(call.b), c);
    gpu.download();
  }

  /// Runs the call through the public functions, and checks it. Gives its plan.
  static Plan checked(Call call) {
    call.options.backend = Options::Backend::vendor;
    std::optional<Plan> planned;
    const Judge judge(call);
    with_operands(call, [&](const Operand& a, const Operand& b, const Output& c) {
      planned = plan(a, b, c, call.options);
      matmul(a, b, c, call.options);
    });
    EXPECT_EQ(judge.find_fault(), "") << describe(call) << "\n" << planned->describe();
    judge.restore();
    with_operands(call, [&](const auto&... operands) { planned->run(operands...); });
    EXPECT_EQ(judge.find_fault(), "") << describe(call) << "\n" << planned->describe();
    return *planned;
  }

  /// Beyond the library's own scratch.
  static std::size_t buffers_of(const Plan& plan) {
    return plan.workspace_bytes() - library()->traits().scratch_bytes;
  }

  static testing::AssertionResult says(const Plan& plan, const std::string& words) {
    if (plan.describe().find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << plan.describe();
  }
};

class Cblas : public Vendor {};
class Cublas : public Vendor {};

const testing::PrintToStringParamName by_name;
INSTANTIATE_TEST_SUITE_P(, VendorRoute,
                         testing::Values(on_cpu, cut_on_cpu, on_gpu, cut_on_gpu, on_sycl,
                                         cut_on_sycl),
                         by_name);
INSTANTIATE_TEST_SUITE_P(, VendorCpuRoute, testing::Values(on_cpu, cut_on_cpu), by_name);
INSTANTIATE_TEST_SUITE_P(, Vendor, testing::Values(on_cpu, on_gpu, on_sycl), by_name);
INSTANTIATE_TEST_SUITE_P(, Cblas, testing::Values(on_cpu), by_name);
INSTANTIATE_TEST_SUITE_P(, Cublas, testing::Values(on_gpu), by_name);

TEST_P(Vendor, EveryOrderRunsInPlaceWithPaddingAndExtentsZeroAndOne) {
  for (const auto [type, same, result_type] : target().kernel_types()) {
    for (int i = 0; i < 8 * 2 * 27; ++i) {
      const Index m = std::array{0, 1, 3}[i / 16 % 3];
      const Index n = std::array{0, 1, 5}[i / 48 % 3];
      const Index k = std::array{0, 1, 7}[i / 144];
      const auto order = [&](int bit) {
        return Layout{.column_major = (i & bit) != 0, .pad = i & 8};
      };
      const Options options{.alpha = 2, .beta = pick({0, 1, -3})};
      const Plan p = checked({array(type, {m, k}, order(1)), array(same, {k, n}, order(2)),
                              result(result_type, {m, n}, order(4), options), options});
      if (m * n * k > 0) {
        const bool buffered = size_of(result_type) == 2 && !library()->traits().has_narrow_results;
        ASSERT_TRUE(says(p, buffered ? "A in place, B in place, C buffered"
                                     : "A in place, B in place, C in place"));
      }
      ASSERT_FALSE(HasFailure());
    }
  }
}

TEST_P(Vendor, OnlyWhatDoesNotMapIsPacked) {
  const Layout sliced{.step = 2};
  for (const bool column_major : {false, true}) {
    const Layout plain{.column_major = column_major};
    const auto with = [&](const Layout& a, const Layout& b, const Layout& c) {
      return checked({array(f64, {3, 7}, a), array(f64, {7, 5}, b), result(f64, {3, 5}, c, {})});
    };
    EXPECT_TRUE(says(with(sliced, plain, plain), "A packed, B in place, C in place"));
    EXPECT_TRUE(says(with(plain, sliced, plain), "A in place, B packed, C in place"));
    EXPECT_TRUE(says(with(plain, plain, sliced), "A in place, B in place, C buffered"));
    EXPECT_EQ(buffers_of(with(sliced, plain, plain)), sizeof(double) * 3 * 7);
    EXPECT_TRUE(says(with(plain, plain, plain), "vendor f64 gemm"));
    EXPECT_TRUE(says(with(plain, plain, plain), library()->traits().name));
  }
}

TEST_P(Vendor, ABatchIsOneStridedCall) {
  for (const DType type : {f32, f64, c64, c128}) {
    for (const Dims& a : {Dims{2, 3, 4, 7}, Dims{4, 7}}) {
      const Plan p = checked({array(type, a, {}),
                              array(type, {2, 3, 7, 5}, {}),
                              array(type, {2, 3, 4, 5}, {}),
                              {.alpha = 2, .beta = 3}});
      EXPECT_TRUE(says(p, "strided batches of 6"));
      EXPECT_EQ(buffers_of(p), 0);
    }
  }
}

TEST_P(Vendor, AMatrixTimesItsTransposeIsSyrkWhereThereIsOne) {
  for (const DType type : {f32, f64, c64, c128}) {
    for (const Dims& batch : {Dims{}, Dims{3}}) {
      for (const bool column_major : {false, true}) {
        const Array a = array(type, join(batch, {13, 7}), {.column_major = column_major});
        const Plan planned =
            checked({a, transposed(a), result(type, join(batch, {13, 13}), {}, {}), {}});
        EXPECT_EQ(planned.describe().find(" syrk ") != std::string::npos,
                  library()->traits().has_syrk && batch.empty());
      }
    }
  }
}

TEST_P(Vendor, MixedTypesAndCasts) {
  const auto up_to = [&](DType limit) {
    while (true) {
      const DType type = pick({DType::f16, DType::bf16, f32, f64, c64, c128});
      if (target().takes(type) && kind_of(type) <= kind_of(limit)) return type;
    }
  };
  for (int i = 0; i < 600; ++i) {
    const DType c = up_to(c128);
    const DType cast = up_to(c);
    Call product = call({up_to(cast), up_to(cast), c}, {3, 5, 7}, Strides::any, Fill::wide, {2});
    if (one_in(2)) product.options.dtype = cast;
    checked(product);
    ASSERT_FALSE(HasFailure());
  }
}

TEST_P(Vendor, ACastToTheArithmeticTypeIsPacked) {
  const Plan p =
      checked({array(f64, {3, 7}, {}), array(f64, {7, 5}, {}), Array(f32, {3, 5}), {.dtype = f32}});
  EXPECT_TRUE(says(p, "vendor f32 gemm"));
  EXPECT_TRUE(says(p, "A packed, B packed, C in place"));
}

TEST_P(Vendor, ABroadcastIsNotCopied) {
  const Plan p =
      checked({array(f32, {4, 3, 1, 7}, {}), array(f32, {3, 7, 5}, {}), Array(f32, {4, 3, 1, 5})});
  EXPECT_EQ(buffers_of(p), 0);
}

TEST_P(Cblas, HugeProblemsGetBoundedWorkspaceAndSizes) {
  std::complex<double> x;
  const auto planned = [&](const Operand& a, const Operand& b, const Output& c) {
    return backend().prepare(make_problem(a, b, c, {}))->summary();
  };
  const Index side = 50'000;
  const View packed{&x, {9, side, side}, {0, 0, 0}};
  const View sliced{&x, {9, side, side}, {2 * side * side, 2 * side, 2}};
  EXPECT_EQ(planned(packed, conjugated(packed), sliced).workspace_bytes, 48 << 20);
  const View vector{&x, {Index{1} << 33}};
  EXPECT_NE(planned(vector, vector, View{&x, {}}).text.find("1x1x2147483647"), std::string::npos);
}

TEST_P(Cblas, RefusesWhatItLacksAndLeavesCAlone) {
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

TEST_P(Cublas, ComplexNumbersAlignedOnlyForTheirParts) {
  for (const auto& [type, part] : {std::pair{c64, f32}, {c128, f64}}) {
    const auto shifted = [&, type = type, part = part](Index rows, Index cols) {
      Array x = Array(part, {2 * rows * cols}, {1}, Place::inside).with({1, -2, 3, 0, 2});
      x.dtype = type;
      return x.view({rows, cols}, {cols, 1});
    };
    const Plan p = checked({shifted(3, 7), shifted(7, 5), shifted(3, 5), {.beta = 2}});
    EXPECT_TRUE(says(p, "A packed, B packed, C buffered"));
  }
}

TEST_P(Cublas, RoundsToTf32OnlyOnRequest) {
  std::vector<Number> diagonal(257, 0);
  diagonal[0] = 1;
  const Array identity = Array(f32, {256, 256}).with(diagonal);
  const Call call{Array(f32, {256, 256}).with({1 + 0x1p-20}), identity, Array(f32, {256, 256})};
  for (const Precision precision : {Precision::full, Precision::tf32, Precision::split}) {
    const bool rounds = precision == Precision::tf32;
    with_operands(call, [&](const Operand& a, const Operand& b, const Output& c) {
      const Plan p = plan(a, b, c, {.precision = precision, .backend = Options::Backend::vendor});
      p.run(a, b, c);
      EXPECT_TRUE(says(p, rounds ? "vendor tf32 gemm" : "vendor f32 gemm"));
      EXPECT_EQ(bool(says(p, "only full precision")), precision == Precision::split);
    });
    EXPECT_TRUE(all_are(call.c, rounds ? 1 : 1 + 0x1p-20));
  }
}

TEST_P(Cublas, RefusesIntegersAndMemoryOfTheHost) {
  float number = 1;
  const View x{&number, {1, 1}, {1, 1}, Device::cuda()};
  float other = 1;
  const View c{&other, {1, 1}, {1, 1}, Device::cuda()};
  EXPECT_TRUE(is_refused([&] { matmul(x, x, c, vendor_options); }, {"not GPU memory"}));
  const int whole = 1;
  EXPECT_TRUE(is_refused(
      [&] {
        matmul(View{&whole, {1, 1}, {1, 1}, Device::cuda()}, x, c, vendor_options);
      },
      {"A is i32", "bf16"}, Error::Kind::type));
}

TEST(VendorRefusals, ALibraryThatIsAbsentOrNoCublas) {
#ifdef MATLOOM_HAS_CUDA
  EXPECT_TRUE(is_refused([] { vendor::load_cublas("libabsent.so"); },
                         {"MATLOOM_CUBLAS=libabsent.so"}, Error::Kind::runtime));
  EXPECT_TRUE(is_refused([] { vendor::load_cublas("libm.so.6"); }, {"libm.so.6 lacks cublasGemm"},
                         Error::Kind::runtime));
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

TEST(OddCblas, ServesABatchThroughGemmAlone) {
  const auto library = vendor::load_cblas(ODD_CBLAS);
  const auto backend = vendor::make_backend(*library, backend_for(Device::cpu()), {});
  const Call call{Array(f64, {4, 3, 5}).with({1, -2, 3, 0, 2, 5, 1}),
                  Array(f64, {4, 5, 2}).with({2, 1, -1}),
                  ones(f64, {4, 3, 2}),
                  {.alpha = 2, .beta = 3}};
  const Judge judge(call);
  backend->multiply(make_problem(call.a, call.b, call.c, call.options));
  EXPECT_EQ(judge.find_fault(), "");
}

TEST(VendorRefusals, ALibraryThatIsAbsentOrNoCblas) {
  EXPECT_TRUE(is_refused([] { vendor::load_cblas("libabsent.so"); }, {"MATLOOM_CBLAS=libabsent.so"},
                         Error::Kind::runtime));
  EXPECT_TRUE(is_refused([] { vendor::load_cblas("libm.so.6"); },
                         {"libm.so.6 lacks", "cblas_sgemm"}, Error::Kind::runtime));
}

}  // namespace
}  // namespace matloom::test
