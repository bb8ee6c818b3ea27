#include "platforms/cuda/hopper/plan_tiles.hpp"

#include <span>
#include <utility>
#include <vector>

#include "gpu/routes/cycles.hpp"
#include "platforms/cuda/hopper/plan_cycles.hpp"

namespace matloom::gpu::cuda {
namespace {

constexpr HopperTile tiles[] = {{2, 256, 2, 1}, {2, 256, 1, 1}, {2, 192, 2, 1},
                                {2, 128, 2, 1}, {2, 128, 1, 1}, {2, 64, 1, 1},
                                {1, 128, 1, 1}, {1, 64, 1, 1},  {1, 64, 1, 3}};
/// A split product keeps three sets of sums in registers, which leaves no room for wider tiles.
constexpr HopperTile split_tiles[] = {{2, 128, 2, 1}, {2, 128, 1, 1}};

constexpr int fitted_widths = max_tile_cols / fitted_step;
constexpr int layered_widths = 3;
constexpr int forced_plain_tiles = std::size(tiles);
constexpr int forced_own_tiles = forced_plain_tiles + fitted_widths + layered_widths;
static_assert(forced_hopper_tiles > forced_own_tiles);  // the rest are layer kernels

bool has_groups(int cols, int groups) {
  return groups <= most_fitted_groups(cols) || (groups == 4 && cols <= max_layered_cols);
}

/// Several blocks with such a tile fit a multiprocessor, and hide each other's starts and stores.
constexpr int small_resident = 3;
bool is_small(const HopperTile& tile) { return tile.groups == 1 && tile.cols <= box_lines; }

constexpr int least_stages = 3;

/// Collects the cuts of K for each tile that it is given.
class Choices {
 public:
  Choices(const Problem& p, const Gpu& gpu, const Force& force)
      : p_(p),
        gpu_(gpu),
        forced_parts_(force.parts),
        cuts_(p.precision != Precision::split && !keeps_order(p) && !p.groups),
        model_(p, gpu) {}

  void add(const HopperTile& tile) { tile.fitted ? add_shared(tile) : add_parts(tile); }

  /// With K shared by a cluster, of each size that leaves no block idle and the GPU not overfull.
  void add_deep(HopperTile tile) {
    const Index steps = count_steps(p_, tile), units = count_units(p_, tile);
    if (!cuts_ || forced_parts_ == 1 || tile.layers() > 1 || tile.cols > max_deep_cols) return;
    for (tile.depth = 2; tile.depth <= max_depth; ++tile.depth) {
      const Index each = ceil_div(steps, tile.depth);
      if (ceil_div(steps, each) == tile.depth && units * tile.depth <= count_clusters(tile, gpu_) &&
          has_room(tile))
        push(tile, 1, {.main_steps = static_cast<int>(each)});
    }
  }

  [[nodiscard]] bool has_room(const HopperTile& tile) const {
    return most_stages(p_, tile, gpu_) >= least_stages && count_units(p_, tile) <= max_coordinate;
  }

  /// In a pair each block loads half of the columns' operand, in whole boxes if it is read across.
  [[nodiscard]] bool can_pair(const HopperTile& tile) const {
    return tile.cols > box_lines || !reads_across(tile.exchanged ? input_a(p_) : input_b(p_));
  }

  std::vector<HopperChoice> list;

 private:
  void push(const HopperTile& tile, Index parts, const Sharing& sharing) {
    list.push_back({tile, static_cast<int>(parts), sharing, 0});
    list.back().cycles = model_.cycles(list.back());
  }

  void add_parts(const HopperTile& tile) {
    const Index blocks = std::max<Index>(count_units(p_, tile) * tile.cluster, 1);
    const Index most = cuts_ ? std::min(count_steps(p_, tile), max_coordinate / blocks) : 1;
    if (forced_parts_ > 0) return push(tile, std::clamp<Index>(forced_parts_, 1, most), {});
    push(tile, 1, {});
    for (Index parts = std::min(gpu_.multiprocessors / blocks, most); parts > 1; parts /= 2)
      push(tile, parts, {});
  }

