// A stage takes as long as the slowest of the tensor cores, shared memory, TMA, L2 and latency. A
// wave of tiles takes its stages and then its stores.
#include "platforms/cuda/hopper/plan_cycles.hpp"

#include "gpu/routes/cycles.hpp"
#include "platforms/cuda/hopper/plan_tiles.hpp"

namespace matloom::gpu::cuda {
namespace {

constexpr int sector_bytes = 32;
constexpr int cache_line_bytes = 128;

/// To start: any kernel, with pairs of blocks, and a fitted one.
constexpr double start_cycles = 2630;
constexpr double pair_start_cycles = 615;
constexpr double fitted_start_cycles = 805;

/// The tensor cores' time for a column of a group, in one stage.
constexpr double column_cycles = 2;
/// Shared memory's time for a line that TMA writes or a group reads.
constexpr double shared_memory_cycles = 0.663;
/// A split product multiplies three pairs of slices, and loads two of each operand.
constexpr int split_products = 3;
constexpr int split_loads = 2;
/// TMA's time for a line that starts on a cache line, on a sector, or inside one; and for a line
/// that it gets from the other block of a pair.
constexpr double aligned_line_cycles = 1.36;
constexpr double sector_line_cycles = 2.09;
constexpr double skewed_line_cycles = 4.18;
constexpr double shared_line_cycles = 2.7;
/// What all of L2 spends on a line, and on one that lies in two of its own.
constexpr double l2_line_cycles = 0.0152;
constexpr double l2_skewed_line_cycles = 0.0307;
/// A stage's barriers, and the wait for device memory that the stages in flight share.
constexpr double barrier_cycles = 157;
constexpr double miss_cycles = 1250;
/// What a pair adds to that wait, since a stage is free only when both blocks are done with it.
constexpr double pair_wait_cycles = 801;

/// The stores of a tile: at least, and for a column of a group through TMA, by a fitted kernel in
/// chunks, and by that one element at a time.
constexpr double tile_cycles = 406;
constexpr double tma_store_cycles = 3.34;
constexpr double chunk_store_cycles = 7.4;
constexpr double element_store_cycles = 15.1;
/// Without TMA the other kernels take this for such a column, and this for any column of the tile.
constexpr double general_store_cycles = 9.09;
constexpr double general_column_cycles = 18.2;
/// The share of its stores that a block cannot hide behind another's work, in chunks and singly.
constexpr double exposed_stores = 0.0391;
constexpr double exposed_element_stores = 0.498;

/// To pass sums between clusters: at least, to write a column of a group, and to add one.
constexpr double handover_cycles = 3450;
constexpr double give_cycles = 10.4;
constexpr double gather_cycles = 4.99;

double sharing_cycles(const HopperChoice& choice) {
  if (choice.sharing.units == 0) return 0;
  return handover_cycles + choice.tile.groups * choice.tile.cols *
                               (give_cycles + (choice.sharing.pieces() - 1) * gather_cycles);
}

}  // namespace

CycleModel::Loads::Loads(const Input& x) : lines(x.lines), across(reads_across(x)) {
  const Index pitch = (across ? x.k_stride : x.line_stride) * size_of(x.type);
  const bool aligned = pitch % cache_line_bytes == 0;
  request = aligned                     ? aligned_line_cycles
            : pitch % sector_bytes == 0 ? sector_line_cycles
                                        : skewed_line_cycles;
  traffic = aligned ? l2_line_cycles : l2_skewed_line_cycles;
}

CycleModel::CycleModel(const Problem& p, const Gpu& gpu)
    : p_(p),
      gpu_(gpu),
      a_(input_a(p)),
      b_(input_b(p)),
      in_chunks_(p.symmetry == Symmetry::none && writes_chunks(p)),
      memory_(memory_cycles(p, gpu)) {}

double CycleModel::store_cycles(const HopperTile& tile, double rows, double cols) const {
  const double columns = rows / box_lines * cols;
  if (tile.fitted) return columns * (in_chunks_ ? chunk_store_cycles : element_store_cycles);
  if (in_chunks_) return columns * tma_store_cycles * size_of(p_.c.type) / 2;
  return columns * general_store_cycles + tile.cols * general_column_cycles;
}

double CycleModel::cycles(const HopperChoice& choice) const {
  const HopperTile& tile = choice.tile;
  const Loads& a = tile.exchanged ? b_ : a_;
  const Loads& b = tile.exchanged ? a_ : b_;
  const bool split = p_.precision == Precision::split;
  const int slices = split ? split_loads : 1;
  const double rows = as_real(std::min<Index>(a.lines, tile.rows()));
  const double cols = as_real(std::min<Index>(b.lines, tile.cols));
  // TMA loads whole boxes of an operand that it reads across.
  const double a_lines = slices * (a.across ? tile.rows() : rows);
  const double b_lines =
      slices * (b.across ? as_real(round_up(tile.cols, box_lines)) : cols) / tile.cluster;

  const int passes = split ? split_products : 1;
  const double products = passes * column_cycles * tile.groups * tile.cols;
  const double accesses = shared_memory_cycles * (passes * tile.groups * (box_lines + tile.cols) +
                                                  a_lines + b_lines * tile.cluster);
  const double requests =
      a_lines * a.request + b_lines * (b.request + (tile.cluster - 1) * shared_line_cycles);
  const double traffic = a_lines * a.traffic + b_lines * b.traffic;
  const double wait =
      (miss_cycles + (tile.cluster - 1) * pair_wait_cycles) / (most_stages(p_, tile, gpu_) - 1);
  const double stores = tile_cycles + store_cycles(tile, rows, cols);
  const double exposed = in_chunks_ ? exposed_stores : exposed_element_stores;
  const auto wave = [&](Index clusters, Index steps) {
    if (clusters == 0) return 0.0;
    const Index blocks = clusters * tile.cluster;
    const double resident = as_real(ceil_div(blocks, gpu_.multiprocessors));
    const double stage = overlap<3>(resident * products, resident * accesses, resident * requests,
                                    as_real(blocks) * traffic, barrier_cycles, wait);
    return as_real(steps) * stage + stores * (1 + (resident - 1) * exposed);
  };

  const Sharing& sharing = choice.sharing;
  const Index units = count_units(p_, tile) * choice.parts;
  const Index clusters = count_clusters(tile, gpu_);
  const Index steps = ceil_div(count_steps(p_), choice.parts);
  const Index whole_waves = units / clusters;
  const double last_wave = sharing.units > 0 ? wave(sharing.busy_clusters(), sharing.main_steps)
                                             : wave(units % clusters, steps);
  const double work =
      (whole_waves > 0 ? as_real(whole_waves) * wave(clusters, steps) : 0) + last_wave;
  const double start = start_cycles + (tile.cluster - 1) * pair_start_cycles +
                       (tile.fitted ? fitted_start_cycles : 0);
  return start + overlap<2>(work, memory_) + sharing_cycles(choice) +
         cycles_to_add(p_, choice.parts, gpu_);
}

}  // namespace matloom::gpu::cuda
