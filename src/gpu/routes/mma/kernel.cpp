// The kernel of the mma route: which tile a block takes, and which instance a plan needs.
#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/routes/mma/block.hpp"
#include "gpu/routes/mma/half_block.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// Like `take_digit`, for an extent that is often 1.
[[maybe_unused]] MATLOOM_INLINE Index take_rare_digit(Index& number, Index extent) {
  return extent == 1 ? 0 : take_digit(number, extent);
}

struct TilePlace {
  Index down;
  Index across;
};

/// Like `take_digit`: returns a block's tile, and leaves the rest of its number in `number`.
[[maybe_unused]] MATLOOM_INLINE TilePlace take_tile(Index& number, const MmaArguments& args) {
  Index place = take_rare_digit(number, args.tiles_down * args.tiles_across);
  Index band = 0;
  if (args.tiles_down > band_rows) {
    band = place;
    place = take_digit(band, band_rows * args.tiles_across);
  }
  const Index first = band * band_rows;
  const Index down = first + take_rare_digit(place, min(args.tiles_down - first, Index{band_rows}));
  return {down, place};
}

/// Stands for a tile in the template arguments of a kernel, which may not be of class type.
template <const auto& Tiles, std::size_t Place>
struct TileAt {
  static constexpr MmaTile value = Tiles[Place];
};

template <class Format, class Chosen, int Unit>
MATLOOM_INLINE void multiply_tile(const MmaArguments& args, const Operands& operands,
                                  Index number) {
  using Element = typename Format::Element;
  constexpr MmaTile shape = Chosen::value;
  const DeviceProblem& p = args.problem;
  if (p.parts.count > 1) admit_next_kernel();

  const TilePlace place = take_tile(number, args);
  const Index part = take_rare_digit(number, p.parts.count);
  TileRows rows{place.down * shape.rows, p.m, 0};
  if (args.groups.count >= 0) {
    wait_for_earlier_kernel();
    rows = find_group_tile(p, args.groups, operands, shape.rows, place.down);
    if (rows.top == rows.end) return;
  }
  const Index top = rows.top;
  const Index left = place.across * shape.cols;
  const WalkOffset item = locate(p.batch, 0, number + rows.item);
  const TileOfC tile{item.c + part * p.parts.stride, top, left,
                     static_cast<int>(min(rows.end - top, Index{shape.rows})),
                     static_cast<int>(min(p.n - left, Index{shape.cols}))};
  wait_for_earlier_kernel();
  if (is_stored(p, operands, number, top, left)) return;
  if (p.c.side > 0 ? top >= left + tile.cols : p.c.side < 0 && left >= top + tile.rows) return;

  const ProblemStore<typename Format::Sum> store(p, operands);
  MmaBlock<Format, shape, Unit> block(shared_memory());
  if (store.reads_inputs()) {
    const Index first = part * p.parts.length;
    block.multiply(
        args, static_cast<const Element*>(operands.a) + item.a + top * p.a.row + first * p.a.col,
        static_cast<const Element*>(operands.b) + item.b + left * p.b.col + first * p.b.row, tile,
        min(p.k - first, p.parts.length));
  }
  block.store(args, operands, store, tile);
}

struct ItemPlace {
  WalkOffset bytes;  ///< but for C, whose offset counts elements
  int block;         ///< among those of the item
};

/// For a batch that is not flat. Its code would be in the way of the others.
[[maybe_unused]] MATLOOM_OUTLINE ItemPlace find_item(const MmaArguments& args, Index number) {
  const auto block = static_cast<int>(take_digit(number, args.halves.item_blocks.value));
  const WalkOffset item = locate(args.problem.batch, 0, number);
  return {{2 * item.a, 2 * item.b, item.c}, block};
}