  void add_shared(const HopperTile& tile) {
    const auto units = static_cast<int>(count_units(p_, tile));
    const int clusters = count_clusters(tile, gpu_);
    const auto share = [&](int mains, bool helped) {
      return plan_sharing(units, clusters, static_cast<int>(count_steps(p_, tile)), mains, helped);
    };
    if (cuts_ && forced_parts_ > 1) return push(tile, 1, share(forced_parts_ - 1, true));
    push(tile, 1, share(1, false));
    if (!cuts_ || forced_parts_ == 1) return;
    const Sharing helped = share(max_main_pieces, true);
    if (helped.helpers > 0) push(tile, 1, helped);
    for (Sharing even = share(max_main_pieces, false); even.units > 0;
         even = share(even.mains * 2 / 3, false))
      push(tile, 1, even);
  }

  const Problem& p_;
  const Gpu& gpu_;
  int forced_parts_;
  bool cuts_;
  CycleModel model_;
};

/// A width is of use only if it is the least that covers its side in so many tiles.
void add_fitted(const Problem& p, Choices& choices) {
  for (const bool exchanged : {false, true}) {
    const Index rows = exchanged ? p.n : p.m;
    const Index cols = exchanged ? p.m : p.n;
    for (int width = fitted_step; width <= max_tile_cols; width += fitted_step) {
      if (width > fitted_step && ceil_div(cols, width - fitted_step) == ceil_div(cols, width))
        continue;
      for (int groups = 1; groups <= 4 && (groups - 1) * box_lines < rows; ++groups) {
        HopperTile tile{groups, width, 1, 1, true, exchanged};
        if (!has_groups(width, groups) || count_units(p, tile) > max_coordinate) continue;
        choices.add(tile);
        choices.add_deep(tile);
        if (is_small(tile)) {
          const HopperTile among_others{groups, width, 1, small_resident, true, exchanged};
          choices.add(among_others);
          choices.add_deep(among_others);
        }
        tile.cluster = 2;
        if (rows > tile.rows() && choices.can_pair(tile)) choices.add(tile);
      }
    }
  }
}

/// How many blocks of a layer kernel the registers of a multiprocessor hold.
int most_resident(const HopperTile& tile) {
  if (tile.cols > box_lines)
    return tile.source != Source::halves || tile.cols > 128 || tile.groups > 1 ? 1 : 2;
  const int of_two = tile.source == Source::quantised ? most_quantised_resident(tile.cols) : 2;
  return tile.groups == 1 ? 2 * of_two - 1 : of_two;
}

/// A gate's halves are whole steps of a tile's width or whole boxes, and lie in one block of scales
/// each.
bool holds_halves(const Problem& p, Source source, int cols) {
  if (!p.epilogue.has_gate()) return true;
  if (source == Source::fp8 && cols > 128) return false;
  return cols % (2 * (reads_across(input_b(p)) ? box_lines : fitted_step)) == 0;
}

void add_layer_tile(const Problem& p, HopperTile tile, Choices& choices) {
  const bool has_two = (tile.exchanged ? p.n : p.m) > tile.rows();
  for (tile.resident = most_resident(tile); tile.resident > 0; --tile.resident) {
    if (!choices.has_room(tile)) continue;
    choices.add_deep(tile);
    choices.add(tile);
  }
  tile.resident = 1;
  tile.cluster = 2;
  if (has_two && choices.has_room(tile) && choices.can_pair(tile)) choices.add(tile);
}

void add_layers(const Problem& p, Source source, Choices& choices) {
  using Widths = std::span<const int>;
  const Widths widths = source == Source::halves ? Widths(half_widths)
                        : source == Source::fp8  ? Widths(fp8_widths)
                                                 : Widths(quantised_widths);
  for (const bool exchanged : {false, true}) {
    const bool can_exchange = source != Source::fp8 && !p.epilogue.has_gate();
    if (exchanged ? !can_exchange : source == Source::quantised) continue;
    const Index rows = exchanged ? p.n : p.m;
    const Index cols = exchanged ? p.m : p.n * p.epilogue.items_per_result();
    Index last_count = 0;
    for (const int width : widths) {
      // `mma` might add in another order than `wgmma`.
      if (!holds_halves(p, source, width) || (p.packed && keeps_order(p) && width <= max_mma_cols))
        continue;
      const Index count = ceil_div(cols, width);
      if (std::exchange(last_count, count) == count) continue;
      for (int groups = 1; groups <= 4 && (groups - 1) * box_lines < rows; ++groups) {
        const bool layered = source == Source::fp8 && width == 128 && groups == 4;
        if (layered || groups <= most_layer_groups(source, width))
          add_layer_tile(p, {groups, width, 1, 1, true, exchanged, source}, choices);
      }
    }
  }
}

/// Each kernel in turn, and the rest of a tile in another way on each round.
HopperTile forced_fitted(int number, const Choices& choices) {
  const int kernel = number % forced_hopper_tiles - forced_plain_tiles;
  const int bits = kernel + number / forced_hopper_tiles;
  const bool layered = kernel >= fitted_widths;
  const int cols = layered ? max_layered_cols - (kernel - fitted_widths) * fitted_step
                           : (kernel + 1) * fitted_step;
  const int groups = layered ? 4 : std::min(4 - bits % 4, most_fitted_groups(cols));
  HopperTile tile{groups, cols, 1, 1, true, bits / 4 % 2 == 1};
  if (bits / 8 % 2 == 1 && choices.can_pair(tile)) tile.cluster = 2;
  if (bits / 4 % 4 == 1 && is_small(tile)) tile.resident = small_resident;
  return tile;
}

/// All that `force` allows, with their estimates.
std::vector<HopperChoice> hopper_choices(const Problem& p, const Gpu& gpu, const Force& force) {
  const std::span list =
      p.precision == Precision::split ? std::span<const HopperTile>(split_tiles) : tiles;
  const auto suits = [&](const HopperTile& tile) {
    return !is_triangular(p) || tile.rows() * tile.cluster == tile.cols;
  };
  const bool fits = has_fitted_kernel(p);
  Choices choices(p, gpu, force);
  const bool can_be_layer = is_layer(p) || (p.precision != Precision::split && !is_triangular(p) &&
                                            size_of(p.a.type) == 2 && applies_epilogue(p));
  const Source source = can_be_layer ? source_of(p) : Source::none;
  const int forced = force.tile % forced_hopper_tiles;
  if (is_layer(p) || (source != Source::none && forced >= forced_own_tiles)) {
    add_layers(p, source, choices);
    if (force.tile >= 0) return {choices.list[force.tile % choices.list.size()]};
  } else if (fits && forced >= forced_plain_tiles && forced < forced_own_tiles) {
    const HopperTile tile = forced_fitted(force.tile, choices);
    // Every third round takes the deepest cluster, if there is one.
    if (force.tile / forced_hopper_tiles % 3 == 2 && tile.cluster == 1) choices.add_deep(tile);
    if (!choices.list.empty()) return {choices.list.back()};
    choices.add(tile);
  } else if (force.tile >= 0 && suits(list[force.tile % list.size()])) {
    choices.add(list[force.tile % list.size()]);
  } else {
    for (const HopperTile& tile : list) {
      if (suits(tile)) choices.add(tile);
    }
    if (fits) add_fitted(p, choices);
    if (!fits && source != Source::none) add_layers(p, source, choices);
  }
  return std::move(choices.list);
}

}  // namespace

Index count_units(const Problem& p, const HopperTile& tile) {
  const Index rows = Index{tile.rows()} * tile.cluster, cols = col_step(p, tile);
  const Index across = ceil_div(p.n, tile.exchanged ? rows : cols);
  const Index height = tile.exchanged ? cols : rows;
  const Index down = likely_tiles_down(p, height);
  if (p.groups) return down * across * (count_results(p) / p.groups->count);
  return (is_triangular(p) ? down * (down + 1) / 2 : down * across) * count_results(p);
}

int count_clusters(const HopperTile& tile, const Gpu& gpu) {
  return std::max(usable_multiprocessors(tile, gpu) * tile.resident / tile.cluster, 1);
}

Index count_steps(const Problem& p, const HopperTile& tile) {
  return ceil_div(p.k, stage_k(p, tile));
}

HopperChoice choose_hopper_tile(const Problem& p, const Gpu& gpu, const Force& force) {
  std::vector<HopperChoice> choices = hopper_choices(p, gpu, force);
  if (force.rank == 0) return *std::ranges::min_element(choices, {}, &HopperChoice::cycles);
  std::ranges::stable_sort(choices, {}, &HopperChoice::cycles);
  return choices[std::min<std::size_t>(force.rank, choices.size() - 1)];
}

}  // namespace matloom::gpu::cuda
