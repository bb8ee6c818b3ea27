// A stage takes as long as the slowest of the tensor cores, shared memory, TMA, L2 and latency. A
// wave of tiles takes its stages and then its stores.
#include "platforms/cuda/hopper/plan_cycles.hpp"

#include "gpu/routes/cycles.hpp"
#include "platforms/cuda/hopper/plan_tiles.hpp"

namespace matloom::gpu::cuda {
namespace {

constexpr int cache_line_bytes = 128;

/// To start: any kernel, with pairs of blocks, and a fitted one.
constexpr double start_cycles = 838;
constexpr double pair_start_cycles = 323;
constexpr double fitted_start_cycles = 1580;
/// For each line of the first stage, which nothing overlaps.
constexpr double first_line_cycles = 7.51;

/// The tensor cores' time for a column of a group, in one stage.
constexpr double column_cycles = 2;
/// Shared memory's time for a line that TMA writes or a group reads.
constexpr double shared_memory_cycles = 0.791;
/// A split product multiplies three pairs of slices, and loads two of each operand.
constexpr int split_products = 3;
constexpr int split_loads = 2;
/// TMA's time for a line that starts on a sector, or inside one; and for a line that it gets from
/// the other block of a pair.
constexpr double aligned_line_cycles = 1.71;
constexpr double skewed_line_cycles = 2.75;
constexpr double shared_line_cycles = 3.19;
/// What all of L2 spends on a line, and on one that lies in two of its own.
constexpr double l2_line_cycles = 0.0155;
constexpr double l2_skewed_line_cycles = 0.0398;
/// A stage's barriers, and the wait for device memory that the stages in flight share.
constexpr double barrier_cycles = 196;
constexpr double miss_cycles = 1780;
/// What a pair adds to that wait, since a stage is free only when both blocks are done with it.
constexpr double pair_wait_cycles = 38.3;

/// Clusters lie far apart on the chip. If several read the same part of the larger operand, so much
/// more of it comes from device memory.
constexpr double cluster_reread = 0.188;

/// The stores of a tile: at least, and for a column of a group through TMA, by a fitted kernel in
/// chunks, and by that one element at a time.
constexpr double tile_cycles = 579;
constexpr double tma_store_cycles = 3.51;
constexpr double chunk_store_cycles = 8.02;
constexpr double element_store_cycles = 19.4;
/// Without TMA the other kernels take this for such a column, and this for any column of the tile.
constexpr double general_store_cycles = 4.43;
constexpr double general_column_cycles = 38.6;
/// The share of its stores that a block cannot hide behind another's work, in chunks and singly.
constexpr double exposed_stores = 0.168;
constexpr double exposed_element_stores = 0.596;

/// To pass sums between clusters: at least, to write a column of a group, and to add one.
constexpr double handover_cycles = 4690;
constexpr double give_cycles = 6.48;
constexpr double gather_cycles = 10.3;

/// What a layer kernel adds to a fitted one's start, and its stores of a column, which all groups
/// make side by side: bare, what an activation adds, and what it adds to store singly.
constexpr double layer_start_cycles = 556;
constexpr double layer_store_cycles = 5.94;
constexpr double activation_cycles = 120;
constexpr double single_store_cycles = 40;
/// What fp8's layer kernels add for a column, and what a lean kernel saves at its start.
constexpr double fp8_store_cycles = 27.3;
constexpr double lean_saving_cycles = 815;
/// To share K within a cluster: for each of its blocks, and for a column of a group.
constexpr double deep_block_cycles = 162;
constexpr double deep_column_cycles = 22.9;
/// To expand a weight: in a multiprocessor that is kept busy, and for a group that is alone there.
/// Half of the tensor cores' time is free for that. It takes longer through f32.
constexpr double expand_cycles = 0.0506;
constexpr double lone_expand_cycles = 0.0094;
constexpr double single_expand_factor = 1.68;
/// The same two where each warp multiplies by itself, and what a column then takes.
constexpr double warp_expand_cycles = 0.0248;
constexpr double lone_warp_expand_cycles = 0.0342;
constexpr double warp_column_cycles = 4.15;
/// The share of a wave by which groups end later than if their work were spread evenly.
constexpr double ragged_wave = 0.065;
/// In a tile of groups, what a line that a warpgroup reads adds to its products.
constexpr double group_line_cycles = 1.25;
/// The time of fp8 products over that of as many bytes of halves, and what a group's additions
/// take for a column.
constexpr double fp8_factor = 1.25;
constexpr double fp8_add_cycles = 0.898;
/// Those groups free their stages later, so a busy L2 holds them up more.
constexpr double fp8_traffic_factor = 1.45;

/// To read A and B once, and to write C.
double traffic_cycles(const Problem& p, const Gpu& gpu) {
  if (!p.packed && !p.groups) return memory_cycles(p, gpu);
  double weights = bytes_of(input_b(p));
  if (p.packed) {
    weights *= as_real(p.packed->panel_bytes) /
               as_real(PackedLayout::panel_cols * p.k * size_of(p.b.type));
  }
  const double groups = as_real(p.groups ? p.groups->count : 1);
  const double result = as_real(count_results(p)) / groups * as_real(p.m) * as_real(p.n);
  return cycles_to_move(bytes_of(input_a(p)) + weights * std::min(as_real(p.m) / groups, 1.0) +
                            result * size_of(p.c.type),
                        gpu);
}

double sharing_cycles(const HopperChoice& choice) {
  const HopperTile& tile = choice.tile;
  if (tile.depth > 1) {
    return tile.depth * deep_block_cycles + tile.groups * tile.cols * deep_column_cycles;
  }
  if (choice.sharing.units == 0) return 0;
  return handover_cycles +
         tile.groups * tile.cols * (give_cycles + (choice.sharing.pieces() - 1) * gather_cycles);
}

}  // namespace

CycleModel::Loads::Loads(const Input& x)
    : lines(x.lines),
      across(reads_across(x)),
      pitch((across ? x.k_stride : x.line_stride) * size_of(x.type)) {}

CycleModel::LineCost CycleModel::Loads::cost(int tile_lines) const {
  // Across, a line also starts where the tile does.
  const Index start = pitch | (across && lines > tile_lines ? 2 * tile_lines : 0);
  return {start % sector_bytes == 0 ? aligned_line_cycles : skewed_line_cycles,
          start % cache_line_bytes == 0 ? l2_line_cycles : l2_skewed_line_cycles};
}

CycleModel::CycleModel(const Problem& p, const Gpu& gpu)
    : p_(p),
      gpu_(gpu),
      a_(input_a(p)),
      b_(input_b(p)),
      in_chunks_(p.symmetry == Symmetry::none && writes_chunks(p)),
      memory_(traffic_cycles(p, gpu)) {
  if (p.packed) b_.across = false;
}

double CycleModel::store_cycles(const HopperTile& tile, bool lean, double rows, double cols) const {
  const double columns = rows / box_lines * cols;
  if (tile.source != Source::none) {
    const bool activates = p_.epilogue.activation > Activation::relu;
    return tile.layers() * cols *
           (layer_store_cycles + (tile.source == Source::fp8 && !lean ? fp8_store_cycles : 0) +
            (activates ? activation_cycles : 0) + (in_chunks_ ? 0 : single_store_cycles));
  }
  if (tile.fitted) return columns * (in_chunks_ ? chunk_store_cycles : element_store_cycles);
  if (in_chunks_) return columns * tma_store_cycles * size_of(p_.c.type) / 2;
  return columns * general_store_cycles + tile.cols * general_column_cycles;
}

double CycleModel::cycles(const HopperChoice& choice) const {
  const HopperTile& tile = choice.tile;
  const Loads& a = tile.exchanged ? b_ : a_;
  const Loads& b = tile.exchanged ? a_ : b_;
  const bool split = p_.precision == Precision::split;
  const bool lean = is_lean(p_, choice);
  const int slices = split ? split_loads : 1;
  // A stage of quantised weights may have two boxes of the halves, and has less of its own.
  const double boxes = as_real(stage_k(p_, tile) * size_of(p_.a.type)) / box_row_bytes;
  const double a_share = p_.packed ? boxes * p_.packed->encoding.bits / 16 : 1;
  const double rows = as_real(std::min<Index>(a.lines, tile.rows()));
  const double cols = as_real(std::min<Index>(b.lines * p_.epilogue.items_per_result(), tile.cols));
  // TMA loads whole boxes of an operand that it reads across.
  const double a_lines =
      slices * a_share * (a.across ? std::ceil(rows / box_lines) * box_lines : rows);
  const double b_lines =
      slices * boxes * (b.across ? as_real(round_up(tile.cols, box_lines)) : cols) / tile.cluster;

  const double passes = split ? split_products : boxes;
  double products = passes * column_cycles * tile.groups * tile.cols;
  double alone = barrier_cycles;  // what a group takes that has the multiprocessor to itself
  if (tile.source == Source::fp8) {
    products *= fp8_factor;
    alone += tile.layers() * tile.cols * (column_cycles + fp8_add_cycles);
  } else if (p_.packed) {
    const Encoding& encoding = p_.packed->encoding;
    const bool in_pairs = encoding.scales == p_.a.type;
    const double weights = box_lines * stage_k(p_, tile) * (in_pairs ? 1 : single_expand_factor);
    if (tile.cols <= max_mma_cols) {
      products =
          tile.groups * (passes * warp_column_cycles * tile.cols + weights * warp_expand_cycles);
      alone += weights * lone_warp_expand_cycles;
    } else {
      products = std::max(products, products / 2 + tile.groups * weights * expand_cycles);
      alone = overlap<1>(alone + weights * lone_expand_cycles, passes * column_cycles * tile.cols);
    }
  } else if (p_.groups) {
    products += group_line_cycles * tile.groups * box_lines;
  }
  const double accesses = shared_memory_cycles * (passes * tile.groups * (box_lines + tile.cols) +
                                                  a_lines + b_lines * tile.cluster);
  const LineCost a_cost = a.cost(tile.rows()), b_cost = b.cost(tile.cols);
  const double requests = a_lines * a_cost.request +
                          b_lines * (b_cost.request + (tile.cluster - 1) * shared_line_cycles);
  const double traffic = (a_lines * a_cost.traffic + b_lines * b_cost.traffic) *
                         (tile.source == Source::fp8 ? fp8_traffic_factor : 1);
  const double wait =
      (miss_cycles + (tile.cluster - 1) * pair_wait_cycles) / (most_stages(p_, tile, gpu_) - 1);
  const double stores =
      tile_cycles + store_cycles(tile, lean, rows, cols) / std::min(tile.depth, tile.groups);
  const double exposed = in_chunks_ ? exposed_stores : exposed_element_stores;
  const auto wave = [&](Index clusters, Index steps) {
    if (clusters == 0) return 0.0;
    const Index blocks = clusters * tile.cluster;
    const double resident = as_real(ceil_div(blocks, usable_multiprocessors(tile, gpu_)));
    const double stage = overlap<3>(resident * products, resident * accesses, resident * requests,
                                    as_real(blocks) * traffic, alone, wait);
    return as_real(steps) * stage + stores * (1 + (resident - 1) * exposed);
  };

  const Sharing& sharing = choice.sharing;
  const Index units = count_units(p_, tile) * choice.parts * tile.depth;
  const Index clusters = count_clusters(tile, gpu_);
  const Index steps = ceil_div(count_steps(p_, tile), choice.parts * tile.depth);
  const Index whole_waves = units / clusters;
  double last_wave = sharing.units > 0 ? wave(sharing.busy_clusters(), sharing.main_steps)
                                       : wave(units % clusters, steps);
  // The count of groups' tiles is a guess, so it cannot tell where the last wave ends.
  if (p_.groups && whole_waves > 0)
    last_wave =
        (as_real(units % clusters) / as_real(clusters) + ragged_wave) * wave(clusters, steps);
  const double work =
      (whole_waves > 0 ? as_real(whole_waves) * wave(clusters, steps) : 0) + last_wave;
  const double start = start_cycles + (tile.cluster - 1) * pair_start_cycles +
                       (tile.fitted ? fitted_start_cycles : 0) +
                       (tile.source != Source::none ? layer_start_cycles : 0) -
                       (lean ? lean_saving_cycles : 0);
  const bool streams_a = a.lines >= b.lines;
  const bool rereads =
      tile.cluster * tile.depth > 1 &&
      (streams_a ? b.lines > tile.cols : a.lines > Index{tile.rows()} * tile.cluster);
  const double memory = memory_ * (1 + (rereads ? cluster_reread : 0));
  const double first_stage = (a_lines + b_lines * tile.cluster) * first_line_cycles;
  return start + first_stage + overlap<2>(work, memory) + sharing_cycles(choice) +
         cycles_to_add(p_, choice.parts, gpu_);
}

}  // namespace matloom::gpu::cuda