/// Like `multiply_tile`, for f16 and bf16. Many of their products take a few microseconds, of which
/// the divisions above would be a noticeable part.
template <class Format, class Chosen>
MATLOOM_INLINE void multiply_half_tile(const MmaArguments& args, const Operands& operands,
                                       Index number) {
  constexpr MmaTile shape = Chosen::value;
  const DeviceProblem& p = args.problem;
  const MmaHalves& halves = args.halves;
  if (p.parts.count > 1) admit_next_kernel();

  auto [matrix, in_item] = divide(static_cast<int>(number & 0x7fffffff), halves.item_blocks);
  const auto times = [](int count, Index step) {
    return Index{static_cast<unsigned>(count)} * step;
  };
  WalkOffset item{times(matrix, halves.a.item_step), times(matrix, halves.b.item_step),
                  times(matrix, halves.c_item_step)};
  if (!halves.is_flat) {
    const ItemPlace place = find_item(args, number);
    item = place.bytes;
    in_item = place.block;
  }
  const auto [part, in_part] = divide(in_item, halves.part_blocks);
  const auto [band, in_band] = divide(in_part, halves.band_blocks);
  const auto [across, in_column] = band == halves.last_band
                                       ? divide(in_band, halves.last_band_rows)
                                       : Division{in_band / band_rows, in_band % band_rows};
  const int down = band * band_rows + in_column;
  const Index top = times(down, shape.rows);
  const Index left = times(across, shape.cols);
  const TileOfC tile{item.c + times(part, p.parts.stride), top, left,
                     static_cast<int>(min(p.m - top, Index{shape.rows})),
                     static_cast<int>(min(p.n - left, Index{shape.cols}))};
  const auto k = static_cast<int>(min(p.k - times(part, p.parts.length), p.parts.length));
  wait_for_earlier_kernel();
  if (p.c.side != 0) {
    if (p.c.side > 0 ? top >= left + tile.cols : left >= top + tile.rows) return;
  }

  const Index a = item.a + times(down, halves.a.tile_step) + times(part, halves.a.part_step);
  const Index b = item.b + times(across, halves.b.tile_step) + times(part, halves.b.part_step);
  HalfBlock<Format, shape> block;
  block.multiply(args, {static_cast<const char*>(operands.a), a, tile.rows, args.a, halves.a},
                 {static_cast<const char*>(operands.b), b, tile.cols, args.b, halves.b}, k);
  block.store(args, operands, tile);
}

/// The threads of a block. With halves, those that have no sums still copy.
template <class Format, class Chosen>
constexpr int threads_of = sizeof(typename Format::Element) == 2
                               ? Chosen::value.wanted_threads
                               : Chosen::value.threads(subgroup_lanes);

template <class Format, class Chosen, int Unit>
MATLOOM_KERNEL((threads_of<Format, Chosen>), Chosen::value.resident)
multiply_fragments(const MATLOOM_IN_PLACE Given<MmaArguments> args,
                   const MATLOOM_IN_PLACE Operands operands, const Index first_block) {
  // No plan has a tile whose sums do not fit shared memory.
  constexpr int sum_bytes = sizeof(typename Format::Sum);
  constexpr int staged =
      Chosen::value.rows * staged_pitch(Chosen::value.cols, sum_bytes) * sum_bytes;
  if constexpr (engine_has<typename Format::Instruction::Input> && staged <= shared_bytes_limit) {
    if constexpr (sizeof(typename Format::Element) == 2) {
      multiply_half_tile<Format, Chosen>(args, operands, first_block + block_id());
    } else {
      multiply_tile<Format, Chosen, Unit>(args, operands, first_block + block_id());
    }
  }
}

template <class Format, class Chosen, int Unit>
Kernel instance(const MmaArguments& args) {
  return {entry_of<multiply_fragments<Format, Chosen, Unit>>(), args.blocks,
          threads_of<Format, Chosen>, args.shared_bytes};
}

/// Calls `visit` with the `TileAt` of that place.
template <const auto& Tiles, std::size_t First = 0, class Visit>
Kernel with_tile(std::size_t place, Visit visit) {
  if constexpr (First + 1 < Tiles.size()) {
    if (place != First) return with_tile<Tiles, First + 1>(place, visit);
  }
  return visit(TileAt<Tiles, First>{});
}

template <template <class, int> class Format, class T, const auto& Tiles>
Kernel wide_kernel(const MmaArguments& args) {
  return with_tile<Tiles>(args.tile, [&]<class Chosen>(Chosen) {
    // The deeper instruction is a little faster, but only the tallest tile has the registers for
    // its fragments. Both add their terms one by one, so the bits are the same.
    using Wide = Format<T, Chosen::value.rows == 128 ? 8 : 4>;
    return args.chunks ? instance<Wide, Chosen, chunk_bytes>(args)
                       : instance<Wide, Chosen, sizeof(typename Wide::Element)>(args);
  });
}

template <class Format, const auto& Tiles = narrow_mma_tiles>
Kernel narrow_kernel(const MmaArguments& args) {
  return with_tile<Tiles>(
      args.tile, [&]<class Chosen>(Chosen) { return instance<Format, Chosen, chunk_bytes>(args); });
}

}  // namespace

Kernel kernel_for(const MmaArguments& args) {
  switch (args.format) {
    case DType::f16: return narrow_kernel<HalfFormat<f16>, half_mma_tiles>(args);
    case DType::bf16: return narrow_kernel<HalfFormat<bf16>, half_mma_tiles>(args);
    case DType::f32:
      return args.tf32 ? narrow_kernel<Tf32Format>(args)
                       : wide_kernel<WideFormat, float, real_mma_tiles>(args);
    case DType::f64: return wide_kernel<WideFormat, double, real_mma_tiles>(args);
    case DType::c64: return wide_kernel<ComplexFormat, float, complex_mma_tiles>(args);
    case DType::c128: return wide_kernel<ComplexFormat, double, complex_mma_tiles>(args);
    default: return narrow_kernel<ByteFormat>(args);
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
