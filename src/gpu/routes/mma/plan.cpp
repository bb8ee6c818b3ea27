#include "gpu/routes/mma/plan.hpp"

#include <cstdlib>
#include <limits>
#include <span>

#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

/// What the kernel that adds the parts costs: to start, for each element of C, and for each byte of
/// the parts.
constexpr double total_cycles = 3500;
constexpr double total_element_cycles = 0.012;
constexpr double total_byte_cycles = 0.0007;
/// If each block is a single sub-group, a multiprocessor needs this many to hide their latencies.
constexpr double busy_subgroups = 12;
/// A block that is alone on its multiprocessor leaves the matrix engine idle while it starts its
/// copies.
constexpr double lone_block_use = 0.8;
/// Blocks that had to wait for room end unevenly, by this share of the resident ones' time.
constexpr double uneven_end = 0.125;
/// Beyond so many blocks for each multiprocessor, more parts hardly even out the load.
constexpr int most_turns = 8;
/// A split product leaves few tiles to this route, so the largest would not fill the GPU.
constexpr int tile_after_split = 1;
static_assert(std::ranges::all_of(real_mma_tiles, [](const MmaTile& tile) {
  return redo_tile % tile.rows == 0 && redo_tile % tile.cols == 0;
}));

bool is_wide(DType format, bool tf32) { return size_of(format) >= 4 && !tf32; }

std::span<const MmaTile> tiles_of(DType format, bool tf32) {
  if (!is_wide(format, tf32)) return narrow_mma_tiles;
  if (is_complex(format)) return complex_mma_tiles;
  return real_mma_tiles;
}

/// The terms that a multiprocessor's matrix engine adds in a cycle.
int terms_per_cycle(DType format, bool tf32) {
  if (!is_wide(format, tf32)) return 2048 / size_of(format);
  return is_complex(format) ? 32 : 128;
}

/// Whether it has chunks, and none crosses the edge of the matrix.
bool has_whole_chunks(const Input& x) {
  const Index run = x.runs_along_k(chunk_bytes) ? x.k : x.lines;
  return x.has_chunks() && run * size_of(x.type) % chunk_bytes == 0;
}

MmaInput plan_input(const Input& x) {
  const bool is_closer =
      x.lines > 1 && (x.k == 1 || std::abs(x.line_stride) < std::abs(x.k_stride));
  return {x.has_chunks() ? !x.runs_along_k(chunk_bytes) : is_closer, x.type == DType::i8};
}

MmaOutput plan_output(const Problem& p, const DeviceProblem& cut) {
  using enum MmaOutput::Type;
  const Result& c = cut.c;
  const DType sum = sum_type(p);
  const int bytes = size_of(c.type);
  const bool is_sum = c.type == sum || (sum == DType::u32 && bytes == size_of(sum));
  const bool is_half = bytes == 2 && c.type == p.a.type;
  // Parts go to the workspace, which is aligned. A complex C may be aligned only for its parts.
  const auto address = stores_parts(cut) ? 0 : reinterpret_cast<std::uintptr_t>(p.c.data);
  if (!(is_sum || is_half) || c.mirror != Symmetry::none || address % bytes != 0) {
    return {other, false};
  }
  const int width = chunk_bytes / size_of(sum);
  bool in_runs = address / bytes % width == 0 && p.n % width == 0 && c.strides.col == 1 &&
                 c.strides.row % width == 0;
  for (int i = 0; i < cut.batch.rank; ++i) in_runs &= cut.batch.axes[i].c % width == 0;
  return {is_sum ? sums : halves, in_runs};
}

/// The ring of stages, and later the tile's sums. A short K needs only some of the stages, but the
/// kernel reads one step past its end.
int shared_bytes(const Problem& p, const MmaTile& tile, Index k) {
  const auto stages =
      static_cast<int>(std::min<Index>(tile.stages, k / (slab_bytes / size_of(format_of(p))) + 1));
  const int sum_bytes = size_of(sum_type(p));
  return std::max(stages * (tile.rows + tile.cols) * slab_bytes,
                  tile.rows * staged_pitch(tile.cols, sum_bytes) * sum_bytes);
}

/// A tile and a count of parts, with an estimate of their time.
struct Estimate {
  int tile = 0;
  Index parts = 1;
  double cycles = std::numeric_limits<double>::infinity();
};

/// The time for `blocks` tiles of `k` steps each.
double cycles_of(const MmaTile& tile, Index blocks, Index k, int terms_per_cycle, const Gpu& gpu) {
  const auto turns = static_cast<double>(ceil_div(blocks, gpu.multiprocessors));
  const double terms = static_cast<double>(k) * tile.rows * tile.cols;
  const double use = tile.subgroups(gpu.lanes) == 1 ? std::min(1.0, turns / busy_subgroups)
                     : turns == 1                   ? lone_block_use
                                                    : 1;
  const double late = turns > tile.resident ? tile.resident * uneven_end : 0;
  return (turns + late) * (100 * terms / (tile.speed * terms_per_cycle) + tile.overhead) / use;
}

