// The kernel of the mma route: which tile a block takes, and which instance a plan needs.
#include "gpu/device/common.hpp"
#include "gpu/device/entries.hpp"
#include "gpu/routes/mma/block.hpp"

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

/// Like `take_digit`: returns a block's tile, and leaves the rest of its number in `number`. Blocks
/// that run together cover a band of a few rows of tiles column by column, and so share their
/// inputs in L2.
[[maybe_unused]] MATLOOM_INLINE TilePlace take_tile(Index& number, const MmaArguments& args) {
  constexpr Index band_rows = 16;
  Index place = take_rare_digit(number, args.tiles_down * args.tiles_across);
  Index band = 0;
  if (args.tiles_down > band_rows) {
    band = place;
    place = take_digit(band, band_rows * args.tiles_across);
  }
  const Index first = band * band_rows;
  const Index down = first + take_rare_digit(place, min(args.tiles_down - first, band_rows));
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
  const Index top = place.down * shape.rows;
  const Index left = place.across * shape.cols;
  const BatchOffset item = locate(p.batch, 0, number);
  const TileOfC tile{item.c + part * p.parts.stride, top, left,
                     static_cast<int>(min(p.m - top, Index{shape.rows})),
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

template <class Format, class Chosen, int Unit>
MATLOOM_KERNEL(Chosen::value.threads(subgroup_lanes), Chosen::value.resident)
multiply_fragments(const MATLOOM_IN_PLACE Given<MmaArguments> args,
                   const MATLOOM_IN_PLACE Operands operands, const Index first_block) {
  // No plan has a tile whose sums do not fit shared memory.
  constexpr int sum_bytes = sizeof(typename Format::Sum);
  constexpr int staged =
      Chosen::value.rows * staged_pitch(Chosen::value.cols, sum_bytes) * sum_bytes;
  if constexpr (engine_has<typename Format::Instruction::Input> && staged <= shared_bytes_limit)
    multiply_tile<Format, Chosen, Unit>(args, operands, first_block + block_id());
}

template <class Format, class Chosen, int Unit>
Kernel instance(const MmaArguments& args) {
  const DeviceProblem& p = args.problem;
  return {entry_of<multiply_fragments<Format, Chosen, Unit>>(),
          args.tiles_down * args.tiles_across * p.parts.count * p.batch.count(),
          Chosen::value.threads(subgroup_lanes), args.shared_bytes};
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

template <class Format>
Kernel narrow_kernel(const MmaArguments& args) {
  return with_tile<narrow_mma_tiles>(
      args.tile, [&]<class Chosen>(Chosen) { return instance<Format, Chosen, chunk_bytes>(args); });
}

}  // namespace

Kernel kernel_for(const MmaArguments& args) {
  switch (args.format) {
    case DType::f16: return narrow_kernel<HalfFormat<f16>>(args);
    case DType::bf16: return narrow_kernel<HalfFormat<bf16>>(args);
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
