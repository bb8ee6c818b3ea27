// Checks of AMD's tiles as HIP kernels. They are compiled for each chip, and never run:
// hip_instructions.cmake looks for the matrix instructions in the result.
#include "amd_checks.hpp"

namespace matloom::test {

template <class Kernel>
__attribute__((global, amdgpu_flat_work_group_size(1, 64))) void entry(const Job* job) {
  Kernel::run(*job);
}

template <class Kernel>
struct Compiled {
  static void run(const Job& /*job*/) { static_cast<void>(&entry<Kernel>); }
};

/// Rows without an instruction take longest to compile, so they are left to the models.
template <class P>
void name_product() {
  if constexpr (detail::amd::has_instruction(detail::amd::compiled_family,
                                             detail::tile_type<typename P::A::element_type>,
                                             P::M)) {
    checks_of<Compiled, ByRows<P>>();
  }
}

template <int... index>
void name_products(std::integer_sequence<int, index...> /*indices*/) {
  (name_product<typename Row<Family::amd, index>::P>(), ...);
}

void name_every_kernel() {
  using namespace amd;
  name_products(std::make_integer_sequence<int, cases_of<Family::amd>.size>{});
  checks_of<Compiled, ChainedProduct<P<bf16, float>>, ByRows<P<double, double>>,
            Elementwise<A<f16, 16, 16>>,
            Elementwise<Tile<Arch::arm_cpu_bf16, bf16, Use::a, 2, 4>>>();
}

}  // namespace matloom::test
