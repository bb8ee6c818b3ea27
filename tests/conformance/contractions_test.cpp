// Contractions, on every route. tests/python has the notation.
#include "cpu/contraction/boxes.hpp"
#include "gpu/routes/copies/plan_permute.hpp"
#include "matloom/matloom.hpp"
#include "selftest/mirror.hpp"
#include "selftest/tensors.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

Call some_contraction(OnTarget& test, Types types) {
  for (;;) {
    const auto extent = [&] { return test.pick({1, 1, 2, 3, 5, 9, 20}); };
    const TensorSizes x{
        test.pick({1, 1, 3, 17}),      extent(), extent(), extent(), extent(), extent(), extent(),
        test.one_in(20) ? 0 : extent()};
    if (x.l * x.m * x.n * x.p * x.q * (x.a * x.b * x.c + 4) > 20'000) continue;
    return contraction_call(test, types, x, test.pick({Strides::row_major, Strides::any}));
  }
}

TEST_P(EveryCpuRoute, ContractionSweep) {
  for (int i = 0; i < 40; ++i) ASSERT_TRUE(is_right(some_contraction(*this, some_types())));
}

TEST_P(OnGpu, ContractionSweep) {
  for (Index i = 0; i < target().sized(300, 12); ++i) {
    const Types types = pick({DType::f32, DType::bf16, DType::c64, DType::i32});
    std::vector<Variant> variants{target().variant(1, 0)};
    // Each is another arrangement of the axes.
    for (int j = 0; j < 3; ++j)
      variants.push_back(target().gpu_variant(static_cast<int>(between(0, 999)), 0));
    ASSERT_TRUE(is_right(some_contraction(*this, types), variants));
  }
}

TEST_P(OnGpu, CopiesReorderAnyAxes) {
  int in_boxes = 0;
  const Index count = target().sized(400, 60);
  for (Index i = 0; i < count; ++i) {
    Dims shape;
    for (Index elements = 1; elements < 6000; elements *= shape.back()) {
      shape.push_back(i % 2 == 0 ? pick({2, 4, 24, 72, 132}) : pick({2, 3, 7, 33, 101}));
    }
    if (offsets_of(shape, shape).size() > 60'000) shape.back() = 4;
    const DType type =
        pick({DType::u8, DType::bf16, DType::bf16, DType::f32, DType::c64, DType::c128});
    const Strides strides = pick({Strides::row_major, Strides::row_major, Strides::any});
    const auto tensor = [&](bool is_input) {
      return shuffled(*this, shape, [&](const Dims& stored) {
        return array(type, stored, layout(strides, is_input), Fill::wide);
      });
    };
    const Array from = tensor(true), to = tensor(false);
    Mirror gpu(target().platform, target().device);
    Copy copy{static_cast<const std::byte*>(gpu.upload(from).data),
              static_cast<std::byte*>(const_cast<void*>(gpu.upload(to).data)),
              type,
              {}};
    for (int axis = 0; axis < shape.size(); ++axis)
      copy.axes.push_back({shape[axis], from.strides[axis], to.strides[axis]});
    in_boxes += gpu::plan_permute(copy, target().facts()) ? 1 : 0;
    backend().copy(copy, target().device, nullptr);
    gpu.download();
    ASSERT_EQ(to.bits(), from.bits()) << shape << " from " << from.strides << " to " << to.strides;
  }
  EXPECT_GT(in_boxes, count / 2);
}

TEST_P(EveryCpuIsa, ContractionsOverManyBoxes) {
  for (const TensorSizes sizes : {TensorSizes{1, 3, 1, 1, 5, 21, 35, 19},
                                  {1, 21, 19, 5, 17, 3, 3, 1},
                                  {1, 9, 5, 3, 11, 7, 20, 3},
                                  {150, 2, 3, 2, 3, 2, 3, 1}}) {
    for (int i = 0; i < 2; ++i) {
      const Call call = contraction_call(*this, some_types(), sizes, Strides::blas);
      ASSERT_TRUE(is_right(call));
    }
  }
}

TEST_P(EveryCpuIsa, ContractionsIgnoreThreads) {
  for (const TensorSizes sizes :
       {TensorSizes{1, 3, 2, 1, 7, 21, 35, 19}, {2, 21, 19, 5, 17, 3, 7, 1}}) {
    Call call =
        contraction_call(*this, pick({DType::f32, DType::bf16}), sizes, Strides::any, Fill::wide);
    call.options.alpha = 1;
    EXPECT_NE(target()
                  .explain(*target().variant(1, tiny_l2_bytes).backend, call)
                  .summary.text.find("boxes"),
              std::string::npos);
    ASSERT_TRUE(ignores_thread_count(call));
  }
}

TEST(Contraction, ASmallResultIsNotCutThinToShareIt) {
  double unread = 0;
  const Contraction x =
      make_contraction("lki,kjl->ji", View{&unread, {312, 296, 312}},
                       View{&unread, {296, 296, 312}}, View{&unread, {296, 312}}, {});
  for (const Index l2_bytes : {large_l2_bytes / 4, large_l2_bytes}) {
    const cpu::BoxAxes axes =
        cpu::choose_boxes(x, DType::f64, 8, {cpu::this_machine().isa, 1, l2_bytes}).axes;
    EXPECT_GE(cpu::box_extent(axes, cpu::Role::row), 64);
    EXPECT_GE(cpu::box_extent(axes, cpu::Role::col), 64);
  }
}

TEST(Contraction, BytesAreSummedExactlyOverAllBoxes) {
  const Array a = Array(DType::u8, {900, 1000}).with({255}), c(DType::f32, {});
  const Array b = Array(DType::u8, {1000, 900}).with({253});
  contract("ij,ji", a, b, c, {.dtype = DType::f32});
  EXPECT_EQ(c.values()[0].real(), static_cast<float>(9e5 * 255 * 253));
}

TEST(Contraction, TheResultMayBeAnInput) {
  Maker maker;
  const Array a = maker.array(DType::f64, {20, 21, 20}, {}), expected(DType::f64, a.shape);
  const Array b = maker.array(DType::f64, {20, 20}, {});
  contract("ijk,il->kjl", a, b, expected);
  contract("ijk,il->kjl", a, b, a);
  EXPECT_EQ(a.bits(), expected.bits());
}

TEST(Contraction, Refusals) {
  const Array a = ones(DType::f32, {2, 3}), b = ones(DType::f32, {3, 2}),
              c = ones(DType::f32, {2, 2});
  const auto refuses = [&](const char* subscripts, std::initializer_list<std::string_view> words,
                           const Options& options = {}) {
    return is_refused([&] { contract(subscripts, a, b, c, options); }, words);
  };
  EXPECT_TRUE(refuses("ij,kj->ik", {"'j'", "3 in operand 0", "2 in operand 1"}));
  EXPECT_TRUE(refuses("ij,jk->ij", {"C has shape", "(2, 3)"}));
  EXPECT_TRUE(refuses("ij->ij", {"1 operand"}));
  EXPECT_TRUE(refuses("ij,jk", {"triangle"}, {.triangle = Triangle::lower}));
  EXPECT_TRUE(refuses("ij,jk", {"swiglu"}, {.activation = Activation::swiglu}));
  EXPECT_TRUE(refuses("ij,jk", {"scales"}, {.scale_a = 2.0}));
  EXPECT_TRUE(refuses("ij,jk", {"bias"}, {.bias = a}));
  EXPECT_TRUE(all_are(c, 1));
}

}  // namespace
}  // namespace matloom::test
