#include "cuda/routes/small.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "cuda/routes/staging.hpp"

namespace matloom::cuda {
namespace {

/// Up to this size a product would fill at most half a side of the general kernel's narrow tile.
constexpr int small_side = 32;
/// Operand bytes in a box. Several blocks then fit a multiprocessor, and while some compute or
/// store, the others keep enough loads in flight.
constexpr int box_bytes = 24 * 1024;
/// A box is not made smaller than this for the sake of using every multiprocessor.
constexpr int min_box_bytes = 2 * 1024;

/// The axis to cut into boxes, and how many of its steps make a box.
struct Slicing {
  Cut cut;
  BatchAxis axis;
  int batch_axis;  ///< its place in the batch, or -1
  Index steps;
};

/// Elements of A, B and C that each step along the axis adds to a box.
Index step_elements(const Problem& p, Cut cut, const BatchAxis& axis) {
  if (cut == Cut::rows) return p.k + p.n;
  if (cut == Cut::cols) return p.k + p.m;
  return (axis.a != 0 ? p.m * p.k : 0) + (axis.b != 0 ? p.k * p.n : 0) + p.m * p.n;
}

Slicing slice(const Problem& p, Gpu gpu, Cut cut, const BatchAxis& axis, int batch_axis) {
  const Index step_bytes = step_elements(p, cut, axis) * size_of(p.c.type);
  const Index all_steps = batch_count(p.batch) * (cut == Cut::items ? 1 : axis.extent);
  Index steps = std::max(ceil_div(all_steps, gpu.multiprocessors), min_box_bytes / step_bytes);
  steps = std::max<Index>(std::min(steps, box_bytes / step_bytes), 1);
  // With only its three leading bits, the count keeps boxes aligned and fills whole warps.
  const auto unit = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(steps) / 4 | 1));
  return {cut, axis, batch_axis, std::min(round_down(steps, unit), axis.extent)};
}

std::optional<Slicing> find_slicing(const Problem& p, Gpu gpu) {
  const Index longer = std::max(p.m, p.n);
  if (std::min(p.m, p.n) > small_side) return std::nullopt;
  const Index room = box_bytes / size_of(p.c.type);
  const bool fits = longer <= room && p.k <= room && (p.m + p.n) * p.k + p.m * p.n <= room;
  if (!fits && p.k > small_side) return std::nullopt;
  if (longer > small_side && p.k <= small_side && (!fits || p.batch.empty())) {
    return p.m >= p.n ? slice(p, gpu, Cut::rows, {p.m, p.a.row, 0, p.c.row}, -1)
                      : slice(p, gpu, Cut::cols, {p.n, 0, p.b.col, p.c.col}, -1);
  }
  // Inner axes give the longest runs, so an outer one must make boxes twice as full to be chosen.
  Slicing best{Cut::items, {1, 0, 0, 0}, -1, 1};
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    const Slicing other = slice(p, gpu, Cut::items, p.batch[i], i);
    if (other.steps >= 2 * best.steps) best = other;
  }
  return best;
}

/// Returns the place in `walk` of the axis that was cut.
int walk_boxes(const Problem& p, const Slicing& slicing, Walk& walk) {
  const BatchAxis& axis = slicing.axis;
  const Index count = ceil_div(axis.extent, slicing.steps);
  const Index step = count > 1 ? slicing.steps : 0;
  const BatchAxis boxes{count, axis.a * step, axis.b * step, axis.c * step};
  if (slicing.batch_axis < 0) walk.push(boxes);
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    walk.push(i == slicing.batch_axis ? boxes : p.batch[i]);
  }
  return slicing.batch_axis < 0 ? 0 : p.batch.size() - 1 - slicing.batch_axis;
}

bool starts_on_chunks(const Matrix& x, const Walk& walk, Index BatchAxis::*stride) {
  const int chunk = chunk_bytes / size_of(x.type);
  return reinterpret_cast<std::uintptr_t>(x.data) % chunk_bytes == 0 &&
         std::all_of(walk.axes, walk.axes + walk.rank,
                     [&](const BatchAxis& axis) { return axis.*stride % chunk == 0; });
}

