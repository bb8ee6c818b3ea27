#include "gpu/routes/small/plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/fail.hpp"
#include "gpu/routes/small/plan_staging.hpp"
#include "gpu/routes/small/plan_tiles.hpp"

namespace matloom::gpu {
namespace {

/// Up to this size a product would fill at most half a side of the general kernel's narrow tile.
constexpr int small_side = 32;
/// Up to this K and shorter side, one operand and 32 lines of the others fit shared memory.
constexpr int middle_side = 128;
/// Operand bytes in a box. Several blocks then fit a multiprocessor, and while some compute or
/// store, the others keep enough loads in flight.
constexpr int box_bytes = 24 * 1024;
/// With more, fewer than three blocks would fit a multiprocessor.
constexpr int max_box_bytes = 72 * 1024;
/// A box is not made smaller than this for the sake of using every multiprocessor.
constexpr int min_box_bytes = 2 * 1024;

/// The axis to cut into boxes, and how many of its steps make a box.
struct Boxing {
  Cut cut;
  WalkAxis axis;
  int batch_axis;  ///< its place in the batch, or -1
  Index steps;
};

/// Bytes of A, B and C that each step along the axis adds to a box.
Index step_bytes(const Problem& p, Cut cut, const WalkAxis& axis) {
  const Index in = size_of(p.a.type);
  const Index out = size_of(p.c.type);
  if (cut == Cut::rows) return p.k * in + p.n * out;
  if (cut == Cut::cols) return p.k * in + p.m * out;
  return ((axis.a != 0 ? p.m : 0) + (axis.b != 0 ? p.n : 0)) * p.k * in + p.m * p.n * out;
}

Boxing cut_into_boxes(const Problem& p, const Gpu& gpu, Cut cut, const WalkAxis& axis,
                      int batch_axis) {
  const Index bytes = step_bytes(p, cut, axis);
  const Index all_steps = batch_count(p.batch) * (cut == Cut::items ? 1 : axis.extent);
  Index steps = std::max(ceil_div(all_steps, gpu.multiprocessors), min_box_bytes / bytes);
  // Where few steps fit, a box rounded down would leave much of shared memory idle.
  const Index fitting = (box_bytes + (4 * bytes > box_bytes ? bytes / 2 : 0)) / bytes;
  steps = std::max<Index>(std::min(steps, fitting), 1);
  // Rounding the count down to its three leading bits keeps boxes aligned and fills whole
  // sub-groups.
  const auto unit = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(steps) / 4 | 1));
  return {cut, axis, batch_axis, std::min(round_down(steps, unit), axis.extent)};
}

Boxing cut_longer_side_into_boxes(const Problem& p, const Gpu& gpu) {
  return p.m >= p.n ? cut_into_boxes(p, gpu, Cut::rows, {p.m, p.a.row, 0, p.c.row}, -1)
                    : cut_into_boxes(p, gpu, Cut::cols, {p.n, 0, p.b.col, p.c.col}, -1);
}

Boxing cut_batch_into_boxes(const Problem& p, const Gpu& gpu) {
  // Inner axes give the longest runs, so an outer one must make boxes twice as full to be chosen.
  Boxing best{Cut::items, {1, 0, 0, 0}, -1, 1};
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    const Boxing other = cut_into_boxes(p, gpu, Cut::items, walk_axis(p.batch[i]), i);
    if (other.steps >= 2 * best.steps) best = other;
  }
  return best;
}

/// Whether the other routes for the matrix engine would have to repack A or B.
bool needs_repack(const Problem& p) { return !input_a(p).has_chunks() || !input_b(p).has_chunks(); }

