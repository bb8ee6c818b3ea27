#include "gpu/routes/mma/plan_tiles.hpp"

#include "gpu/routes/cycles.hpp"

namespace matloom::gpu::mma {
namespace {

/// If each block is a single sub-group, a multiprocessor needs this many to hide their latencies.
constexpr double busy_subgroups = 5.62;
/// A block that is alone on its multiprocessor leaves the matrix engine idle while it starts its
/// copies.
constexpr double lone_block_use = 0.662;
/// Beyond so many blocks for each multiprocessor, more parts hardly even out the load.
constexpr int most_turns = 8;

/// From the launch to the first products, and from the last to the end.
constexpr double wide_start_cycles = 3720;
/// What a multiprocessor spends on copying an element by itself, and not in a chunk.
constexpr double single_copy_cycles = 0.0728;
/// What a block waits for each slab, if it has the multiprocessor to itself.
constexpr double wide_slab_latency = 724;

/// Memory could move so many bytes in the time that it takes for a sector that two blocks write.
constexpr double shared_sector_bytes = 31.7;

// The kernel for halves.

constexpr double half_start_cycles = 3680;
/// What a multiprocessor spends on 128 bytes: to copy them to shared memory, to shift them there if
/// their row is skewed, and to move them from there to C, in chunks or in rows of any alignment.
constexpr double copy_cycles = 4.09;
constexpr double straighten_cycles = 2.97;
/// What it spends besides on such a row if that is copied in 8 bytes or in 4 at a time.
constexpr double double_word_cycles = 0.582;
constexpr double word_cycles = 1.29;
constexpr double write_cycles = 1.69;
constexpr double skewed_write_cycles = 1.77;
/// Such copies pass through L1, where fewer are in flight. Memory takes this share longer for them.
constexpr double word_memory = 0.403;
/// What a load waits for device memory.
constexpr double miss_cycles = 1100;
/// What a block waits besides, in each slab for its barrier and shared memory, and once for its
/// start and its stores. Other blocks can use that time.
constexpr double slab_latency = 200;
constexpr double block_latency = 2920;
/// With fewer stages, no copy is in flight when a block has waited for one.
constexpr int least_good_stages = 3;

/// The terms that a multiprocessor's matrix engine adds in a cycle.
int terms_per_cycle(DType format, bool tf32) {
  if (!is_wide(format, tf32)) return 8192 / size_of(format);
  return is_complex(format) ? 32 : 128;
}

int half_stage_bytes(const MmaTile& tile) {
  return half_slab_bytes(tile.rows) + half_slab_bytes(tile.cols);
}

/// Two tiles write parts of one sector, unless C's rows are whole sectors.
double traffic_cycles(const Problem& p, const MmaTile& tile, const Gpu& gpu) {
  const bool shares = p.n * size_of(p.c.type) % sector_bytes != 0;
  const double edges =
      as_real(count_items(p)) * as_real(p.m) * as_real(ceil_div(p.n, tile.cols) - 1);
  return memory_cycles(p, gpu) + (shares ? cycles_to_move(edges * shared_sector_bytes, gpu) : 0);
}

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
  return wide_start_cycles +
         overlap<2>(as_real(turns) * block / use, waits, traffic_cycles(p, tile, gpu));
}

/// As `cycles_of`, for the kernel for halves.
double half_cycles(const Problem& p, const MmaArguments& args, const MmaTile& tile, Index blocks,
                   Index k, const Gpu& gpu) {
  const auto load = [](const MmaInput& x, int lines, Index present) {
    const Index copied = std::min<Index>(lines, round_up(present, half_side));
    return as_real(copied) * (copy_cycles + unaligned_cycles(x));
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
  double memory = traffic_cycles(p, tile, gpu);
  for (const auto& [form, x] : {std::pair{args.a, input_a(p)}, {args.b, input_b(p)}}) {
    if (form.unit != chunk_bytes) memory += cycles_to_move(bytes_of(x) * word_memory, gpu);
  }
  return half_start_cycles + overlap<2>(as_real(turns) * (slabs * slab + ends), waits, memory);
}

}  // namespace

bool is_wide(DType format, bool tf32) { return size_of(format) >= 4 && !tf32; }

std::span<const MmaTile> tiles_of(DType format, bool tf32) {
  if (is_half(format)) return half_mma_tiles;
  if (!is_wide(format, tf32)) return narrow_mma_tiles;
  if (is_complex(format)) return complex_mma_tiles;
  return real_mma_tiles;
}

int half_stages(const MmaTile& tile, Index blocks, Index k, const Gpu& gpu) {
  const Index room = gpu.shared_bytes / half_stage_bytes(tile);
  const Index resident = std::clamp<Index>(ceil_div(blocks, gpu.multiprocessors), 1, tile.resident);
  const Index wanted = std::max<Index>(room / resident, least_good_stages);
  const Index most = std::min({room, Index{tile.stages}, ceil_div(k, half_side) + 1});
  return static_cast<int>(std::max<Index>(std::min(wanted, most), 2));
}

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

double unaligned_cycles(const MmaInput& x) {
  if (x.unit != chunk_bytes) return x.unit == 8 ? double_word_cycles : word_cycles;
  return x.skewed ? straighten_cycles : 0;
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

}  // namespace matloom::gpu::mma