double cycles_to_add(Index parts, Index elements, DType sum) {
  if (parts == 1) return 0;
  const auto bytes = static_cast<double>(parts * size_of(sum));
  return total_cycles +
         static_cast<double>(elements) * (total_element_cycles + bytes * total_byte_cycles);
}

Estimate best_estimate(const Problem& p, const MmaArguments& args, const Gpu& gpu,
                       const Force& force) {
  const auto tiles = tiles_of(args.format, args.tf32);
  const int count = static_cast<int>(tiles.size());
  const int rate = terms_per_cycle(args.format, args.tf32);
  const Index items = batch_count(p.batch);
  // Each list has a tile that fits the shared memory of any GPU.
  const auto fits = [&](const MmaTile& tile) {
    return shared_bytes(p, tile, p.k) <= gpu.shared_bytes;
  };
  const bool is_forced = force.tile >= 0 && fits(tiles[force.tile % count]);
  Estimate best;
  for (int i = 0; i < count; ++i) {
    const MmaTile& tile = tiles[i];
    if (!fits(tile) || (is_forced && i != force.tile % count)) continue;
    const Index across = ceil_div(p.n, tile.cols);
    const Index all = ceil_div(p.m, tile.rows) * across;
    const Index blocks = items * (is_triangular(p) ? (all + across) / 2 : all);
    const auto consider = [&](Index most_parts) {
      const Index slab = slab_bytes / size_of(args.format);
      const Index length = std::min(p.k, round_up(ceil_div(p.k, most_parts), slab));
      const Index parts = ceil_div(p.k, length);
      const double cycles = cycles_of(tile, blocks * parts, length, rate, gpu) +
                            cycles_to_add(parts, items * p.m * p.n, sum_type(p));
      if (cycles < best.cycles) best = {i, parts, cycles};
    };
    consider(keeps_order(p) ? 1 : std::max(force.parts, 1));
    if (keeps_order(p) || force.parts > 0) continue;
    // The counts that just fill each multiprocessor with one block, with two, and so on.
    for (Index turns = 1; turns <= most_turns; ++turns) {
      if (const Index parts = turns * gpu.multiprocessors / blocks; parts > 1) consider(parts);
    }
  }
  return best;
}

}  // namespace

bool mma_has(DType format, Precision precision, const Gpu& gpu) {
  if (!gpu.has_engine) return false;
  if (kind_of(format) < Kind::real) return format == DType::u8;
  if (is_wide(format, precision == Precision::tf32)) return gpu.fast_f64;
  if (format == DType::f32) return gpu.has_tf32_engine;
  return format != DType::f16 || gpu.has_f16_engine;
}

bool mma_reads(const Input& input, Precision precision) {
  if (is_wide(input.type, precision == Precision::tf32)) return true;
  // A copy of part of a chunk needs the whole chunk to lie within the allocation, or the memory
  // checker reports it (see `copy_or_zero`). Only a repacked input is sure to have room for that.
  return has_whole_chunks(input) && (size_of(input.type) > 1 || input.runs_along_k(chunk_bytes));
}

MmaArguments plan_mma(const Problem& p, const Gpu& gpu, const Force& force) {
  MmaArguments args{};
  args.format = format_of(p);
  args.tf32 = p.precision == Precision::tf32;
  args.chunks = !is_wide(args.format, args.tf32) || size_of(args.format) == chunk_bytes ||
                (has_whole_chunks(input_a(p)) && has_whole_chunks(input_b(p)));
  args.a = plan_input(input_a(p));
  args.b = plan_input(input_b(p));
  Force wanted = force;
  if (p.precision == Precision::split && force.tile < 0) wanted.tile = tile_after_split;
  const Estimate best = best_estimate(p, args, gpu, wanted);
  const MmaTile& tile = tiles_of(args.format, args.tf32)[best.tile];
  args.tile = best.tile;
  args.tiles_down = ceil_div(p.m, tile.rows);
  args.tiles_across = ceil_div(p.n, tile.cols);
  args.problem = device_problem(p, best.parts, slab_bytes / size_of(args.format),
                                is_wide(args.format, args.tf32) ? any_chain : longest_engine_chain);
  args.shared_bytes = shared_bytes(p, tile, args.problem.parts.length);
  args.c = plan_output(p, args.problem);
  return args;
}

std::string describe(const MmaArguments& args) {
  const MmaTile& tile = tiles_of(args.format, args.tf32)[args.tile];
  const bool wide = is_wide(args.format, args.tf32);
  return text("mma kernel, ", tile.rows, "x", tile.cols, " tiles",
              wide ? " on the f64 matrix engine" : "", args.tf32 ? " in tf32" : "",
              args.chunks ? "" : ", single copies", describe(args.problem.parts));
}

}  // namespace matloom::gpu