std::optional<Boxing> find_boxing(const Problem& p, const Gpu& gpu) {
  const Index shorter = std::min(p.m, p.n);
  const Index longer = std::max(p.m, p.n);
  const bool fits = longer <= box_bytes && p.k <= box_bytes &&
                    step_bytes(p, Cut::items, {1, 1, 1, 1}) <= box_bytes;
  if (shorter <= small_side && p.k <= small_side) {
    const bool is_long = longer > small_side && (!fits || p.batch.empty());
    return is_long ? cut_longer_side_into_boxes(p, gpu) : cut_batch_into_boxes(p, gpu);
  }
  // A block does not divide K among its threads, so a long K keeps the GPU busy only if there are
  // many sums.
  const bool busy =
      p.k <= middle_side || (shorter > 2 && batch_count(p.batch) >= gpu.multiprocessors);
  if (shorter <= small_side && fits && busy) return cut_batch_into_boxes(p, gpu);
  if (p.k > middle_side || shorter > middle_side) return std::nullopt;
  if (2 * shorter <= small_side || !has_wide_subgroup_tiles(p, gpu) || !needs_repack(p)) {
    return std::nullopt;
  }
  if (fits && !p.batch.empty()) return cut_batch_into_boxes(p, gpu);
  if (p.epilogue.triangle != Triangle::full) return std::nullopt;
  Boxing boxing = cut_longer_side_into_boxes(p, gpu);
  // Each box loads the other input again, so its own share should be no smaller.
  const Index least = boxing.steps >= small_side ? shorter * p.k / (shorter + p.k) : 1;
  boxing.steps = std::min(round_up(std::max(boxing.steps, least), small_side), longer);
  return boxing;
}

/// Returns the place in `walk` of the axis that was cut.
int walk_boxes(const Problem& p, const Boxing& boxing, Walk& walk) {
  const WalkAxis& axis = boxing.axis;
  const Index count = ceil_div(axis.extent, boxing.steps);
  const Index step = count > 1 ? boxing.steps : 0;
  const WalkAxis boxes{count, axis.a * step, axis.b * step, axis.c * step};
  if (boxing.batch_axis < 0) walk.push(boxes);
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    walk.push(i == boxing.batch_axis ? boxes : walk_axis(p.batch[i]));
  }
  return boxing.batch_axis < 0 ? 0 : p.batch.size() - 1 - boxing.batch_axis;
}

bool starts_on_chunks(const Matrix& x, const Walk& walk, Index WalkAxis::*stride) {
  const int chunk = chunk_bytes / size_of(x.type);
  return reinterpret_cast<std::uintptr_t>(x.data) % chunk_bytes == 0 &&
         std::all_of(walk.axes, walk.axes + walk.rank,
                     [&](const WalkAxis& axis) { return axis.*stride % chunk == 0; });
}

/// Whether B is the same view as A, or its transpose, and a box holds all of both.
bool are_twins(const Problem& p, Cut cut, bool transposed) {
  const Matrix b = transposed ? p.b.transposed() : p.b;
  return cut == Cut::items && p.a.data == b.data && p.a.row == b.row && p.a.col == b.col &&
         p.m == p.n && (transposed || p.m == p.k) &&
         std::ranges::all_of(p.batch, [](const BatchAxis& axis) { return axis.a == axis.b; });
}

void stage_operands(const Problem& p, const Boxing& boxing, const Gpu& gpu, SmallArguments& args) {
  const auto down = static_cast<int>(args.tiles_down.value);
  const auto across = static_cast<int>(args.tiles_across.value);
  const Box& box = args.box;
  const int side = side_of(p.epilogue.triangle);
  int used = 0;
  // `lanes` says how many neighbouring places a sub-group uses at once along each axis.
  const auto place = [&](const Matrix& x, Index WalkAxis::*stride, Box sizes, Box lanes,
                         int reads) {
    const bool is_c = stride == &WalkAxis::c;
    const BoxAxis items{sizes.items, boxing.axis.*stride, args.cut == Cut::items, lanes.items};
    const BoxAxis rows{sizes.rows, x.row, args.cut == Cut::rows && stride != &WalkAxis::b,
                       std::min(lanes.rows, sizes.rows), is_c ? -side : 0};
    const BoxAxis cols{sizes.cols, x.col, args.cut == Cut::cols && stride != &WalkAxis::a,
                       std::min(lanes.cols, sizes.cols), is_c ? side : 0};
    return stage(
        {{items, rows, cols}, size_of(x.type), reads, starts_on_chunks(x, args.walk, stride)},
        used);
  };
  // Threads that share a cycle of shared memory have neighbouring tiles, first along the columns.
  const auto readers = [&](int inner_tiles, int most) {
    const int threads = std::min(bank_row_bytes / size_of(p.a.type), gpu.lanes);
    return std::min(static_cast<int>(ceil_div(threads, inner_tiles)), most);
  };
  const bool by_subgroup = args.tile.is_for_subgroup();
  const Box lanes = by_subgroup ? Box{1, readers(4, 8), readers(4, 8)}
                                : Box{readers(down * across, box.items), readers(across, down),
                                      readers(1, across)};
  const int k_lanes = by_subgroup ? 4 : 1;

  args.a = place(p.a, &WalkAxis::a, {box.items, box.rows, args.k},
                 {lanes.items, lanes.rows, k_lanes}, across);
  args.twins = are_twins(p, args.cut, false) || are_twins(p, args.cut, true);
  if (args.twins) {
    // B keeps a place of its own, because a plan may run again with other addresses.
    args.b = args.a;
    if (!are_twins(p, args.cut, false)) std::swap(args.b.row, args.b.col);
    args.b.start = std::exchange(used, used + args.b.size);
  } else {
    args.b = place(p.b, &WalkAxis::b, {box.items, args.k, box.cols},
                   {lanes.items, k_lanes, lanes.cols}, down);
  }
  args.c = place(p.c, &WalkAxis::c, box, lanes, 1);
  args.shared_bytes = used;
}

