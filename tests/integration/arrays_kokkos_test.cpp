// Kokkos views as operands.
#include <Kokkos_Core.hpp>
#include <Kokkos_DynRankView.hpp>
#include <utility>

#include "arrays.hpp"
#include "arrays_device_space.hpp"

namespace matloom::test {
namespace {

using Kokkos::HostSpace;
using Left = Kokkos::View<double**, Kokkos::LayoutLeft, HostSpace>;
using Right = Kokkos::View<double**, Kokkos::LayoutRight, HostSpace>;

class KokkosViews : public testing::Test {
 protected:
  static void SetUpTestSuite() { Kokkos::initialize(); }
  static void TearDownTestSuite() { Kokkos::finalize(); }
};

/// Calls `use` with a matrix in each layout. The last two are subviews: padded, and strided.
template <class Use>
void in_each_layout(int rows, int cols, Use use) {
  use(Left("left", rows, cols));
  use(Right("right", rows, cols));
  use(Kokkos::subview(Left("padded", rows + 3, cols), std::pair(1, rows + 1), Kokkos::ALL));
  const Kokkos::View<double***, Kokkos::LayoutRight, HostSpace> deep("deep", rows, cols, 2);
  use(Kokkos::subview(deep, Kokkos::ALL, Kokkos::ALL, 1));
}

TEST_F(KokkosViews, EveryLayoutOfEachOperand) {
  in_each_layout(m, k, [](const auto& a) {
    in_each_layout(k, n, [&](const auto& b) {
      in_each_layout(m, n, [&](const auto& c) { EXPECT_TRUE(multiplies(a, b, c)); });
    });
  });
}

TEST_F(KokkosViews, FixedExtentsAndDynamicRank) {
  using Fixed = Kokkos::View<float[m][k], HostSpace>;
  using Dynamic = Kokkos::DynRankView<float, HostSpace>;
  EXPECT_TRUE(multiplies(Fixed("a"), Dynamic("b", k, n), Dynamic("c", m, n)));
}

TEST_F(KokkosViews, ABatchWithConstInputs) {
  const Kokkos::View<double***, Kokkos::LayoutLeft, HostSpace> a("a", 2, m, k);
  const Kokkos::View<double***, Kokkos::LayoutLeft, HostSpace> c("c", 2, m, n);
  const Right b("b", k, n);
  fill(Kokkos::subview(a, 1, Kokkos::ALL, Kokkos::ALL), m, k, a_at);
  fill(b, k, n, b_at);
  matmul(a, Right::const_type(b), c);
  EXPECT_TRUE(holds_product(Kokkos::subview(c, 1, Kokkos::ALL, Kokkos::ALL)));
  EXPECT_EQ(c(0, m - 1, n - 1), 0);
}

TEST_F(KokkosViews, ItsOwnComplexTypeInADotProduct) {
  using Complex = Kokkos::complex<float>;
  const Kokkos::View<Complex*, HostSpace> x("x", 2);
  const Kokkos::View<Complex, HostSpace> dot("dot");
  x(0) = Complex(1, 2);
  x(1) = Complex(0, 3);
  matmul(conjugated(x), x, dot);
  EXPECT_EQ(dot(), Complex(14, 0));
  matmul(x, x, dot);
  EXPECT_EQ(dot(), Complex(-12, 4));
}

TEST_F(KokkosViews, MemoryBeyondTheHostNeedsItsDevice) {
  float numbers[6] = {};
  const DeviceView x(numbers, 2, 3);
  const View view = view_of(x, Device::cuda());
  EXPECT_TRUE(view.data == numbers && view.device == Device::cuda());
  EXPECT_TRUE(view.shape == (Dims{2, 3}) && view.strides == (Dims{1, 2}));
  EXPECT_TRUE(is_refused([&] { view_of(x, Device::cpu()); }, {"cannot reach"}));
  for (const Device device : {Device::cpu(), Device::cuda()}) {
    EXPECT_EQ(view_of(ManagedView(numbers, 2, 3), device).device, device);
  }
}

}  // namespace
}  // namespace matloom::test
