// The tiles of a layer kernel: those of a fitted one, or the tiles of
// groups whose rows only the device knows.
#pragma once

#include "platforms/cuda/hopper/schedule.cuh"

namespace matloom::gpu::cuda {

/// With no steps it has rows that belong to no group.
struct LayerTile : SharedTile {
  int row_end;  ///< of C
  bool spoilt;  ///< whether the ends of the groups are invalid
};

class LayerTiles {
 public:
  /// For a whole warp.
  __device__ LayerTiles(const HopperArguments& args, const Operands& operands)
      : args_(args),
        operands_(operands),
        pieces_(args),
        unit_(static_cast<int>(blockIdx.x >> (args.tile.cluster - 1))) {
    if (has_groups()) check_groups();
  }

  /// False after the last.
  __device__ __forceinline__ bool take(LayerTile& tile) {
    if (has_groups()) return take_from_groups(tile);
    tile.row_end = static_cast<int>(rows_of_c());
    return pieces_.take(tile);
  }

 private:
  [[nodiscard]] __device__ bool has_groups() const { return args_.layer.groups.count >= 0; }
  [[nodiscard]] __device__ Index rows_of_c() const {
    return args_.tile.exchanged ? args_.problem.n : args_.problem.m;
  }
  [[nodiscard]] __device__ Index end_of(int group) const {
    return end_of_group(args_.layer.groups, operands_, group);
  }

  /// If an end is invalid, all rows belong to no group.
  __device__ void check_groups() {
    const auto count = static_cast<int>(args_.layer.groups.count);
    bool valid = true;
#pragma unroll 1
    for (auto group = static_cast<int>(lane_id()); group < count; group += 32) {
      const Index end = end_of(group), first = group > 0 ? end_of(group - 1) : 0;
      valid &= first <= end && end <= rows_of_c();
    }
    spoilt_ = ballot(!valid) != 0;
    group_ = spoilt_ ? count - 1 : -1;
  }

  /// Each group is cut into bands, which are counted column by column. `unit_` counts from the
  /// band that starts at `row_`.
  __device__ __forceinline__ bool take_from_groups(LayerTile& tile) {
    const HopperTile& shape = args_.tile;
    const auto count = static_cast<int>(args_.layer.groups.count);
    const int height = shape.exchanged ? shape.cols : shape.groups * box_lines * shape.cluster;
    const Divisor across = args_.units.per_matrix;
    const int items = args_.units.count / static_cast<int>(across.value) / count;
    int down = 0;
    for (;; row_ = min(row_ + down * height, end_)) {
      while (row_ == end_) {
        if (group_ == count) return false;
        end_ = static_cast<int>(++group_ < count ? end_of(group_) : rows_of_c());
      }
      down = min((end_ - row_ - 1) / height + 1, args_.units.band);
      const int units = down * static_cast<int>(across.value) * items;
      if (unit_ < units) break;
      unit_ -= units;
    }
    const auto [item, col] = divide(unit_ / down, across);
    const int first_row = row_ + unit_ % down * height;
    const int beside = rank_in_cluster() * shape.groups * box_lines;
    tile = {};
    tile.row_end = end_;
    tile.spoilt = spoilt_;
    tile.top =
        beside + (shape.exchanged ? col * shape.groups * box_lines * shape.cluster : first_row);
    tile.left = shape.exchanged ? first_row : col * args_.col_step;
    tile.steps = group_ < count ? stages_of_k(args_) : 0;
    tile.piece = -1;
    locate_item(args_, min(group_, count - 1) * items + item, 0, tile);
    unit_ += static_cast<int>(gridDim.x >> (shape.cluster - 1));
    return true;
  }

  const HopperArguments& args_;
  const Operands& operands_;
  SharedPieces pieces_;
  int unit_;
  int group_ = 0;
  int row_ = 0;
  int end_ = 0;  ///< of the group
  bool spoilt_ = false;
};

}  // namespace matloom::gpu::cuda