void stage_operands(const Problem& p, const Slicing& slicing, SmallArguments& args) {
  const int bytes = size_of(p.c.type);
  const auto down = static_cast<int>(args.tiles_down.value);
  const auto across = static_cast<int>(args.tiles_across.value);
  // Threads that share a cycle of shared memory have neighbouring tiles, first along the columns.
  const auto readers = [&](int inner_tiles, int most) {
    return std::min(static_cast<int>(ceil_div(bank_row_bytes / bytes, inner_tiles)), most);
  };
  const auto rows = [&](const Matrix& x, int side) {
    return BoxAxis{args.box.rows, x.row, args.cut == Cut::rows, readers(across, down), -side};
  };
  const auto cols = [&](const Matrix& x, int side) {
    return BoxAxis{args.box.cols, x.col, args.cut == Cut::cols, readers(1, across), side};
  };
  int used = 0;
  const auto place = [&](const Matrix& x, Index BatchAxis::*stride, BoxAxis x_rows, BoxAxis x_cols,
                         int reads) {
    const BoxAxis items{args.box.items, slicing.axis.*stride, args.cut == Cut::items,
                        readers(down * across, args.box.items)};
    return stage({{items, x_rows, x_cols}, bytes, reads, starts_on_chunks(x, args.walk, stride)},
                 used);
  };
  const int side = side_of(p.triangle);
  args.a = place(p.a, &BatchAxis::a, rows(p.a, 0), {args.k, p.a.col}, across);
  args.b = place(p.b, &BatchAxis::b, {args.k, p.b.row}, cols(p.b, 0), down);
  args.c = place(p.c, &BatchAxis::c, rows(p.c, side), cols(p.c, side), 1);
  args.shared_bytes = used * bytes;
}

/// The fewest tiles that cover `size`, and then the shortest.
void tile(int size, int& length, Divisor& count) {
  count = make_divisor(static_cast<int>(ceil_div(size, small_max_tile)));
  length = static_cast<int>(ceil_div(size, count.value));
}

SmallArguments plan_boxes(const Problem& p, const Slicing& slicing) {
  const auto extent = [&](Cut cut, Index whole) {
    return static_cast<int>(slicing.cut == cut ? slicing.steps : whole);
  };
  SmallArguments args;
  args.format = p.a.type;
  args.box = {extent(Cut::items, 1), extent(Cut::rows, p.m), extent(Cut::cols, p.n)};
  args.k = static_cast<int>(p.k);
  args.cut = slicing.cut;
  args.cut_axis = walk_boxes(p, slicing, args.walk);
  args.shortfall =
      static_cast<int>(round_up(slicing.axis.extent, slicing.steps) - slicing.axis.extent);
  tile(args.box.rows, args.tile_rows, args.tiles_down);
  tile(args.box.cols, args.tile_cols, args.tiles_across);
  stage_operands(p, slicing, args);
  return args;
}

}  // namespace

std::optional<SmallArguments> plan_small(const Problem& p, const Gpu& gpu, Force /*force*/) {
  if (p.a.type != p.c.type || (p.c.type != DType::f32 && p.c.type != DType::f64)) return {};
  const auto slicing = find_slicing(p, gpu);
  if (!slicing) return {};
  const SmallArguments args = plan_boxes(p, *slicing);
  if (args.shared_bytes > max_shared_bytes) return {};
  return args;
}

std::string describe(const SmallArguments& args) {
  const auto moves = [](const Staging& x) {
    return x.moves == Moves::elements ? "single" : "16-byte";
  };
  return text("cuda small-batch kernel, ", args.box.items, " of ", args.box.rows, "x",
              args.box.cols, "x", args.k, " a block, ", args.tile_rows, "x", args.tile_cols,
              " a thread, moves of A ", moves(args.a), ", B ", moves(args.b), ", C ",
              moves(args.c));
}

}  // namespace matloom::cuda
