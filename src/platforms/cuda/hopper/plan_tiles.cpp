#include "platforms/cuda/hopper/plan_tiles.hpp"

#include <cmath>
#include <limits>
#include <span>

namespace matloom::gpu::cuda {
namespace {

constexpr HopperTile tiles[] = {{2, 256, 2, 1}, {2, 256, 1, 1}, {2, 192, 2, 1},
                                {2, 128, 2, 1}, {2, 128, 1, 1}, {2, 64, 1, 1},
                                {1, 128, 1, 1}, {1, 64, 1, 1},  {1, 64, 1, 3}};
/// A split product keeps three sets of sums in registers, which leaves no room for wider tiles.
constexpr HopperTile split_tiles[] = {{2, 128, 2, 1}, {2, 128, 1, 1}};

/// The model, in cycles. A line of a stage takes this long to reach a multiprocessor, and longer
/// for the block that asks for it if it starts inside a sector of L2.
constexpr double line_cycles = 1.8;
constexpr double skewed_line_cycles = 4.7;
constexpr int sector_bytes = 32;
/// Power limits the clock, so multiprocessors that idle in the last wave speed the others up.
constexpr double idle_cost = 0.65;
/// What a stage costs beyond its products. A second group fills some of the first one's waits.
constexpr double stage_cycles[] = {100, 60};
constexpr double tile_cycles = 600;
constexpr double single_stores_cycles = 8000;  ///< replaces that if TMA cannot write C
constexpr double sum_cycles = 4;               ///< to store a column of a group
constexpr double total_kernel_cycles = 7000;
constexpr double partial_bytes_per_cycle = 1000;

double estimate_cycles(const Problem& p, const Gpu& gpu, const HopperTile& tile, int parts) {
  const Index blocks = count_units(p, tile) * parts * tile.cluster;
  const double even = std::max(static_cast<double>(blocks) / gpu.multiprocessors, 1.0);
  const double waves = std::lerp(even, std::ceil(even), idle_cost);
  const auto steps =
      static_cast<double>(ceil_div(p.k * size_of(p.a.type), Index{box_row_bytes} * parts));
  const auto rows = static_cast<double>(std::min<Index>(p.m, tile.rows()));
  const auto cols = static_cast<double>(std::min<Index>(p.n, tile.cols));
  const auto request_cycles = [](const Input& x) {
    const Index pitch = std::max(x.line_stride, x.k_stride);
    return pitch * size_of(x.type) % sector_bytes == 0 ? line_cycles : skewed_line_cycles;
  };
  const double step = std::max(
      {2.0 * tile.groups * tile.cols + stage_cycles[tile.groups - 1], (rows + cols) * line_cycles,
       rows * request_cycles(input_a(p)) + cols / tile.cluster * request_cycles(input_b(p))});
  const bool singly = p.symmetry != Symmetry::none || p.c.col != 1 ||
                      p.c.row * size_of(p.c.type) % chunk_bytes != 0;
  const double ends =
      (singly ? single_stores_cycles : tile_cycles) + sum_cycles * tile.groups * tile.cols;
  // Blocks that share a multiprocessor hide each other's ends, but have shorter pipelines.
  const double cycles = waves * steps * step + std::max(waves / tile.resident, 1.0) * ends +
                        tile_cycles * (tile.resident - 1);
  if (parts == 1) return cycles;
  const double partial_bytes = 4.0 * parts * static_cast<double>(p.m * p.n * batch_count(p.batch));
  return cycles + total_kernel_cycles + partial_bytes / partial_bytes_per_cycle;
}

}  // namespace

Index count_units(const Problem& p, const HopperTile& tile) {
  const Index down = ceil_div(p.m, Index{tile.rows()} * tile.cluster);
  const Index each = is_triangular(p) ? down * (down + 1) / 2 : down * ceil_div(p.n, tile.cols);
  return each * batch_count(p.batch);
}

TileEstimate choose_hopper_tile(const Problem& p, const Gpu& gpu, const Force& force) {
  const bool split = p.precision == Precision::split;
  const std::span list = split ? std::span<const HopperTile>(split_tiles) : tiles;
  const auto suits = [&](const HopperTile& tile) {
    return !is_triangular(p) || tile.rows() * tile.cluster == tile.cols;
  };
  const HopperTile* forced = force.tile < 0 ? nullptr : &list[force.tile % list.size()];
  const Index steps = ceil_div(p.k * size_of(p.a.type), box_row_bytes);
  TileEstimate best{{}, 1, std::numeric_limits<double>::infinity()};
  for (const HopperTile& tile : list) {
    if (!suits(tile) || (forced != nullptr && suits(*forced) && forced != &tile)) continue;
    const Index blocks = std::max<Index>(count_units(p, tile) * tile.cluster, 1);
    const Index most = split || keeps_order(p) ? 1 : std::min(steps, max_coordinate / blocks);
    const auto bounded = [&](Index parts) {
      return static_cast<int>(std::clamp<Index>(parts, 1, most));
    };
    for (const Index parts : {Index{1}, gpu.multiprocessors / blocks}) {
      const int count = bounded(force.parts > 0 ? force.parts : parts);
      const double cycles = estimate_cycles(p, gpu, tile, count);
      if (cycles < best.cycles) best = {tile, count, cycles};
    }
  }
  return best;
}

}  // namespace matloom::gpu::cuda