SmallArguments plan_boxes(const Problem& p, const Boxing& boxing, const Gpu& gpu,
                          const Force& force) {
  const auto extent = [&](Cut cut, Index whole) {
    return static_cast<int>(boxing.cut == cut ? boxing.steps : whole);
  };
  SmallArguments args;
  args.a_type = p.a.type;
  args.b_type = p.b.type;
  args.result = result_of(p);
  args.conjugate_a = p.a.conjugate;
  args.conjugate_b = p.b.conjugate;
  args.box = {extent(Cut::items, 1), extent(Cut::rows, p.m), extent(Cut::cols, p.n)};
  args.k = static_cast<int>(p.k);
  args.cut = boxing.cut;
  args.cut_axis = walk_boxes(p, boxing, args.walk);
  args.shortfall =
      static_cast<int>(round_up(boxing.axis.extent, boxing.steps) - boxing.axis.extent);
  args.tile = choose_small_tile(p, args.box, gpu, force);
  args.tiles_down = make_divisor(ceil_div(args.box.rows, args.tile.rows));
  args.tiles_across = make_divisor(ceil_div(args.box.cols, args.tile.cols));
  stage_operands(p, boxing, gpu, args);
  if (args.tile.is_for_subgroup()) {
    args.row_spread = choose_spread(args.a.row, args.a.col);
    args.col_spread = choose_spread(args.b.col, args.b.row);
  }
  args.cycles = static_cast<float>(small_cycles(p, args, gpu));
  return args;
}

/// Whether a kernel stores C's type: that of A and B, or that of the sum of bytes or halves.
bool has_kernel(const Problem& p) {
  const int bytes = size_of(p.c.type);
  if (reinterpret_cast<std::uintptr_t>(p.c.data) % bytes != 0) return false;
  if (kind_of(p.c.type) >= Kind::real) return p.c.type == p.a.type || p.c.type == sum_type(p);
  return bytes == size_of(p.a.type) || (bytes == 4 && size_of(p.a.type) == 1);
}

}  // namespace

std::optional<SmallArguments> plan_small(const Problem& p, const Gpu& gpu, const Force& force) {
  if (!has_kernel(p)) return {};
  const auto boxing = find_boxing(p, gpu);
  if (!boxing) return {};
  const SmallArguments args = plan_boxes(p, *boxing, gpu, force);
  if (args.shared_bytes > std::min(gpu.shared_bytes, max_box_bytes)) return {};
  // A repack serves a middle-sized matrix better than narrow loads do.
  if (std::min(p.m, p.n) > small_side && (args.a.stalls || args.b.stalls)) return {};
  return args;
}

std::string describe(const SmallArguments& args) {
  const auto moves = [](const Staging& x) {
    return x.moves == Moves::elements ? "single" : "16-byte";
  };
  return text("small-batch kernel, ", args.box.items, " of ", args.box.rows, "x", args.box.cols,
              "x", args.k, " a block, ", args.tile.rows, "x", args.tile.cols,
              args.tile.is_for_subgroup() ? " a sub-group on the matrix engine" : " a thread",
              ", moves of A ", moves(args.a), ", B ", moves(args.b), ", C ", moves(args.c));
}

}  // namespace matloom::gpu
