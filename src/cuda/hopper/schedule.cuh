// Which tile of C a block works on, and the ring of stages that carries its operands.
#pragma once

#include "cuda/ptx/tma.cuh"
#include "cuda/routes/hopper.hpp"

namespace matloom::cuda {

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

struct Cell {
  unsigned row;
  unsigned col;
};

__device__ __forceinline__ unsigned take_digit(unsigned& number, unsigned extent) {
  const unsigned digit = number % extent;
  number /= extent;
  return digit;
}

/// Cell `number` of a lower triangle that is counted row by row.
__device__ __forceinline__ Cell triangle_cell(unsigned number) {
  // The estimate is off by far less than the half that it is lowered by.
  const float doubled = 2 * static_cast<float>(number) + 0.25F;
  auto row = static_cast<unsigned>(fmaxf(doubled * rsqrtf(doubled) - 1, 0));
  if ((row + 1) * (row + 2) / 2 <= number) ++row;
  return {row, number - row * (row + 1) / 2};
}

/// Bands follow each other downwards, and each is counted column by column. The band of a triangle
/// ends in a small triangle.
__device__ __forceinline__ Cell find_cell(const Units& units, int side, unsigned number) {
  const unsigned band = units.band;
  const unsigned row = side != 0 ? triangle_cell(number).row : number / units.across;
  const unsigned first = row & -band;
  const unsigned height = min(band, units.down - first);
  number -= side != 0 ? first * (first + 1) / 2 : first * units.across;
  Cell cell{first + number % height, number / height};
  if (side != 0 && cell.col >= first) {
    cell = triangle_cell(number - first * height);
    cell = {first + cell.row, first + cell.col};
  }
  return side > 0 ? Cell{cell.col, cell.row} : cell;
}

__device__ __forceinline__ Tile find_tile(const HopperArguments& args, unsigned number, int rank) {
  const Product& p = args.product;
  Cell cell{};
  if (args.units.per_matrix > 1) {
    cell = find_cell(args.units, p.c.side, take_digit(number, args.units.per_matrix));
  }
  const int part = p.parts.count > 1 ? take_digit(number, p.parts.count) : 0;
  Tile tile;
  tile.top = (cell.row * args.tile.cluster + rank) * args.tile.groups * box_lines;
  tile.left = cell.col * args.tile.cols;
  tile.item = number;
  tile.first_k = part * static_cast<int>(p.parts.length);
  const int length = min(static_cast<int>(p.parts.length), static_cast<int>(p.k) - tile.first_k);
  tile.steps = (length + args.step - 1) >> (__ffs(args.step) - 1);
  tile.a_plane = args.a.first_plane;
  tile.b_plane = args.b.first_plane;
  tile.c_plane = part * args.part_planes;
#pragma unroll 1
  for (int i = 0; i < p.batch.rank; ++i) {
    const BatchAxis& axis = p.batch.axes[i];
    const int digit = i + 1 == p.batch.rank ? number : take_digit(number, axis.extent);
    tile.a_plane += digit * static_cast<int>(axis.a);
    tile.b_plane += digit * static_cast<int>(axis.b);
    tile.c_plane += digit * axis.c;
  }
  return tile;
}

/// Calls `visit` with each of this block's tiles.
template <class Visit>
__device__ __forceinline__ void for_each_tile(const HopperArguments& args, Visit visit) {
  const int shift = args.tile.cluster - 1;
#pragma unroll 1
  for (int unit = blockIdx.x >> shift; unit < args.units.count; unit += gridDim.x >> shift) {
    visit(find_tile(args, unit, blockIdx.x & shift));
  }
}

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

}  // namespace matloom::cuda
