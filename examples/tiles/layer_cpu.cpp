// The layer on this CPU: on AMX where it has that, and emulated in other engines' shapes.
//   g++ -std=c++20 -O3 -I include examples/tiles/layer_cpu.cpp
#include <string>

#include "check.hpp"
#include "dense_layer.hpp"
#include "on_cpu.hpp"

using matloom::Arch;
using matloom::bf16;
using matloom::TileParams;

template <class P>
bool check_on_cpu(const char* types) {
  const std::string name = std::string(name_of(P::arch)) + " in " + types +
                           (P::on_hardware() ? ", on hardware," : ", emulated,");
  using Layer = DenseLayer<P, 2, 2>;
  return check<Layer>(name.c_str(), run_on_cpu<Layer>);
}

int main() {
  using std::int32_t, std::int8_t;
  bool right = check_on_cpu<TileParams<Arch::intel_cpu_spr, bf16, bf16, float>>("bf16");
  right &= check_on_cpu<TileParams<Arch::intel_cpu_spr, int8_t, int8_t, int32_t>>("i8");
  right &= check_on_cpu<TileParams<Arch::intel_gpu_pvc, bf16, bf16, float>>("bf16");
  right &= check_on_cpu<TileParams<Arch::amd_gpu_gfx90a, double, double, double>>("f64");
  right &= check_on_cpu<TileParams<Arch::nvidia_gpu_sm_80, bf16, bf16, float>>("bf16");
  return right ? 0 : 1;
}
