#include "gpu/routes/mma/plan.hpp"

#include <cstdlib>
#include <limits>
#include <span>

#include "core/fail.hpp"
#include "gpu/routes/cycles.hpp"

namespace matloom::gpu {
namespace {

/// If each block is a single sub-group, a multiprocessor needs this many to hide their latencies.
constexpr double busy_subgroups = 4.33;
/// A block that is alone on its multiprocessor leaves the matrix engine idle while it starts its
/// copies.
constexpr double lone_block_use = 0.833;
/// Beyond so many blocks for each multiprocessor, more parts hardly even out the load.
constexpr int most_turns = 8;

/// From the launch to the first products, and from the last to the end.
constexpr double wide_start_cycles = 3850;
/// What a multiprocessor spends on copying an element by itself, and not in a chunk.
constexpr double single_copy_cycles = 0.0604;
/// What a block waits for each slab, if it has the multiprocessor to itself.
constexpr double wide_slab_latency = 309;

// The kernel for halves.

constexpr double half_start_cycles = 3440;
/// What a multiprocessor spends on 128 bytes: to copy them to shared memory, to shift them there if
/// their row is skewed, and to move them from there to C, in chunks or in rows of any alignment.
constexpr double copy_cycles = 3.85;
constexpr double straighten_cycles = 3.17;
constexpr double write_cycles = 3.04;
constexpr double skewed_write_cycles = 3.43;
/// What a load waits for device memory.
constexpr double miss_cycles = 1100;
/// What a block waits besides, in each slab for its barrier and shared memory, and once for its
/// start and its stores. Other blocks can use that time.
constexpr double slab_latency = 197;
constexpr double block_latency = 2990;
/// With fewer stages, no copy is in flight when a block has waited for one.
constexpr int least_good_stages = 3;

/// A split product leaves few tiles to this route, so the largest would not fill the GPU.
constexpr int tile_after_split = 1;
static_assert(std::ranges::all_of(real_mma_tiles, [](const MmaTile& tile) {
  return redo_tile % tile.rows == 0 && redo_tile % tile.cols == 0;
}));

bool is_wide(DType format, bool tf32) { return size_of(format) >= 4 && !tf32; }

bool is_half(DType format) { return size_of(format) == 2; }

std::span<const MmaTile> tiles_of(DType format, bool tf32) {
  if (is_half(format)) return half_mma_tiles;
  if (!is_wide(format, tf32)) return narrow_mma_tiles;
  if (is_complex(format)) return complex_mma_tiles;
  return real_mma_tiles;
}

/// The terms that a multiprocessor's matrix engine adds in a cycle.
int terms_per_cycle(DType format, bool tf32) {
  if (!is_wide(format, tf32)) return 8192 / size_of(format);
  return is_complex(format) ? 32 : 128;
}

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

MmaInput plan_input(const Input& x) {
  if (is_half(x.type) && !x.has_chunks()) return {!lies_along_k(x), false, true};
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

int half_stage_bytes(const MmaTile& tile) {
  return half_slab_bytes(tile.rows) + half_slab_bytes(tile.cols);
}

/// As many as leave room for the blocks that a multiprocessor could run at once. One more than K
/// has slabs lets all of those start together, and is never filled.
int half_stages(const MmaTile& tile, Index blocks, Index k, const Gpu& gpu) {
  const Index room = gpu.shared_bytes / half_stage_bytes(tile);
  const Index resident = std::clamp<Index>(ceil_div(blocks, gpu.multiprocessors), 1, tile.resident);
  const Index wanted = std::max<Index>(room / resident, least_good_stages);
  const Index most = std::min({room, Index{tile.stages}, ceil_div(k, half_side) + 1});
  return static_cast<int>(std::max<Index>(std::min(wanted, most), 2));
}

/// The ring of stages, and later the tile's sums. A short K needs only some of the stages, but the
/// kernel for other formats than halves reads one step past its end.
int shared_bytes(const Problem& p, const MmaTile& tile, Index blocks, Index k, const Gpu& gpu) {
  const DType format = format_of(p);
  const Index slab = slab_bytes / size_of(format);
  const Index ring =
      is_half(format)
          ? std::min<Index>(half_stages(tile, blocks, k, gpu), ceil_div(k, slab)) *
                half_stage_bytes(tile)
          : std::min<Index>(tile.stages, k / slab + 1) * (tile.rows + tile.cols) * slab_bytes;
  const int sum_bytes = size_of(sum_type(p));
  return std::max(static_cast<int>(ring),
                  tile.rows * staged_pitch(tile.cols, sum_bytes) * sum_bytes);
}

/// The matrices of C. Groups share theirs.
Index count_items(const Problem& p) {
  return batch_count(p.batch) / (p.groups ? p.batch[0].extent : 1);
}

/// A tile and a count of parts, with an estimate of their time.
struct Estimate {
  int tile = 0;
  Index parts = 1;
  double cycles = std::numeric_limits<double>::infinity();
};

/// The time for `blocks` tiles of `k` steps each: that of the multiprocessors' work, of the blocks'
/// waits, or of device memory, whichever is longest.
double cycles_of(const Problem& p, const MmaArguments& args, const MmaTile& tile, Index blocks,
                 Index k, const Gpu& gpu) {
  const Index turns = ceil_div(blocks, gpu.multiprocessors);
  const double terms = as_real(k) * tile.rows * tile.cols;
  const double use = tile.subgroups(gpu.lanes) == 1 ? std::min(1.0, as_real(turns) / busy_subgroups)
                     : turns == 1                   ? lone_block_use
                                                    : 1;
  const double copies = args.chunks ? 0 : as_real(k) * (tile.rows + tile.cols) * single_copy_cycles;
  const double block =
      100 * terms / (tile.speed * terms_per_cycle(args.format, args.tf32)) + copies + tile.overhead;
  const double slabs = as_real(ceil_div(k * size_of(args.format), slab_bytes));
  const double waits = as_real(ceil_div(turns, tile.resident)) * slabs * wide_slab_latency;
  return wide_start_cycles + overlap<2>(as_real(turns) * block / use, waits, memory_cycles(p, gpu));
}

/// The same for the kernel for halves.
double half_cycles(const Problem& p, const MmaArguments& args, const MmaTile& tile, Index blocks,
                   Index k, const Gpu& gpu) {
  const auto load = [](const MmaInput& x, int lines, Index present) {
    const Index copied = std::min<Index>(lines, round_up(present, half_side));
    return as_real(copied) * (copy_cycles + (x.skewed ? straighten_cycles : 0));
  };
  const double area = tile.rows * tile.cols;
  const double slab = load(args.a, tile.rows, p.m) + load(args.b, tile.cols, p.n) +
                      100 * area * half_side / (tile.speed * terms_per_cycle(args.format, false));
  const int c_bytes = k < p.k ? size_of(sum_type(p)) : size_of(p.c.type);
  const double write = p.n * c_bytes % chunk_bytes == 0 ? write_cycles : skewed_write_cycles;
  const double ends = tile.overhead + area * c_bytes / slab_bytes * write;
  const double slabs = as_real(ceil_div(k, half_side));
  const double wait = miss_cycles / (half_stages(tile, blocks, k, gpu) - 1);
  const double alone =
      ends + slab + slab_latency + (slabs - 1) * std::max(slab + slab_latency, wait);

  const Index turns = ceil_div(blocks, gpu.multiprocessors);
  const Index resident =
      std::clamp(gpu.shared_bytes / shared_bytes(p, tile, blocks, k, gpu), 1, tile.resident);
  const double waits = as_real(ceil_div(turns, resident)) * (alone + block_latency) - block_latency;
  return half_start_cycles +
         overlap<2>(as_real(turns) * (slabs * slab + ends), waits, memory_cycles(p, gpu));
}

Estimate best_estimate(const Problem& p, const MmaArguments& args, const Gpu& gpu,
                       const Force& force) {
  const auto tiles = tiles_of(args.format, args.tf32);
  const int count = static_cast<int>(tiles.size());
  const auto model = is_half(args.format) ? half_cycles : cycles_of;
  const Index items = count_items(p);
  // Each list has a tile that fits the shared memory of any GPU.
  const auto fits = [&](const MmaTile& tile) {
    return shared_bytes(p, tile, 1, p.k, gpu) <= gpu.shared_bytes;
  };
  const bool is_forced = force.tile >= 0 && fits(tiles[force.tile % count]);
  Estimate best;
  for (int i = 0; i < count; ++i) {
    const MmaTile& tile = tiles[i];
    if (!fits(tile) || (is_forced && i != force.tile % count)) continue;
    const Index across = ceil_div(p.n, tile.cols);
    const Index all = likely_tiles_down(p, tile.rows) * across;
    const Index blocks = items * (is_triangular(p) ? (all + across) / 2 : all);
    const auto consider = [&](Index most_parts) {
      const Index slab = slab_bytes / size_of(args.format);
      const Index length = std::min(p.k, round_up(ceil_div(p.k, most_parts), slab));
      const Index parts = ceil_div(p.k, length);
      const double cycles =
          model(p, args, tile, blocks * parts, length, gpu) + cycles_to_add(p, parts, gpu);
      if (cycles < best.cycles) best = {i, parts, cycles};
    };
    const bool cuts = !keeps_order(p) && !p.groups;
    consider(cuts ? std::max(force.parts, 1) : 1);
    if (!cuts || force.parts > 0) continue;
    // The counts that just fill each multiprocessor with one block, with two, and so on.
    for (Index turns = 1; turns <= most_turns; ++turns) {
      if (const Index parts = turns * gpu.multiprocessors / blocks; parts > 1) consider(parts);
    }
  }
  return best;
}

HalfInput plan_half_input(const Input& x, bool across, int lines, int threads, Index part) {
  const Index line = 2 * x.line_stride;
  const Index step = 2 * x.k_stride;
  const Index row = across ? step : line;
  const int rows = across ? half_side : std::min(lines, half_side);
  // Other rows are whole chunks, or those of a repacked broadcast, which is padded to such.
  const Index span = has_rising_rows(x) ? x.span() : round_up(x.span(), chunk_bytes);
  const auto tail_bytes =
      static_cast<int>((reinterpret_cast<std::uintptr_t>(x.data) + span) % chunk_bytes);
  const Index reach = (std::min<Index>(lines, x.lines) - 1) * line + (part - 1) * step;
  return {.item_step = x.batch.empty() ? 0 : 2 * (x.batch.back().*x.batch_stride),
          .tile_step = x.lines > lines ? lines * line : 0,
          .part_step = x.k > part ? part * step : 0,
          .slab_step = half_side * step,
          .panel_step = half_side * line,
          .round_step = rows / half_rounds(lines, threads) * row,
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
  return {
      .stages = half_stages(tile, blocks, parts.length, gpu),
      .is_flat = batch.rank <= 1 && blocks <= most,
      .item_blocks = make_divisor(tiles * parts.count),
      .part_blocks = make_divisor(tiles),
      .band_blocks = make_divisor(std::min(tiles, band_rows * args.tiles_across)),
      .last_band_rows = make_divisor((args.tiles_down - 1) % band_rows + 1),
      .last_band = static_cast<int>((args.tiles_down - 1) / band_rows),
      .c_item_step = batch.rank == 0 ? 0 : batch.axes[0].c,
      .a = plan_half_input(input_a(p), args.a.across, tile.rows, tile.wanted_threads, parts.length),
      .b =
          plan_half_input(input_b(p), args.b.across, tile.cols, tile.wanted_threads, parts.length)};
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
  return rows * uses * straighten_cycles / gpu.multiprocessors >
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
  args.a = plan_input(input_a(p));
  args.b = plan_input(input_b(p));
  Force wanted = force;
  if (p.precision == Precision::split && force.tile < 0) wanted.tile = tile_after_split;
  const Estimate best = best_estimate(p, args, gpu, wanted);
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
  return text("mma kernel, ", tile.rows, "x", tile.cols, " tiles",
              wide ? " on the f64 matrix engine" : "", args.tf32 ? " in tf32" : "",
              args.chunks ? "" : ", single copies",
              skewed == 0   ? ""
              : skewed == 1 ? ", skewed rows in one input"
                            : ", skewed rows in both inputs",
              describe(args.problem.parts));
}

}  // namespace matloom::gpu
