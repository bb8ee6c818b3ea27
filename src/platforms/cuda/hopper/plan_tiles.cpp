#include "platforms/cuda/hopper/plan_tiles.hpp"

#include <span>
#include <vector>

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
static_assert(forced_hopper_tiles == forced_plain_tiles + fitted_widths + layered_widths);

bool has_groups(int cols, int groups) {
  return groups <= most_fitted_groups(cols) || (groups == 4 && cols <= max_layered_cols);
}

/// Several blocks with such a tile fit a multiprocessor, and hide each other's starts and stores.
constexpr int small_resident = 3;
bool is_small(const HopperTile& tile) { return tile.groups == 1 && tile.cols <= box_lines; }

/// Collects the cuts of K for each tile that it is given.
class Choices {
 public:
  Choices(const Problem& p, const Gpu& gpu, const Force& force)
      : p_(p),
        gpu_(gpu),
        forced_parts_(force.parts),
        steps_(count_steps(p)),
        cuts_(p.precision != Precision::split && !keeps_order(p)),
        model_(p, gpu) {}

  void add(const HopperTile& tile) { tile.fitted ? add_shared(tile) : add_parts(tile); }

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
    const Index most = cuts_ ? std::min(steps_, max_coordinate / blocks) : 1;
    if (forced_parts_ > 0) return push(tile, std::clamp<Index>(forced_parts_, 1, most), {});
    push(tile, 1, {});
    for (Index parts = std::min(gpu_.multiprocessors / blocks, most); parts > 1; parts /= 2)
      push(tile, parts, {});
  }

  void add_shared(const HopperTile& tile) {
    const auto units = static_cast<int>(count_units(p_, tile));
    const int clusters = count_clusters(tile, gpu_);
    const auto share = [&](int mains, bool helped) {
      return plan_sharing(units, clusters, static_cast<int>(steps_), mains, helped);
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
  Index steps_;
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
        if (is_small(tile)) choices.add({groups, width, 1, small_resident, true, exchanged});
        tile.cluster = 2;
        if (rows > tile.rows() && choices.can_pair(tile)) choices.add(tile);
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
  if (fits && force.tile % forced_hopper_tiles >= forced_plain_tiles) {
    choices.add(forced_fitted(force.tile, choices));
  } else if (force.tile >= 0 && suits(list[force.tile % list.size()])) {
    choices.add(list[force.tile % list.size()]);
  } else {
    for (const HopperTile& tile : list) {
      if (suits(tile)) choices.add(tile);
    }
    if (fits) add_fitted(p, choices);
  }
  return std::move(choices.list);
}

}  // namespace

Index count_units(const Problem& p, const HopperTile& tile) {
  const Index down = ceil_div(tile.exchanged ? p.n : p.m, Index{tile.rows()} * tile.cluster);
  const Index across = ceil_div(tile.exchanged ? p.m : p.n, tile.cols);
  return (is_triangular(p) ? down * (down + 1) / 2 : down * across) * batch_count(p.batch);
}

int count_clusters(const HopperTile& tile, const Gpu& gpu) {
  return std::max(gpu.multiprocessors * tile.resident / tile.cluster, 1);
}

Index count_steps(const Problem& p) { return ceil_div(p.k * size_of(p.a.type), box_row_bytes); }

HopperChoice choose_hopper_tile(const Problem& p, const Gpu& gpu, const Force& force) {
  std::vector<HopperChoice> choices = hopper_choices(p, gpu, force);
  if (force.rank == 0) return *std::ranges::min_element(choices, {}, &HopperChoice::cycles);
  std::ranges::stable_sort(choices, {}, &HopperChoice::cycles);
  return choices[std::min<std::size_t>(force.rank, choices.size() - 1)];
}

}  // namespace matloom::gpu::cuda
