#include "fuzz/target.hpp"

#include <cstdio>
#include <cstdlib>

#include "support/target.hpp"

namespace matloom::fuzz {

Index Choices::wild() {
  std::uint64_t bits = 0;
  switch (between(0, 3)) {
    case 0: return between(1, 4);
    case 1: return between(-2, 70);
    case 2: bits = (std::uint64_t{1} << between(0, 63)) + between(-2, 2); break;
    default:
      for (int i = between(1, 8); i > 0; --i) bits = bits << 8 | byte();
  }
  return static_cast<Index>(one_in(8) ? -bits : bits);
}

std::unique_ptr<Backend> Choices::backend(bool may_force) {
  static const std::vector<test::Target> routes = test::every_cpu_route();
  const test::Target& route = routes[between(0, static_cast<int>(routes.size()) - 1)];
  return cpu::make_backend(
      {route.isa, pick({1, 3, 32}), pick<Index>({1 << 20, test::tiny_l2_bytes})},
      may_force ? route.force : cpu::Force::nothing);
}

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", what.c_str());
  std::abort();
}

}  // namespace matloom::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace matloom::fuzz;
  Choices choose({data, size});
  choose.pick({plan_wild_views, multiply_tangled_views, multiply_any_indices})(choose);
  return 0;
}
