// The best tile is the one that covers a box in the fewest instructions.
#include "gpu/routes/small/plan_tiles.hpp"

#include <span>

#include "gpu/routes/cycles.hpp"
#include "gpu/routes/small/plan_staging.hpp"

namespace matloom::gpu {
namespace {

/// Each type can use the first few of these; `count_tiles` says how many.
constexpr SmallTile tiles[] = {{4, 1}, {1, 4}, {2, 2}, {3, 3}, {4, 4}, {16, 16}, {32, 32}};

/// Instructions to find a tile, to find one of its lines, and to store one of its sums.
constexpr int tile_cost = 20;
constexpr int line_cost = 5;
constexpr int sum_cost = 4;
/// A read of shared memory may need a conversion, and in any case has less throughput than a
/// multiply-add.
constexpr int read_cost = 2;
/// Instructions to find a sub-group's tile, and to check its edges.
constexpr int subgroup_tile_cost = 60;
/// What a read adds if each lane has an item of its own, and the items are whole chunks apart.
constexpr int conflict_cost = 6;

/// The kernel's time, in cycles: to start, and what each block waits for memory and barriers.
constexpr double start_cycles = 4740;
constexpr double box_latency = 63.8;
/// For one of those instructions: in a multiprocessor, and in a block that runs alone.
constexpr double issue_cycles = 0.378;
constexpr double lone_issue_cycles = 1.01;
/// In a multiprocessor, to move a chunk and a single element; and what a block waits for each
/// element that it cannot load asynchronously.
constexpr double chunk_cycles = 0.698;
constexpr double element_cycles = 0.164;
constexpr double stall_cycles = 2.84;
/// As many blocks as a multiprocessor's registers hold.
constexpr int most_resident = 8;

Index subgroup_instructions(const Problem& p, const Box& box, SmallTile tile, const Gpu& gpu) {
  const Index count = box.items * ceil_div(box.rows, tile.rows) * ceil_div(box.cols, tile.cols);
  const int lines = tile.rows + tile.cols;
  const int sums = tile.rows * tile.cols;
  if (tile.is_for_subgroup()) {
    // For 16 steps a lane reads and packs 4 elements of every eighth line.
    return count * (subgroup_tile_cost + lines / 8 * line_cost + sums / gpu.lanes * sum_cost +
                    ceil_div(p.k, 16) * (lines + sums / 128));
  }
  const bool conflicts =
      count == box.items && box.rows * p.k * size_of(p.a.type) % chunk_bytes == 0;
  const int read = read_cost + (conflicts ? conflict_cost : 0);
  const int add = is_complex(p.a.type) ? 4 : 1;
  return ceil_div(count, gpu.lanes) *
         (tile_cost + lines * line_cost + sums * sum_cost + p.k * (lines * read + sums * add));
}

std::size_t count_tiles(const Problem& p, const Gpu& gpu) {
  if (has_wide_subgroup_tiles(p, gpu)) return std::size(tiles);
  const bool is_wide_real = p.a.type == DType::f32 || p.a.type == DType::f64;
  if (is_wide_real && gpu.fast_f64 && !p.batch_invariant) return std::size(tiles) - 1;
  return longest_square_tile(is_complex(p.a.type), size_of(p.a.type)) + 1;
}

}  // namespace

bool has_wide_subgroup_tiles(const Problem& p, const Gpu& gpu) {
  return (p.a.type == DType::f16 || p.a.type == DType::bf16) && gpu.has_engine &&
         gpu.has_fixed_fragments && !p.batch_invariant;
}

SmallTile choose_small_tile(const Problem& p, const Box& box, const Gpu& gpu, const Force& force) {
  const std::span usable(tiles, count_tiles(p, gpu));
  if (force.tile >= 0) return usable[force.tile % usable.size()];
  return std::ranges::min(usable, {},
                          [&](SmallTile x) { return subgroup_instructions(p, box, x, gpu); });
}

double small_cycles(const Problem& p, const SmallArguments& args, const Gpu& gpu) {
  double moves = 0;
  double stalls = 0;
  for (const Staging* x : {&args.a, &args.b, &args.c}) {
    const double elements = as_real(x->size) / size_of(x == &args.c ? p.c.type : p.a.type);
    moves += x->moves == Moves::elements ? elements * element_cycles
                                         : x->size * chunk_cycles / chunk_bytes;
    if (x->stalls && x != &args.c) stalls += elements * stall_cycles;
  }
  const double instructions = as_real(subgroup_instructions(p, args.box, args.tile, gpu));
  const double work = moves + instructions * issue_cycles;
  const double alone = box_latency + moves + stalls + instructions * lone_issue_cycles;
  const Index turns = ceil_div(args.walk.count(), gpu.multiprocessors);
  const int resident = std::clamp(gpu.shared_bytes / args.shared_bytes, 1, most_resident);
  return start_cycles + overlap<2>(as_real(turns) * work,
                                   as_real(ceil_div(turns, resident)) * alone,
                                   memory_cycles(p, gpu));
}

Spread choose_spread(int line_stride, int k_stride) {
  // Unpadded lines of nearly a row of banks would put neighbours in the same ones.
  const auto conflicts = [&](Spread spread) {
    return bank_conflicts({{{1, 0}, {8, spread.within * line_stride}, {4, k_stride}}});
  };
  constexpr Spread apart{4, 1};
  return conflicts(apart) < conflicts({}) ? apart : Spread{};
}

}  // namespace matloom::gpu
