#include "platforms/cuda/hopper/plan_split.hpp"

namespace matloom::gpu::cuda {
namespace {

/// Slices lose about as much accuracy as a chain of 200 roundings does, whatever K is. So they are
/// as accurate as f32 only if K is long enough.
constexpr Index shortest_k = 512;
/// The kernel adds to one f32 sum every 64 steps, and cannot cut K into parts.
constexpr Index longest_k = 64 * longest_chain;
/// With a shorter side, slicing the other operand takes as long as the full product.
constexpr Index shortest_side = 2 * redo_tile;
/// A split tile takes about a third of the time of a full one, so splitting pays once there are
/// tiles for a third of the multiprocessors.
constexpr int idle_ratio = 3;

}  // namespace

bool split_applies(const Problem& p, const Gpu& gpu, bool forced) {
  const auto is_plain = [](const Matrix& x) {
    return x.type == DType::f32 && x.cast == DType::f32 && x.row != 0 && x.col != 0;
  };
  // A row's neighbours decide which path it takes, so its bits would depend on them.
  if (p.precision != Precision::split || p.batch_invariant || p.arithmetic != DType::f32 ||
      !is_plain(p.a) || !is_plain(p.b) || p.k < shortest_k || p.k > longest_k) {
    return false;
  }
  const Index tiles = ceil_div(p.m, redo_tile) * ceil_div(p.n, redo_tile) * batch_count(p.batch);
  return forced ||
         (std::min(p.m, p.n) >= shortest_side && tiles >= gpu.multiprocessors / idle_ratio);
}

SliceArguments plan_slices(Problem& p, Which which) {
  const bool is_a = which == Which::a;
  SliceArguments args;
  args.copy = plan_repack(p, which, DType::f16, Packing::closer);
  for (BatchAxis& axis : p.batch) (is_a ? axis.a : axis.b) *= 2;
  args.across = (is_a ? p.a.col : p.b.row) != 1;
  // Even a single line has a pitch, which says where the low slice is.
  if (!args.across) (is_a ? p.a.row : p.b.col) = args.copy.pitch;
  args.exponent_start = 2 * static_cast<Index>(args.copy.bytes);
  args.exponent_pitch = round_up(is_a ? p.m : p.n, redo_tile);
  args.copy.bytes = args.exponent_start + args.copy.items * args.exponent_pitch * sizeof unsliced;
  return args;
}

}  // namespace matloom::gpu::cuda
