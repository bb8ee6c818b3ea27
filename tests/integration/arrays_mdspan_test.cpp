// libcu++'s mdspan as an operand.
#include <array>
#include <cuda/std/complex>
#include <vector>

#include "arrays.hpp"
#include "arrays_custom_mdspan.hpp"

namespace matloom::test {
namespace {

namespace cs = cuda::std;

/// Calls `use` with a matrix in each standard layout.
template <class Use>
void in_each_layout(int rows, int cols, Use use) {
  std::vector<float> memory(200);
  const Extents extents(rows, cols);
  use(cs::mdspan<float, Extents, cs::layout_left>(memory.data(), extents));
  use(cs::mdspan<float, Extents, cs::layout_right>(memory.data(), extents));
  use(cs::mdspan(memory.data(), cs::layout_stride::mapping(extents, cs::array{2, 2 * rows + 3})));
}

constexpr std::array<float, 6> constants{};
constexpr View fixed = view_of(cs::mdspan<const float, cs::extents<int, 2, 3>>(constants.data()));
static_assert(fixed.data == constants.data() && fixed.shape == Dims{2, 3} &&
              fixed.strides == Dims{3, 1});

TEST(Mdspan, EveryLayoutOfEachOperand) {
  in_each_layout(m, k, [](auto a) {
    in_each_layout(k, n, [&](auto b) {
      in_each_layout(m, n, [&](auto c) { EXPECT_TRUE(multiplies(a, b, c)); });
    });
  });
}

TEST(Mdspan, BatchesVectorsAndScalars) {
  const std::array numbers{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const cs::mdspan vector(numbers.data(), 3);
  std::array<int, 4> c{};
  matmul(cs::mdspan(numbers.data(), 2, 2, 3), vector, cs::mdspan(c.data(), 2, 2));
  EXPECT_EQ(c, (std::array{14, 32, 50, 68}));
  matmul(vector, vector, cs::mdspan<int, cs::extents<int>>(&c[1]));
  EXPECT_EQ(c, (std::array{14, 14, 50, 68}));
}

TEST(Mdspan, EmptyOnesNeedNoMemory) {
  std::array<float, 2> c{1, 2};
  float* const none = nullptr;
  matmul(cs::mdspan(none, 2, 0), cs::mdspan(none, 0, 1), cs::mdspan(c.data(), 2, 1), {.beta = 3});
  EXPECT_EQ(c, (std::array<float, 2>{3, 6}));
}

TEST(Mdspan, ItsOwnComplexTypeTransposedAndConjugatedInAPlan) {
  using Complex = cs::complex<double>;
  const std::array<Complex, 2> numbers{{{1, 2}, {0, 3}}};
  std::array<Complex, 4> result{};
  const cs::mdspan a(numbers.data(), 2, 1);
  const cs::mdspan c(result.data(), 2, 2);
  plan(a, conjugated(transposed(a)), c).run(a, transposed(conjugated(a)), c);
  EXPECT_TRUE(result == (std::array<Complex, 4>{{{5, 0}, {6, -3}, {6, 3}, {9, 0}}}));
}

TEST(Mdspan, CustomPoliciesOverPlainMemory) {
  std::array<float, 30> a{};
  std::array<float, 30> b{};
  std::array<float, 30> c{};
  using Shifted = cs::mdspan<float, Extents, ShiftedLayout<true>>;
  EXPECT_TRUE(multiplies(Shifted(a.data(), m, k), cuda::host_mdspan<float, Extents>(b.data(), k, n),
                         Shifted(c.data(), m, n)));
  for (const Device device : {Device::cpu(), Device::cuda()}) {
    const View view = view_of(WithAccessor<float&, 1>(a.data(), m, k), device);
    EXPECT_TRUE(view.data == a.data() && view.strides == (Dims{k, 1}) && view.device == device);
    EXPECT_TRUE(is_refused([&] { view_of(WithAccessor<float&, 2>(a.data(), m, k), device); },
                           {"accessor"}));
  }
}

TEST(Mdspan, TheCpuReachesManagedMemoryButNotAGpus) {
  const cuda::device_mdspan<float, Extents> on_gpu;
  const cuda::managed_mdspan<float, Extents> managed;
  EXPECT_EQ(view_of(on_gpu, Device::cuda(1)).device, Device::cuda(1));
  EXPECT_TRUE(is_refused([&] { view_of(on_gpu, Device::cpu()); }, {"cannot reach"}));
  for (const Device device : {Device::cpu(), Device::cuda()}) {
    EXPECT_EQ(view_of(managed, device).device, device);
  }
}

TEST(Mdspan, TheUserNamesItsDevice) {
  float number = 1;
  const cs::mdspan x(&number, 1, 1);
  EXPECT_EQ(view_of(x).device, Device::cpu());
  EXPECT_TRUE(is_refused([&] { matmul(transposed(view_of(x, Device::cuda(1))), x, x); },
                         {"different devices", "A on cuda:1"}));
}

}  // namespace
}  // namespace matloom::test
