// Uses of tiles that must not compile. CMakeLists.txt picks one with a macro and checks the
// message; with none, the file compiles.
#include "matloom/tile.hpp"

namespace matloom::test {

constexpr Arch arch = Arch::nvidia_gpu_sm_80;
using P = TileParams<arch, f16, f16, float>;
using Wide = TileParams<arch, f16, f16, float, float, 8, 32, 16>;
using Other = TileParams<Arch::amd_gpu_gfx90a, f16, f16, float>;

void use(P::A& a, P::B& b, P::C& c) {
  mad(c, a, b, c);
  copy(a, c);
#if defined(OPERAND_TYPES)
  TileParams<arch, f16, bf16, float>{};
#elif defined(SUM_TYPES)
  TileParams<arch, bf16, bf16, f16>{};
#elif defined(SIZE_M)
  TileParams<arch, f16, f16, float, float, 17, 16, 16>{};
#elif defined(SIZE_N)
  TileParams<arch, f16, f16, float, float, 8, 16, 16>{};
#elif defined(SIZE_K)
  TileParams<Arch::amd_gpu_gfx90a, f16, f16, float, float, 32, 32, 16>{};
#elif defined(SOME_SIZES)
  TileParams<arch, f16, f16, float, float, 16, 16>{};
#elif defined(TILE_TYPE)
  Tile<arch, float, Use::a, 16, 8>{};
#elif defined(TILE_SHAPE)
  Tile<arch, f16, Use::a, 16, 32>{};
#elif defined(NEGATIVE_SLOT)
  InSlot<P::A, -1>{};
#elif defined(EMPTY_GRID)
  TileGrid<P::A, 0, 1>{};
#elif defined(MAD_USES)
  mad(c, b, a, c);
#elif defined(MAD_ARCHS)
  mad(c, Other::A{}, b, c);
#elif defined(MAD_SHAPES)
  mad(c, a, Wide::B{}, c);
#elif defined(MAD_TYPES)
  mad(c, a, Tile<arch, bf16, Use::b, 16, 16>{}, c);
#elif defined(APPLY_RETURNS)
  apply(c, [](float x) { return 2 * x; });
#elif defined(COPY_ARCHS)
  copy(c, Other::C{});
#elif defined(COPY_SHAPES)
  copy(c, Wide::C{});
#endif
}

}  // namespace matloom::test
