// Which tile of C a block works on, and the ring of stages that carries its operands.
#pragma once

#include "gpu/device/common.hpp"
#include "platforms/cuda/hopper/plan.hpp"
#include "platforms/cuda/ptx/tma.cuh"

namespace matloom::gpu::cuda {

struct Tile {
  int top;
  int left;
  int item;  ///< in the batch
  int first_k;
  int steps;  ///< stages of K
  int a_plane;
  int b_plane;
  Index c_plane;  ///< from the first matrix's
};

struct SharedTile : Tile {
  int piece;  ///< see `Piece::number`
  int place;  ///< among the last wave's tiles
};

struct UnitPlace {
  unsigned row;
  unsigned col;
};

__device__ __forceinline__ unsigned take_digit(unsigned& number, const Divisor& extent) {
  const auto [rest, digit] = divide(static_cast<int>(number), extent);
  number = rest;
  return digit;
}

/// Place `number` of a lower triangle that is counted row by row.
__device__ __forceinline__ UnitPlace place_in_triangle(unsigned number) {
  // The row comes from an approximate square root, which is lowered by a half. Its error is far
  // smaller than that, so the row is right or one too low.
  const float doubled = 2 * static_cast<float>(number) + 0.25F;
  auto row = static_cast<unsigned>(fmaxf(doubled * rsqrtf(doubled) - 1, 0));
  if ((row + 1) * (row + 2) / 2 <= number) ++row;
  return {row, number - row * (row + 1) / 2};
}

/// Bands follow each other downwards, and each is counted column by column. The band of a triangle
/// ends in a small triangle.
__device__ __forceinline__ UnitPlace find_place(const Units& units, int side, unsigned number) {
  const unsigned band = units.band;
  unsigned first = number;
  if (side == 0) {
    number = take_digit(first, units.per_band);
    first *= band;
  } else {
    first = place_in_triangle(number).row & -band;
    number -= first * (first + 1) / 2;
  }
  const Divisor height =
      first + band < units.down ? Divisor{band, 1U << 31, lowest_bit(band)} : units.last_height;
  UnitPlace place{0, number};
  place.row = first + take_digit(place.col, height);
  if (side != 0 && place.col >= first) {
    place = place_in_triangle(number - first * height.value);
    place = {first + place.row, first + place.col};
  }
  return side > 0 ? UnitPlace{place.col, place.row} : place;
}

/// Makes the tile one of item `number` of the batch, and of a part of K.
__device__ __forceinline__ void locate_item(const HopperArguments& args, unsigned number, int part,
                                            Tile& tile) {
  const DeviceProblem& p = args.problem;
  tile.item = number;
  tile.a_plane = args.a.first_plane;
  tile.b_plane = args.b.first_plane;
  tile.c_plane = part * args.part_planes;
#pragma unroll 1
  for (int i = 0; i < p.batch.rank; ++i) {
    const WalkAxis& axis = p.batch.axes[i];
    const auto extent = static_cast<unsigned>(axis.extent);
    int digit = number;
    if (i + 1 < p.batch.rank) {
      digit = number % extent;
      number /= extent;
    }
    tile.a_plane += digit * static_cast<int>(axis.a);
    tile.b_plane += digit * static_cast<int>(axis.b);
    tile.c_plane += digit * axis.c;
  }
}

__device__ __forceinline__ int count_stages(const HopperArguments& args, int k) {
  return (k + args.step - 1) >> (__ffs(args.step) - 1);
}

__device__ __forceinline__ int stages_of_k(const HopperArguments& args) {
  return count_stages(args, static_cast<int>(args.problem.k));
}

template <bool Triangles>
__device__ __forceinline__ Tile find_tile(const HopperArguments& args, unsigned number, int rank) {
  const DeviceProblem& p = args.problem;
  const UnitPlace place =
      find_place(args.units, Triangles ? p.c.side : 0, take_digit(number, args.units.per_matrix));
  const int part = take_digit(number, args.units.parts);
  Tile tile;
  tile.top = (place.row * args.tile.cluster + rank) * args.tile.groups * box_lines;
  tile.left = place.col * args.col_step;
  tile.first_k = part * static_cast<int>(p.parts.length);
  tile.steps = count_stages(
      args, min(static_cast<int>(p.parts.length), static_cast<int>(p.k) - tile.first_k));
  locate_item(args, number, part, tile);
  return tile;
}

/// A block's tiles, in turn.
template <bool Triangles>
class Tiles {
 public:
  __device__ explicit Tiles(const HopperArguments& args)
      : args_(args), place_(blockIdx.x >> shift()), tile_(find()) {}

