// Lays out the operands for TMA, and the tiles for the blocks.
#include "platforms/cuda/hopper/plan.hpp"

#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "platforms/cuda/hopper/plan_tiles.hpp"

namespace matloom::gpu::cuda {
namespace {

constexpr Index max_stride_bytes = Index{1} << 40;

/// With narrow tiles this leaves room for the last blocks of a repack, so the kernel starts early.
constexpr int stages_beside_copy = 6;
/// The narrowest tiles of quantised weights are quickest with these, among many blocks or few.
constexpr int least_narrow_stages = 4;
constexpr int most_narrow_stages = 6;
/// CUDA keeps this much of a multiprocessor's shared memory for each block.
constexpr int reserved_bytes = 1024;
constexpr Index l2_bytes = 50 << 20;
/// With this many rows in a band, the units that run at once are about a square of C.
constexpr int band_rows = 2048;
/// A tall C with at most so many tiles in a row is counted row by row. The blocks that read the
/// same rows then ask for them at the same time, and L2 fetches them once.
constexpr int neighbours = 8;

struct Planes {
  Index stride = 0;
  Index before = 0;  ///< elements from the lowest matrix to the first
  Index span = 0;    ///< and to the highest

  void add(Index extent, Index step) {
    stride = std::gcd(stride, step);
    span += (extent - 1) * std::abs(step);
    if (step < 0) before -= (extent - 1) * step;
  }
  [[nodiscard]] Index count() const { return stride == 0 ? 1 : span / stride + 1; }
  [[nodiscard]] bool fit(int bytes) const {
    return count() <= max_coordinate && stride < max_stride_bytes / bytes;
  }
};

Planes planes_of(const Input& x) {
  Planes planes;
  for (const BatchAxis& axis : x.batch) planes.add(axis.extent, axis.*x.batch_stride);
  return planes;
}

bool is_pitch(Index stride, Index rows, int bytes) {
  return rows == 1 || (stride >= 0 && stride < max_stride_bytes / bytes);
}

bool reads_along_k(const Input& x) {
  return x.runs_along_k(chunk_bytes) && is_pitch(x.line_stride, x.lines, size_of(x.type));
}

Mapping map(int bytes, Index length, Index rows, Index pitch, const Planes& planes, int box_rows) {
  // TMA needs a valid stride even for an axis of extent 1.
  const Index any_stride = round_up(length, chunk_bytes);
  return {.element_bytes = bytes,
          .length = length,
          .rows = rows,
          .planes = planes.count(),
          .row_stride = rows > 1 ? pitch : any_stride,
          .plane_stride = planes.stride != 0 ? planes.stride : any_stride,
          .first_plane = planes.stride != 0 ? static_cast<int>(planes.before / planes.stride) : 0,
          .box_rows = box_rows,
          .across = false};
}

/// The tiles of groups start at any line, so they have no one edge and load whole boxes.
Mapping map_input(const Input& x, int load_lines, bool split, bool in_groups) {
  const int bytes = size_of(x.type);
  Planes planes = planes_of(x);
  if (split) planes.add(2, x.k_stride != 1 ? x.k * x.k_stride : x.lines * x.line_stride);
  if (reads_along_k(x) && in_groups) {
    Mapping mapping = map(bytes, x.k, x.lines, x.line_stride, planes, load_lines);
    mapping.lines = std::numeric_limits<int>::max();
    return mapping;
  }
  if (reads_along_k(x)) {
    // The rest of a short box stays stale, and only reaches sums that are not stored.
    const auto lines = static_cast<int>(std::min<Index>(x.lines, load_lines));
    Mapping mapping = map(bytes, x.k, x.lines, x.line_stride, planes, lines);
    mapping.edge_rows = static_cast<int>(x.lines % lines);
    mapping.lines = static_cast<int>(x.lines);
    return mapping;
  }
  Mapping mapping = map(bytes, x.lines, x.k, x.k_stride, planes, box_row_bytes / bytes);
  mapping.across = true;
  mapping.lines = static_cast<int>(x.lines);
  return mapping;
}

/// Words of packed weights, which are the A of `p`, with a panel for a row.
Mapping map_panels(const Problem& p, Index bytes, int box_bytes_of_panel, int box_panels) {
  constexpr int word = 4;
  Mapping mapping = map(word, bytes / word, ceil_div(p.m, PackedLayout::panel_cols),
                        p.packed->panel_bytes / word, planes_of(input_a(p)), box_panels);
  mapping.box_words = box_bytes_of_panel / word;
  return mapping;
}

Mapping map_result(const DeviceProblem& p, const std::byte* data) {
  const int bytes = size_of(p.c.type);
  Planes planes;
  for (int i = 0; i < p.batch.rank; ++i) planes.add(p.batch.axes[i].extent, p.batch.axes[i].c);
  if (p.parts.count > 1) planes.add(p.parts.count, p.parts.stride);
  const auto is_chunks = [&](Index elements) { return elements * bytes % chunk_bytes == 0; };
  const bool aligned = stores_parts(p) || reinterpret_cast<std::uintptr_t>(data) % chunk_bytes == 0;
  const bool mappable =
      (bytes == 4 || (bytes == 2 && kind_of(p.c.type) == Kind::real)) && aligned &&
      p.c.strides.col == 1 && (p.m == 1 || is_chunks(p.c.strides.row)) &&
      is_pitch(p.c.strides.row, p.m, bytes) && is_chunks(planes.stride) && planes.fit(bytes);
  return mappable ? map(bytes, p.n, p.m, p.c.strides.row, planes, slot_rows) : Mapping{};
}

Units units_of(Problem p, const HopperTile& tile, int parts) {
  const bool of_groups = std::exchange(p.groups, std::nullopt).has_value();
  if (of_groups) p.m = 1;
  const int rows = tile.rows() * tile.cluster;
  const auto down = static_cast<int>(ceil_div(tile.exchanged ? p.n : p.m, rows));
  const int height = of_groups && tile.exchanged ? tile.cols : rows;
  const Index across = ceil_div(tile.exchanged ? p.m : p.n, col_step(p, tile));
  const bool streams_rows = !of_groups && across <= neighbours && Index{down} * rows > band_rows;
  const int band =
      streams_rows && !is_triangular(p)
          ? 1
          : static_cast<int>(std::bit_floor(static_cast<unsigned>(band_rows / height)));
  const Index count = count_units(p, tile);
  return {.down = down,
          .per_matrix = make_divisor(count / count_results(p)),
          .band = band,
          .per_band = make_divisor(band * across),
          .last_height = make_divisor((down - 1) % band + 1),
          .parts = make_divisor(parts),
          .count = static_cast<int>(count * parts)};
}

Wgmma instruction(const Problem& p, const HopperArguments& args) {
  const auto among = [](Wgmma first, bool a, bool b) {
    return static_cast<Wgmma>(static_cast<int>(first) + (a ? 1 : 0) + (b ? 2 : 0));
  };
  switch (p.packed ? p.b.type : p.a.type) {
    case DType::f8e4m3:
    case DType::f8e5m2:
      return among(Wgmma::e4m3_e4m3, p.a.type == DType::f8e5m2, p.b.type == DType::f8e5m2);
    case DType::f32: return Wgmma::tf32;
    case DType::f16: return among(Wgmma::f16_kk, args.a.across, args.b.across);
    case DType::bf16: return among(Wgmma::bf16_kk, args.a.across, args.b.across);
    default: return among(Wgmma::u8_u8, p.a.type == DType::i8, p.b.type == DType::i8);
  }
}

bool stores_plainly(const HopperArguments& args, DType input) {
  const Result& c = args.problem.c;
  const int bytes = args.c.element_bytes;
  const bool converts =
      bytes == 2 ? c.type != input : sums_integers(args.op) && c.type == DType::f32;
  return !args.split && bytes != 0 && !converts && c.side == 0 &&
         args.problem.n * bytes % chunk_bytes == 0;
}

/// Whether its results leave through `OutputSlots`.
bool has_output_slots(const HopperTile& tile, bool lean) {
  return !tile.fitted || (lean && tile.source == Source::fp8);
}

/// Whether it has a block for each tile.
bool has_only_tile(const HopperArguments& args) {
  return args.is_lean && args.tile.source == Source::quantised;
}

int slots_bytes(const HopperTile& tile, bool lean) {
  if (has_output_slots(tile, lean)) return tile.warps() * warp_slots * slot_bytes;
  if (tile.source == Source::none) return tile.warps() * fitted_slot_bytes;
  return tile.warps() * layer_slot_bytes(tile.source, tile.cols) + posted_tiles * posted_tile_bytes;
}

int inbox_bytes(const HopperTile& tile) {
  if (tile.depth == 1) return 0;
  const auto parts = static_cast<int>(round_up(tile.warps(), tile.depth));
  return inbox_barriers_bytes + parts * slot_rows * tile.cols * static_cast<int>(sizeof(float));
}

/// The loads that bring a tile's B, if it runs along K.
int loads_of_b(const Problem& p, const HopperTile& tile) {
  return p.epilogue.has_gate() ? 2 : tile.cluster;
}

void share_memory(const Problem& p, const Gpu& gpu, bool follows_copy, HopperArguments& args) {
  const HopperTile& tile = args.tile;
  args.stage_bytes = stage_bytes(p, tile);
  // A few blocks that each go through a long K wait for memory. So long a K also keeps a layer
  // kernel within its `posted_tiles`.
  const bool waits = 3 * args.blocks <= gpu.multiprocessors && keeps_order(p) && !p.groups &&
                     count_steps(p, tile) > max_stages;
  args.stages = most_stages(p, tile, gpu,
                            follows_copy ? stages_beside_copy
                            : waits      ? max_stages
                                         : usual_stages);
  const int slots = slots_bytes(tile, args.is_lean);  // a lean kernel may need more
  while (args.stages * args.stage_bytes + slots + barriers_bytes > gpu.shared_bytes) --args.stages;
  if (args.is_lean && tile.cols <= max_mma_cols)
    args.stages =
        std::min(args.stages, tile.resident > 2 ? least_narrow_stages : most_narrow_stages);
  args.inbox_at = args.stages * args.stage_bytes + slots + barriers_bytes;
  args.shared_bytes = args.inbox_at + inbox_bytes(tile);
  args.by_depth = make_divisor(tile.depth);
}

/// `p` is the problem as the kernel sees it.
void map_inputs(const Problem& p, HopperArguments& args) {
  const HopperTile& tile = args.tile;
  args.b = map_input(input_b(p), tile.cols / loads_of_b(p, tile), args.split,
                     p.groups && tile.exchanged);
  if (!p.packed) {
    args.a = map_input(input_a(p), tile.rows(), args.split, p.groups && !tile.exchanged);
    return;
  }
  const PackedLayout& layout = *p.packed;
  const auto panels = static_cast<int>(tile.rows() / PackedLayout::panel_cols);
  const auto integers =
      static_cast<int>(PackedLayout::panel_cols * args.step * layout.encoding.bits / 8);
  args.a = map_panels(p, layout.scales_at, integers, panels);
  args.c = map_panels(p, layout.panel_bytes, args.layer.weights.factor_bytes, panels);
}

int count_blocks(const Problem& p, const Gpu& gpu, const HopperArguments& args) {
  const HopperTile& tile = args.tile;
  if (tile.depth > 1 || has_only_tile(args)) return args.units.count * tile.depth;
  const Sharing& sharing = args.sharing;
  Index busy = sharing.units == 0 ? args.units.count : sharing.first + sharing.busy_clusters();
  if (p.groups) {
    // Each group may end in a tile that is not full, and so may the rows after the last.
    const Index height = tile.exchanged ? tile.cols : tile.rows() * tile.cluster;
    const Index down = p.m / height + std::min(p.m, p.groups->count + 1);
    busy = busy / p.groups->count * down;
  }
  return static_cast<int>(std::min<Index>(busy, count_clusters(tile, gpu))) * tile.cluster;
}

HopperArguments arguments_for(const Problem& given, const Gpu& gpu, const HopperChoice& chosen,
                              bool follows_copy) {
  Problem p = given;
  if (chosen.tile.exchanged) transpose(p);
  HopperArguments args;
  args.split = p.precision == Precision::split;
  args.tile = chosen.tile;
  args.is_lean = is_lean(given, chosen);
  if (args.is_lean && args.tile.cols == lean_widths[1] && given.m <= lean_widths[0])
    args.tile.cols = lean_widths[0];
  args.sharing = chosen.sharing;
  args.cycles = chosen.cycles;
  args.step = stage_k(given, args.tile);
  args.col_step = col_step(given, args.tile);
  args.layer = plan_layer_arguments(given);
  if (p.packed) args.layer.weights = plan_quantised_stage(given, args.tile.rows(), args.tile.cols);
  // The kernel can convert integer sums to f32 itself, but only for a C of f32: any other type
  // would be rounded a second time.
  const bool converts =
      rounds_bytes(p) && p.c.type == DType::f32 && chosen.parts == 1 && p.k <= longest_byte_sum;
  args.problem = converts || args.split
                     ? device_problem(p)
                     : device_problem(p, chosen.parts, args.step, longest_engine_chain);
  args.units = units_of(given, args.tile, args.problem.parts.count);
  args.by_down = make_divisor(args.units.down);
  args.outgrows_l2 = count_results(p) * p.m * p.n > l2_bytes / size_of(p.c.type);
  if (has_only_tile(args) && args.tile.depth == 1)
    args.sharing.main_steps = static_cast<int>(count_steps(given, args.tile));
  args.blocks = count_blocks(given, gpu, args);
  args.c =
      has_output_slots(args.tile, args.is_lean) ? map_result(args.problem, p.c.data) : Mapping{};
  const Index c_plane = args.c.plane_stride;
  map_inputs(p, args);
  Walk& batch = args.problem.batch;
  for (int i = 0; i < batch.rank; ++i) {
    batch.axes[i].a /= args.a.plane_stride;
    batch.axes[i].b /= args.b.plane_stride;
    batch.axes[i].c /= c_plane;
  }
  if (p.epilogue.has_gate()) {  // a tile has both halves
    args.layer.gate_planes = static_cast<int>(batch.axes[0].b);
    batch.axes[0].extent = 1;
  }
  args.part_planes = args.problem.parts.stride / c_plane;
  args.op = instruction(p, args);
  args.stores_plainly = args.tile.fitted ? writes_chunks(given) : stores_plainly(args, p.a.type);
  share_memory(given, gpu, follows_copy, args);
  return args;
}

}  // namespace

bool hopper_has(const Problem& p, DType format, Precision precision) {
  const bool narrow = format == DType::f16 || format == DType::bf16 || format == DType::u8;
  if (!narrow && precision == Precision::full) return false;
  const Index most_needed_parts = p.k / (longest_engine_chain / 2) + 1;
  return std::max({p.m, p.n, p.k}) <= max_coordinate &&
         ceil_div(p.m, box_lines) * ceil_div(p.n, box_lines) <=
             max_coordinate / 2 / batch_count(p.batch) / most_needed_parts;
}

bool hopper_reads(const Input& x) {
  const int bytes = size_of(x.type);
  const bool across = bytes == 2 && x.runs_across(chunk_bytes) && is_pitch(x.k_stride, x.k, bytes);
  return (reads_along_k(x) || across) && planes_of(x).fit(bytes);
}

bool reads_across(const Input& x) { return !reads_along_k(x); }

int stage_k(const Problem& p, const HopperTile& tile) {
  return p.packed ? quantised_step(p.packed->encoding.bits, tile.cols)
                  : box_row_bytes / size_of(p.a.type);
}

int stage_bytes(const Problem& p, const HopperTile& tile) {
  if (p.packed) return plan_quantised_stage(p, tile.rows(), tile.cols).bytes;
  const bool across = reads_across(tile.exchanged ? input_a(p) : input_b(p));
  const auto cols = static_cast<int>(across ? round_up(tile.cols, box_lines) : tile.cols);
  return (p.precision == Precision::split ? 2 : 1) * (tile.rows() + cols) * box_row_bytes;
}

int most_stages(const Problem& p, const HopperTile& tile, const Gpu& gpu, int limit) {
  const int room = (gpu.shared_bytes + reserved_bytes) / tile.resident - reserved_bytes;
  return std::min(
      (room - barriers_bytes - slots_bytes(tile, false) - inbox_bytes(tile)) / stage_bytes(p, tile),
      limit);
}

bool has_fitted_kernel(const Problem& p) {
  return !is_layer(p) && size_of(p.a.type) == 2 && p.precision != Precision::split &&
         p.c.type == p.a.type && p.epilogue.is_identity() && !is_triangular(p) &&
         p.k <= longest_engine_chain && p.c.col == 1 &&
         reinterpret_cast<std::uintptr_t>(p.c.data) % 2 == 0;
}

bool has_aligned_rows(const Problem& p) {
  return map_result(device_problem(p), p.c.data).element_bytes != 0;
}

bool writes_chunks(const Problem& p) {
  return p.n * size_of(p.c.type) % chunk_bytes == 0 && has_aligned_rows(p);
}

bool is_lean(const Problem& p, const HopperChoice& choice) {
  const HopperTile& tile = choice.tile;
  if (tile.source == Source::none || choice.sharing.units != 0 || !has_lean_epilogue(p))
    return false;
  if (tile.source == Source::fp8)
    return tile.cols == lean_fp8_cols && tile.depth == 1 && writes_chunks(p);
  return tile.source == Source::quantised && tile.cluster == 1 && p.c.type == p.a.type &&
         p.n % 2 == 0 && has_aligned_rows(p);
}

HopperArguments plan_hopper(const Problem& p, const Gpu& gpu, const Force& force,
                            bool follows_copy) {
  const HopperChoice chosen = choose_hopper_tile(p, gpu, force);
  if (p.symmetry != Symmetry::none && p.precision != Precision::split &&
      force.route == Force::Route::any) {
    // With a short K, summing both triangles is faster than mirroring one. They get the same bits
    // either way, as long as no tile's K is cut differently from its mirror image's.
    Problem whole = p;
    whole.symmetry = Symmetry::none;
    const HopperChoice both = choose_hopper_tile(whole, gpu, force);
    if (both.cycles < chosen.cycles && both.sharing.units == 0)
      return arguments_for(whole, gpu, both, follows_copy);
  }
  return arguments_for(p, gpu, chosen, follows_copy);
}

std::size_t handover_bytes(const HopperArguments& args) {
  const HopperTile& tile = args.tile;
  const int tiles = args.sharing.units * std::max(args.sharing.pieces() - 1, 0) * tile.cluster;
  const std::size_t warp_bytes = sizeof(float) * slot_rows * tile.cols + sizeof(std::uint64_t);
  return warp_bytes * tiles * tile.groups * group_warps;
}

std::string describe(const HopperArguments& args) {
  const HopperTile& tile = args.tile;
  const Sharing& sharing = args.sharing;
  const std::string source = tile.source == Source::quantised
                                 ? text("int", int{args.layer.weights.encoding.bits}, ", ")
                             : tile.source == Source::fp8 ? "fp8, "
                                                          : "";
  return text("hopper kernel, ", source, args.split ? "split f32, " : "",
              args.op == Wgmma::tf32 ? "tf32, " : "", tile.rows(), "x", tile.cols,
              args.is_lean                  ? " lean"
              : tile.source != Source::none ? " layer"
              : tile.fitted                 ? " fitted"
                                            : "",
              " tiles", tile.exchanged ? " of C's transpose" : "",
              tile.cluster > 1 ? " in pairs" : "", ", ", args.stages, " stages",
              tile.resident > 1 ? text(", ", tile.resident, " blocks a multiprocessor") : "",
              gpu::describe(args.problem.parts),
              tile.depth > 1 ? text(", K in ", tile.depth, " parts within a cluster") : "",
              sharing.units > 0 ? text(", the last wave's K in ", sharing.pieces(), " parts",
                                       sharing.helpers > 0 ? " with helpers" : "")
                                : "");
}

}  // namespace matloom::gpu::cuda
