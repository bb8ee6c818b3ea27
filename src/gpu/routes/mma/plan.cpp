#include "gpu/routes/mma/plan.hpp"

#include <cstdlib>
#include <limits>

#include "core/fail.hpp"
#include "gpu/routes/cycles.hpp"
#include "gpu/routes/mma/plan_tiles.hpp"

namespace matloom::gpu {
namespace {

using namespace mma;

/// A split product leaves few tiles to this route, so the largest would not fill the GPU.
constexpr int tile_after_split = 1;
static_assert(std::ranges::all_of(real_mma_tiles, [](const MmaTile& tile) {
  return redo_tile % tile.rows == 0 && redo_tile % tile.cols == 0;
}));

/// Whether it has chunks, and none crosses the edge of the matrix.
bool has_whole_chunks(const Input& x) {
  const Index run = x.runs_along_k(chunk_bytes) ? x.k : x.lines;
  return x.has_chunks() && run * size_of(x.type) % chunk_bytes == 0;
}

/// Whether neighbours in memory are neighbours along K, or across the lines.
bool lies_along_k(const Input& x) { return x.k_stride == 1 || x.k == 1; }
bool lies_across(const Input& x) { return x.line_stride == 1 || x.lines == 1; }

/// Whether each row of halves starts above the one before. The rows that reach the input's tail are
/// then the last few; see `HalfInput`.
bool has_rising_rows(const Input& x) {
  if (lies_along_k(x)) return x.lines == 1 || x.line_stride > 0;
  return lies_across(x) && x.k_stride > 0;
}

/// `in_words` lets halves be copied in less than a chunk, if their rows are whole such units.
MmaInput plan_input(const Input& x, bool in_words) {
  if (is_half(x.type) && !x.has_chunks()) {
    const bool across = !lies_along_k(x);
    for (const std::uint8_t unit : {8, 4}) {
      const bool is_aligned = across ? x.runs_across(unit) : x.runs_along_k(unit);
      if (in_words && is_aligned && 2 * (across ? x.lines : x.k) % unit == 0)
        return {across, false, false, unit};
    }
    return {across, false, true};
  }
  const bool is_closer =
      x.lines > 1 && (x.k == 1 || std::abs(x.line_stride) < std::abs(x.k_stride));
  return {x.has_chunks() ? !x.runs_along_k(chunk_bytes) : is_closer, x.type == DType::i8, false};
}

MmaOutput plan_output(const Problem& p, const DeviceProblem& cut) {
  using enum MmaOutput::Type;
  const Result& c = cut.c;
  const DType sum = sum_type(p);
  const int bytes = size_of(c.type);
  const bool is_sum = c.type == sum || (sum == DType::u32 && bytes == size_of(sum));
  const bool is_input = bytes == 2 && c.type == p.a.type;
  const bool in_rows = is_half(format_of(p));
  // Parts go to the workspace, which is aligned. A complex C may be aligned only for its parts.
  const auto address = stores_parts(cut) ? 0 : reinterpret_cast<std::uintptr_t>(p.c.data);
  if (!(is_sum || is_input) || c.mirror != Symmetry::none || address % bytes != 0 ||
      (in_rows && c.strides.col != 1 && p.n > 1)) {
    return {other, false};
  }
  const int width = chunk_bytes / bytes;
  bool in_runs = address / bytes % width == 0 && c.strides.row % width == 0 &&
                 (in_rows || (p.n % width == 0 && c.strides.col == 1));
  in_runs &= !in_rows || cut.parts.stride % width == 0;
  for (int i = 0; i < cut.batch.rank; ++i) in_runs &= cut.batch.axes[i].c % width == 0;
  return {is_sum ? sums : halves, in_runs};
}

HalfInput plan_half_input(const Input& x, const MmaInput& form, int lines, int threads,
                          Index part) {
  const bool across = form.across;
  // A single line has any stride, and even a word that is not read should have an aligned address.
  const Index line = x.lines == 1 && form.unit != chunk_bytes ? 0 : 2 * x.line_stride;
  const Index step = 2 * x.k_stride;
  const Index row = across ? step : line;
  const int rows = across ? half_side : std::min(lines, half_side);
  // Other rows are whole chunks, or those of a repacked broadcast, which is padded to such.
  const Index span = has_rising_rows(x) ? x.span() : round_up(x.span(), chunk_bytes);
  const auto tail_bytes =
      static_cast<int>((reinterpret_cast<std::uintptr_t>(x.data) + span) % form.unit);
  const Index reach = (std::min<Index>(lines, x.lines) - 1) * line + (part - 1) * step;
  return {.item_step = x.batch.empty() ? 0 : 2 * (x.batch.back().*x.batch_stride),
          .tile_step = x.lines > lines ? lines * line : 0,
          .part_step = x.k > part ? part * step : 0,
          .slab_step = half_side * step,
          .panel_step = half_side * line,
          .round_step = rows / half_rounds(lines, threads) * form.unit / chunk_bytes * row,
          .row_step = row,
          .tail = span - tail_bytes,
          .near_tail = tail_bytes == 0 ? span : span - tail_bytes - reach,
          .tail_bytes = tail_bytes};
}

MmaHalves plan_halves(const Problem& p, const MmaArguments& args, Index blocks, const Gpu& gpu) {
  constexpr Index most = std::numeric_limits<int>::max();
  const MmaTile& tile = half_mma_tiles[args.tile];
  const Parts& parts = args.problem.parts;
  const Walk& batch = args.problem.batch;
  const Index tiles = args.tiles_down * args.tiles_across;
  if (tiles > most / parts.count) {
    fail(Error::Kind::memory, "the sums of a ", p.m, " by ", p.n,
         " matrix would not fit any memory");
  }
  return {.stages = half_stages(tile, blocks, parts.length, gpu),
          .is_flat = batch.rank <= 1 && blocks <= most,
          .item_blocks = make_divisor(tiles * parts.count),
          .part_blocks = make_divisor(tiles),
          .band_blocks = make_divisor(std::min(tiles, band_rows * args.tiles_across)),
          .last_band_rows = make_divisor((args.tiles_down - 1) % band_rows + 1),
          .last_band = static_cast<int>((args.tiles_down - 1) / band_rows),
          .c_item_step = batch.rank == 0 ? 0 : batch.axes[0].c,
          .a = plan_half_input(input_a(p), args.a, tile.rows, tile.wanted_threads, parts.length),
          .b = plan_half_input(input_b(p), args.b, tile.cols, tile.wanted_threads, parts.length)};
}

}  // namespace

bool mma_has(DType format, Precision precision, const Gpu& gpu) {
  if (!gpu.has_engine) return false;
  if (kind_of(format) < Kind::real) return format == DType::u8;
  if (is_wide(format, precision == Precision::tf32)) return gpu.fast_f64;
  if (format == DType::f32) return gpu.has_tf32_engine;
  return format != DType::f16 || gpu.has_f16_engine;
}

bool mma_has_groups(DType format, const Gpu& gpu) {
  return is_wide(format, false) && mma_has(format, Precision::full, gpu);
}

bool mma_reads(const Input& input, Precision precision) {
  if (is_wide(input.type, precision == Precision::tf32)) return true;
  if (is_half(input.type)) return has_whole_chunks(input) || has_rising_rows(input);
  // A copy of part of a chunk needs the whole chunk to lie within the allocation, or the memory
  // checker reports it (see `copy_or_zero`). Only a repacked input is sure to have room for that.
  return has_whole_chunks(input) && (size_of(input.type) > 1 || input.runs_along_k(chunk_bytes));
}

bool mma_gains_by_copy(const Input& input, Index other_lines, const Gpu& gpu) {
  if (!is_half(input.type) || input.has_chunks()) return false;
  const double rows =
      as_real(input.lines) * as_real(input.k) / half_side * as_real(batch_count(input.batch));
  const double uses = as_real(ceil_div(other_lines, half_mma_tiles[0].cols));
  const double bytes = bytes_of(input);
  const Index run = lies_along_k(input) ? input.k : input.lines;
  return rows * uses * unaligned_cycles(plan_input(input, true)) / gpu.multiprocessors >
         cycles_to_repack(bytes, bytes / as_real(2 * run), false, false, gpu);
}

MmaArguments plan_mma(const Problem& p, const Gpu& gpu, const Force& force) {
  MmaArguments args{};
  args.format = format_of(p);
  args.tf32 = p.precision == Precision::tf32;
  // A group may start inside a chunk that runs across A's rows.
  const bool cuts_chunks = p.groups && !input_a(p).runs_along_k(chunk_bytes);
  args.chunks = !is_wide(args.format, args.tf32) || size_of(args.format) == chunk_bytes ||
                (has_whole_chunks(input_a(p)) && has_whole_chunks(input_b(p)) && !cuts_chunks);
  Force wanted = force;
  if (p.precision == Precision::split && force.tile < 0) wanted.tile = tile_after_split;
  const auto estimate = [&](bool in_words) {
    args.a = plan_input(input_a(p), in_words);
    args.b = plan_input(input_b(p), in_words);
    return best_estimate(p, args, gpu, wanted);
  };
  // Forced tiles go without words on every other round.
  Estimate best = estimate(force.tile < 0 || force.tile / half_mma_tiles.size() % 2 == 0);
  if (force.tile < 0 && std::min(args.a.unit, args.b.unit) != chunk_bytes) {
    const MmaArguments in_words = args;
    if (const Estimate in_chunks = estimate(false); in_chunks.cycles < best.cycles) {
      best = in_chunks;
    } else {
      args = in_words;
    }
  }
  const MmaTile& tile = tiles_of(args.format, args.tf32)[best.tile];
  args.tile = best.tile;
  args.groups = groups_of(p);
  args.tiles_down = ceil_div(p.m, tile.rows) + (p.groups ? p.groups->count : 0);
  args.tiles_across = ceil_div(p.n, tile.cols);
  args.problem = device_problem(p, best.parts, slab_bytes / size_of(args.format),
                                is_wide(args.format, args.tf32) ? any_chain : longest_engine_chain);
  const Parts& parts = args.problem.parts;
  args.blocks = args.tiles_down * args.tiles_across * parts.count * count_items(p);
  args.shared_bytes = shared_bytes(p, tile, args.blocks, parts.length, gpu);
  if (is_half(args.format)) args.halves = plan_halves(p, args, args.blocks, gpu);
  args.cycles = static_cast<float>(best.cycles);
  args.c = plan_output(p, args.problem);
  return args;
}

std::string describe(const MmaArguments& args) {
  const MmaTile& tile = tiles_of(args.format, args.tf32)[args.tile];
  const bool wide = is_wide(args.format, args.tf32);
  const int skewed = int{args.a.skewed} + int{args.b.skewed};
  const int unit = std::min(args.a.unit, args.b.unit);
  return text("mma kernel, ", tile.rows, "x", tile.cols, " tiles",
              tile.wanted_threads < 64 ? " of one sub-group" : "",
              wide ? " on the f64 matrix engine" : "", args.tf32 ? " in tf32" : "",
              args.chunks ? "" : ", single copies",
              unit == chunk_bytes ? "" : text(", ", unit, "-byte copies"),
              skewed == 0   ? ""
              : skewed == 1 ? ", skewed rows in one input"
                            : ", skewed rows in both inputs",
              describe(args.problem.parts));
}

}  // namespace matloom::gpu