  [[nodiscard]] __device__ const Tile& current() const { return tile_; }

  /// False after the last.
  __device__ bool advance() {
    const auto clusters = static_cast<int>(gridDim.x >> shift());
    wave_ += clusters;
    place_ = next_place(place_, clusters);
    if (wave_ + place_ >= args_.units.count) return false;
    tile_ = find();
    return true;
  }

 private:
  [[nodiscard]] __device__ int shift() const { return args_.tile.cluster - 1; }
  [[nodiscard]] __device__ Tile find() const {
    return find_tile<Triangles>(args_, wave_ + place_, blockIdx.x & shift());
  }

  const HopperArguments& args_;
  int wave_ = 0;  ///< its first unit
  int place_;
  Tile tile_;
};

/// The same where K may be shared: the last wave's, or that of a cluster's only tile. The problem
/// then has no parts.
class SharedPieces {
 public:
  __device__ explicit SharedPieces(const HopperArguments& args)
      : args_(args), pieces_(static_cast<int>(blockIdx.x >> shift())) {}

  /// False after the last.
  __device__ __forceinline__ bool take(SharedTile& tile) {
    const int steps = stages_of_k(args_);
    Piece piece;
    if (args_.tile.depth > 1) {
      if (started_) return false;
      started_ = true;
      const auto [unit, rank] = divide(static_cast<int>(blockIdx.x), args_.by_depth);
      const int first = rank * args_.sharing.main_steps;
      piece = {unit, -1, first, min(args_.sharing.main_steps, steps - first)};
    } else if (!pieces_.take(args_.sharing, static_cast<int>(blockIdx.x >> shift()),
                             static_cast<int>(gridDim.x >> shift()), steps, piece)) {
      return false;
    }
    const int rank = static_cast<int>(blockIdx.x & shift());
    tile = {find_tile<false>(args_, piece.unit, rank), piece.number,
            (piece.unit - args_.sharing.first) * args_.tile.cluster + rank};
    tile.first_k = piece.first_step * args_.step;
    tile.steps = piece.steps;
    return true;
  }

 private:
  [[nodiscard]] __device__ int shift() const { return args_.tile.cluster - 1; }

  const HopperArguments& args_;
  Pieces pieces_;
  bool started_ = false;
};

class SharedTiles {
 public:
  __device__ explicit SharedTiles(const HopperArguments& args) : pieces_(args) { advance(); }

  [[nodiscard]] __device__ const SharedTile& current() const { return tile_; }
  __device__ __forceinline__ bool advance() { return pieces_.take(tile_); }

 private:
  SharedPieces pieces_;
  SharedTile tile_{};
};

/// For a launch that has a block for each tile and part of K, and neither a batch nor pairs.
class OnlyTile {
 public:
  __device__ explicit OnlyTile(const HopperArguments& args) {
    const auto [unit, rank] = divide(static_cast<int>(blockIdx.x), args.by_depth);
    const auto [col, row] = divide(unit, args.by_down);
    const int each = args.sharing.main_steps;
    tile_.top = row * args.tile.rows();
    tile_.left = col * args.tile.cols;
    tile_.first_k = rank * each * args.step;
    tile_.steps = min(each, stages_of_k(args) - rank * each);
    tile_.piece = -1;
  }

  [[nodiscard]] __device__ const SharedTile& current() const { return tile_; }
  static __device__ bool advance() { return false; }

 private:
  SharedTile tile_{};
};

/// One thread's place in the ring. Each stage has two barriers: its loads complete `full`, and the
/// cluster's warps complete `empty` when they have multiplied it.
struct Ring {
  SharedAddress stages;
  SharedAddress barriers;
  int stage_bytes;
  int count;
  int index = 0;
  int parity = 0;

  [[nodiscard]] __device__ SharedAddress stage() const { return stages + index * stage_bytes; }
  [[nodiscard]] __device__ SharedAddress full() const {
    return barriers + 2 * index * barrier_bytes;
  }
  [[nodiscard]] __device__ SharedAddress empty() const { return full() + barrier_bytes; }

  __device__ void advance() {
    if (++index == count) {
      index = 0;
      parity ^= 1;
    }
  }
};

}  // namespace matloom::gpu::cuda
