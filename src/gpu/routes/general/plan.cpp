#include "gpu/routes/general/plan.hpp"

#include <array>

#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

/// A thread that sums an element alone is about this many times slower than one in a tile.
constexpr int element_cost = 12;
/// A shorter part would spend as long on storing its sums as on finding them.
constexpr Index shortest_part = 128;
/// A whole number of slabs, for every tile and type.
constexpr Index part_step = 16;
/// Blocks that a multiprocessor runs at once.
constexpr int resident_tiles = 2;
constexpr int resident_element_blocks = 4;

Index count_tiles(const Problem& p, int side) { return ceil_div(p.m, side) * ceil_div(p.n, side); }

int choose_tile(const Problem& p, const Gpu& gpu, const Force& force) {
  const bool has_wide = size_of(sum_type(p)) == 4;
  if (force.tile >= 0)
    return std::array{1, narrow_tile, wide_tile}[force.tile % (has_wide ? 3 : 2)];
  const Index narrow = count_tiles(p, narrow_tile);
  if (p.m * p.n / narrow <= narrow_tile * narrow_tile / element_cost) return 1;
  // Wide tiles are the faster if they occupy the GPU and add under a quarter to the padded area.
  const Index wide = count_tiles(p, wide_tile);
  const bool pays =
      wide * batch_count(p.batch) >= gpu.multiprocessors && 4 * wide <= narrow + narrow / 4;
  return has_wide && pays ? wide_tile : narrow_tile;
}

}  // namespace

GeneralArguments plan_general(const Problem& p, const Gpu& gpu, const Force& force) {
  if (p.groups) {
    // Only the device knows the groups' rows. Each may end in a tile that is not full.
    const Index slots = ceil_div(p.m, narrow_tile) + p.groups->count;
    return {sum_type(p),
            p.a.type,
            p.b.type,
            narrow_tile,
            slots * ceil_div(p.n, narrow_tile) * (batch_count(p.batch) / p.batch[0].extent),
            *p.groups,
            device_problem(p)};
  }
  const int tile = choose_tile(p, gpu, force);
  const Index tiles = count_tiles(p, tile) * batch_count(p.batch);
  const Index room = Index{gpu.multiprocessors} *
                     (tile == 1 ? resident_element_blocks * general_threads : resident_tiles);
  const Index parts = force.parts > 0
                          ? force.parts
                          : std::min(room / std::max<Index>(tiles, 1), p.k / shortest_part);
  const DeviceProblem cut = device_problem(p, parts, part_step, any_chain);
  return {sum_type(p), p.a.type, p.b.type, tile, tiles * cut.parts.count, groups_of(p), cut};
}

std::string describe(const GeneralArguments& args) {
  return text("general kernel, ",
              args.tile == 1 ? "an element a thread"
                             : text(args.tile, "x", args.tile, " register-blocked tiles"),
              describe(args.problem.parts));
}

}  // namespace matloom::gpu
