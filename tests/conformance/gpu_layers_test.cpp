// The kernels of a GPU's own route for quantised weights, fp8, groups and fused epilogues.
#include <regex>
#include <set>

#include "selftest/encoded.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

class OnNativeRoute : public OnTarget {
 protected:
  void SetUp() override {
    OnTarget::SetUp();
    if (!IsSkipped() && target().facts().native == nullptr) GTEST_SKIP() << "this GPU has none";
  }

  /// Runs calls with these encodings, each with many of the planner's choices. A call is passed
  /// over unless its usual plan has the words `wanted`.
  void sweep(int count, Encodings encodings, std::initializer_list<DType> inputs,
             std::string_view wanted = "") {
    const bool grouped = encodings.groups >= 0, all_bare = encodings.bare;
    for (int i = 0; i < count; ++i) {
      encodings.input = inputs.begin()[i % inputs.size()];
      Sizes sizes{pick({1, 7, 16, 30, 40, 70, 150, 180, 250, 300}),
                  pick({6, 15, 64, 200, 256, 330}), pick({40, 64, 136, 333, 1160})};
      if (sizes.m * sizes.n * sizes.k > 30'000'000) sizes.k = 264;
      if (grouped) {
        encodings.groups = pick({1, 3, 6, 40});
        sizes = {pick({1, 9, 150, 420}), pick({6, 15, 32, 78}), pick({9, 40, 136})};
        if (sizes.m < 100) sizes.n = pick({256, 300});
      }
      const Dims batch = grouped || sizes.m > 40 ? Dims{} : pick({Dims{}, Dims{3}, Dims{2, 2}});
      const Strides strides =
          pick({Strides::row_major, Strides::blas, Strides::blas, Strides::any});
      const DType type = pick({DType::f32, DType::bf16, DType::f16});
      encodings.bare = all_bare || (encodings.narrows && !grouped && i % 4 == 0);
      const Call product = encodings.bare
                               ? encoded_call(*this, encodings.packs ? *encodings.input : type,
                                              sizes, encodings, Strides::row_major)
                               : encoded_call(*this, type, sizes, encodings, strides, batch);
      const std::string usual = target().explain(backend(), product).summary.text;
      if (usual.find(wanted) == std::string::npos) continue;
      ASSERT_TRUE(is_right(product, some_choices(product)));
    }
  }

  void expect_plans(std::initializer_list<const char*> patterns) const {
    for (const char* pattern : patterns) {
      const std::regex wanted(pattern);
      EXPECT_TRUE(std::ranges::any_of(
          plans_, [&](const std::string& plan) { return std::regex_search(plan, wanted); }))
          << "no plan has " << pattern;
    }
  }

 private:
  std::vector<Variant> some_choices(const Call& product) {
    std::vector<Variant> variants;
    for (int i = 0; i < 16; ++i) {
      const gpu::Force force{.route = GpuRoute::native,
                             .tile = static_cast<int>(between(0, 9999)),
                             .parts = pick({0, 0, 1, 3}),
                             .multiprocessors = pick({6, 40, 0, 0})};
      Variant variant{"", gpu::make_backend(*target().platform, i == 0 ? gpu::Force{} : force)};
      variant.name = target().explain(*variant.backend, product).summary.text;
      plans_.insert(variant.name);
      variants.push_back(variant);
    }
    return variants;
  }

  std::set<std::string> plans_;
};

INSTANTIATE_TEST_SUITE_P(, OnNativeRoute, testing::ValuesIn(every_gpu()),
                         testing::PrintToStringParamName());

TEST_P(OnNativeRoute, LayersOfHalves) {
  sweep(30, {}, {DType::bf16, DType::f16});
  sweep(800, {}, {DType::bf16, DType::f16}, " layer");  // few calls suit these kernels
  expect_plans({"x16 layer", "x256 layer", "layer tiles of C's transpose", "layer.*in pairs",
                "within a cluster", "layer.*last wave"});
}

TEST_P(OnNativeRoute, QuantisedWeights) {
  sweep(200, {.packs = true}, {DType::bf16, DType::bf16, DType::f16});
  sweep(400, {.packs = true, .bare = true}, {DType::bf16, DType::bf16, DType::f16}, "int");
  expect_plans({"int4.*x16", "int[48].*x256", "int8.*x16", "int[48].*x192", "int4.*in pairs",
                "int4.*layer.*within a cluster", "int4.*lean", "int8.*lean.*within a cluster",
                "int4.*x8 lean", "int8.*x8 lean", "int[48].*x1[0-9][0-9] lean",
                "int[48].*x256 lean", "decoded first", "int8.*last wave", "int4.*second pass"});
}

TEST_P(OnNativeRoute, Fp8WithScales) {
  sweep(250, {.narrows = true}, {DType::f8e4m3});
  expect_plans({"fp8, 256x128 layer", "fp8, 256x128 lean", "fp8, 128x128 lean",
                "fp8.*lean tiles in pairs", "fp8.*x16", "fp8.*x192", "fp8.*in pairs",
                "fp8.*within a cluster", "fp8.*repacked"});
}

TEST_P(OnNativeRoute, Groups) {
  sweep(60, {.groups = 0}, {DType::bf16, DType::f16});
  sweep(40, {.packs = true, .groups = 0}, {DType::bf16, DType::f16});
  sweep(40, {.narrows = true, .groups = 0}, {DType::f8e4m3});
  expect_plans({"int4", "fp8", "layer tiles of C's transpose in pairs", "layer tiles in pairs"});
}

}  // namespace
}  // namespace matloom::test
