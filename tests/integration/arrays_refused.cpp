// Operands that must not compile. CMakeLists.txt picks a library and a case with two macros, and
// checks the message.
#include <matloom/matloom.hpp>

#if defined(MDSPAN)
#include "arrays_custom_mdspan.hpp"
#elif defined(KOKKOS)
#include "arrays_device_space.hpp"
#include "impl/Kokkos_ViewLayoutTiled.hpp"
#elif defined(EIGEN)
#include <Eigen/Core>
#endif

namespace matloom::test {

void use(const View<float>& x) {
#if defined(LAYOUT)
  matmul(cuda::std::mdspan<float, Extents, ShiftedLayout<false>>(x.data, 2, 2), x, x);
#elif defined(ACCESSOR)
  matmul(view_of(WithAccessor<float, 1>(x.data, 2, 2), Device::cpu()), x, x);
#elif defined(DEVICE_ACCESSOR)
  matmul(cuda::device_mdspan<float, Extents>(x.data, 2, 2), x, x);
#elif defined(MANAGED_ACCESSOR)
  matmul(x, x, cuda::managed_mdspan<float, Extents>(x.data, 2, 2));
#elif defined(UNKNOWN_ACCESSOR)
  matmul(x, transposed(WithAccessor<float&, 1>(x.data, 2, 2)), x);
#elif defined(ELEMENT)
  matmul(cuda::std::mdspan<long double, Extents>(), x, x);
#elif defined(MDSPAN) && defined(CONST_RESULT)
  matmul(x, x, cuda::std::mdspan<const float, Extents>(x.data, 2, 2));
#elif defined(SPACE)
  matmul(DeviceView(x.data, 2, 2), x, x);
#elif defined(MANAGED_SPACE)
  matmul(ManagedView(x.data, 2, 2), x, x);
#elif defined(TILED)
  using Kokkos::Iterate;
  using Tiled = Kokkos::Experimental::LayoutTiled<Iterate::Left, Iterate::Left, 2, 2>;
  matmul(Kokkos::View<float**, Tiled>(), x, x);
#elif defined(EXPRESSION)
  const Eigen::MatrixXf y(2, 2);
  matmul((y + y).transpose(), x, x);
#elif defined(EIGEN) && defined(CONST_RESULT)
  const Eigen::MatrixXf y(2, 2);
  matmul(x, x, y.block(0, 0, 2, 2));
#endif
}

}  // namespace matloom::test
