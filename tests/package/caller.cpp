// A user of the shared library, built with and without AVX2. Its operands lie four bytes past a
// cache line, and it catches the library's exception.
#include <algorithm>
#include <array>
#include <matloom/matloom.hpp>
#include <matloom/tile/machine.hpp>
#include <span>

int main() {
#ifdef __AVX2__
  if (__builtin_cpu_supports("avx2") == 0) return 77;  // CTest's SKIP_RETURN_CODE
#endif
  for (const matloom::TileShape& x : matloom::tile_shapes()) {
    if (matloom::tile_shapes(x.arch).empty()) return 1;
  }
  constexpr std::size_t n = 33;
  alignas(64) static std::array<float, 1 + n * n> a;
  alignas(64) static std::array<float, 1 + n * n> c;
  a.fill(1);
  const matloom::View ones{&a[1], {n, n}};
  matmul(ones, ones, matloom::View{&c[1], {n, n}});
  if (!std::ranges::all_of(std::span(c).subspan(1), [](float x) { return x == n; })) return 1;
  try {
    matmul(ones, ones, matloom::View{&c[1], {n, 1}});
  } catch (const matloom::Error&) {
    return 0;
  }
  return 1;
}
