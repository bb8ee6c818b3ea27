#include "cuda/routes/general.hpp"

#include "core/fail.hpp"

namespace matloom::cuda {

GeneralArguments plan_general(const Problem& p, const Gpu& gpu, Force /*force*/) {
  if (p.a.type != p.c.type || (p.c.type != DType::f32 && p.c.type != DType::f64)) {
    fail(Error::Kind::type, "the general GPU kernel cannot compute ", p.a.type, " -> ", p.c.type);
  }
  // Wide tiles are the faster if they occupy the GPU and add under a quarter to the padded area.
  const auto tiles = [&](int side) { return ceil_div(p.m, side) * ceil_div(p.n, side); };
  const bool wide = tiles(wide_tile) * batch_count(p.batch) >= gpu.multiprocessors &&
                    4 * tiles(wide_tile) <= tiles(narrow_tile) + tiles(narrow_tile) / 4;
  return {p.a.type, wide ? wide_tile : narrow_tile, product_of(p)};
}

std::string describe(const GeneralArguments& args) {
  return text("cuda general kernel, ", args.tile, "x", args.tile, " register-blocked tiles");
}

}  // namespace matloom::cuda
