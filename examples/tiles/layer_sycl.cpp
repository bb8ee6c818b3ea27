// The layer on SYCL's default device: through `joint_matrix` if that has an engine, else emulated.
//   icpx -std=c++20 -fsycl -fp-model=precise -I include examples/tiles/layer_sycl.cpp
#include <string>

#include "check.hpp"
#include "dense_layer.hpp"
#include "on_sycl.hpp"

using matloom::Arch;
using matloom::TileParams;

sycl::queue& queue() {
  static sycl::queue only;
  return only;
}

/// Memory that both the host and the device can reach, which spares the example its copies.
template <class T>
struct Shared : sycl::usm_allocator<T, sycl::usm::alloc::shared> {
  Shared() : sycl::usm_allocator<T, sycl::usm::alloc::shared>(queue()) {}
  template <class Other>
  struct rebind {
    using other = Shared<Other>;
  };
};

template <class P>
bool check_on_sycl(const char* types) {
  const std::string name =
      std::string(name_of(P::arch)) + " in " + types +
      (P::on_hardware(queue().get_device()) ? ", on hardware," : ", emulated,");
  using Layer = DenseLayer<P, 2, 2>;
  return check<Layer, Shared>(
      name.c_str(), [](const Layer& layer) { run_on_sycl(queue(), layer).wait_and_throw(); });
}

/// Takes the first architecture whose shape the device's engine has, and emulates the last if none.
template <class Input, class Sum, Arch arch, Arch... others>
bool check_first_of(const char* types) {
  using P = TileParams<arch, Input, Input, Sum>;
  if (P::on_hardware(queue().get_device())) return check_on_sycl<P>(types);
  if constexpr (sizeof...(others) > 0) {
    return check_first_of<Input, Sum, others...>(types);
  } else {
    return check_on_sycl<TileParams<emulated(arch), Input, Input, Sum>>(types);
  }
}

int main() {
  if (sycl::device::get_devices().empty()) {
    std::puts("There is no SYCL device.");
    return 77;
  }
  std::printf("On %s:\n", queue().get_device().get_info<sycl::info::device::name>().c_str());
  constexpr Arch spr = Arch::intel_cpu_spr, dg2 = Arch::intel_gpu_dg2_g10;
  constexpr Arch pvc = Arch::intel_gpu_pvc;
  bool right = check_first_of<matloom::bf16, float, spr, pvc, dg2>("bf16");
  right &= check_first_of<std::int8_t, std::int32_t, pvc, dg2>("i8");
  return right ? 0 : 1;
}
