// Chooses a route, an orientation, block sizes and what to pack.
#include <algorithm>
#include <optional>

#include "cpu/formats.hpp"
#include "cpu/pack.hpp"
#include "cpu/partition.hpp"
#include "cpu/plan.hpp"
#include "cpu/scratch.hpp"
#include "cpu/store.hpp"
#include "cpu/tune.hpp"

namespace matloom::cpu {
namespace {

constexpr Index KiB = 1 << 10;
constexpr Index MiB = 1 << 20;

/// Half of the smallest L1 data cache in use.
#define l1_budget TUNE(L1, 16 * KiB)
/// Of a thread's 16 MiB of workspace.
constexpr Index packed_a_budget = 4 * MiB;
constexpr Index buffer_budget = 6 * MiB;

/// A product with fewer rows or columns than this is bound by reading its larger operand.
constexpr Index thin_side = 32;
/// Rows of a large B that are read side by side. The hardware prefetcher follows this many streams.
#define streamed_rows TUNE(STREAM, 12)

/// A packed block of B shares the L2 cache with passing rows of A and C, and with a sibling thread.
Index l2_budget(const Machine& machine) {
  return TUNE(L2, std::min(machine.l2_bytes / 2, MiB));
}

double bytes_of(Index rows, Index cols, DType type) {
  return static_cast<double>(rows) * static_cast<double>(cols) * size_of(type);
}

/// The tile kernel reads A best along K and B best along N. A large operand beside a thin one takes
/// whichever part suits how it lies, though C must then be stored through a buffer.
void choose_orientation(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  if (computed_triangle(p) != Triangle::full) return;
  const Format& plain = plain_kernels(*machine.isa, p, p.k).format;
  const bool b_is_larger = p.n > p.m;
  const Index thin = std::min(p.m, p.n);
  const Index wide = std::max(p.m, p.n);
  const Matrix large = b_is_larger ? p.b.transposed() : p.a;
  const bool along_k = lies_along_rows(large, wide, p.k);
  if (thin <= max_dot_cols && !order_is_fixed(p, plain)) {
    // Dots would first copy a sliced operand, or widen one that tiles read several elements at a time.
    const Format& tiles = tile_format(*machine.isa, p);
    const bool tiles_read_as_fast = TUNE(TF, 1) && wide >= thin_side && (reads_as(large, plain.a) ? large.col != 1 && plain.lanes >= 4 : tiles.group == 4 || tiles.block > 1);
    plan.dots =
        force == Force::dots || (force == Force::nothing && along_k && !tiles_read_as_fast &&
                                 p.k >= 2 * Index{plain.lanes} && thin < std::max(plain.lanes, 2));
  }
  if (plan.dots) {
    plan.transpose = b_is_larger;
  } else if (thin <= thin_side && wide >= 4 * thin && (thin == 1 || p.k >= 2 * thin_side)) {
    plan.transpose = along_k == b_is_larger;
  } else if (p.b.col != 1 || p.c.col != 1) {
    // Cycles, for arithmetic padded to whole vectors and for the words that must be transposed.
    const auto cost = [&](Index m, Index n, bool b_in_order, bool c_in_order) {
      const double transposed = (b_in_order ? 0 : static_cast<double>(p.k)) + (c_in_order ? 0 : 1.5 * static_cast<double>(m));
      return static_cast<double>(m) * static_cast<double>(p.k) * static_cast<double>(round_up(n, plain.lanes)) / plain.rate +
             transposed * static_cast<double>(n) * plain.word_bytes / 8;
    };
    plan.transpose = TUNE(TR, bytes_of(p.m, p.n, p.c.type) < static_cast<double>(l2_budget(machine)) &&
                     cost(p.n, p.m, p.a.row == 1, p.c.row == 1) < cost(p.m, p.n, p.b.col == 1, p.c.col == 1));
  }
  plan.reverse_cols = !plan.dots && (plan.transpose ? p.a.row : p.b.col) == -1;
}

void choose_tile(BlockedPlan& plan, const Problem& p) {
  const Format& format = *plan.format;
  if (plan.dots) {
    plan.tile_cols = plan.panel_cols = static_cast<int>(p.n);
    // Converted rows are long, and must still be in the L1 cache when they are used.
    plan.tile_rows = std::min<int>(format.dot_rows[p.n - 1], reads_as(p.a, format.a) && p.a.col == 1 ? 8 : TUNE(DR, 2));
    return;
  }
  auto vectors =
      static_cast<int>(std::min<Index>(ceil_div(p.n, format.lanes), TUNE(NV, format.tile_vectors)));
  // A narrower tile that takes all the rows at once reads B only once.
  if (vectors > 2 && p.m > format.tile_rows[vectors - 1] && p.m <= format.tile_rows[vectors - 2])
    --vectors;
  plan.tile_cols = vectors * format.lanes;
  plan.panel_cols = format.block > 1 ? format.lanes : plan.tile_cols;
  plan.tile_rows = format.tile_rows[vectors - 1];
}

/// Whether a B that is too large for the cache is read once, a few long rows at a time.
bool streams_b(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  return !plan.dots && !order_is_fixed(p, *plan.format) &&
         p.m <= (plan.format->block > 1 ? thin_side : TUNE(SM, 16)) &&
         p.n * size_of(p.b.type) > KiB && lies_along_rows(p.b, p.k, p.n) &&
         bytes_of(p.k, p.n, p.b.type) > static_cast<double>(l2_budget(machine));
}

/// Cuts K where C is too small to share among many threads, as long as the partial sums add little
/// to the traffic. The number of threads that there really are plays no part.
Index choose_k_parts(const BlockedPlan& plan, const Problem& p, bool streams) {
  constexpr double enough_pieces = 64;
  constexpr double least_traffic_ratio = 32;
  constexpr double least_part_bytes = 128 * KiB;
  const auto items = static_cast<double>(batch_count(p.batch));
  const double inputs = bytes_of(p.m, p.k, p.a.type) + bytes_of(p.k, p.n, p.b.type);
  if (inputs < 2 * least_part_bytes) return 1;
  const double sums = bytes_of(p.m, p.n, plan.format->sum);
  const double pieces =
      items * static_cast<double>(ceil_div(p.m, thin_side)) *
      static_cast<double>(ceil_div(p.n * size_of(p.b.type), streams ? 16 * KiB : 256));
  return static_cast<Index>(
      std::max(1.0, std::min({enough_pieces / pieces, inputs / sums / least_traffic_ratio,
                              inputs / least_part_bytes})));
}

void choose_depth(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force,
                  bool streams) {
  const Format& format = *plan.format;
  const bool fixed = order_is_fixed(p, format);
  // Long enough to hide the update of C, short enough for a tile's rows of A to stay in L1.
  Index words = format.block > 1 ? TUNE(EK, p.k <= 1024 * Index{format.group} ? 1024 : 512)
                                 : TUNE(KC, machine.l2_bytes >= MiB ? 512 : 256) /
                                       (format.word_bytes == 16 ? 2 : 1);
  if (streams) {
    words = format.block > 1 ? TUNE(ESK, 256) : streamed_rows;
  } else if (plan.dots) {
    words = (reads_as(p.a, format.a) && p.a.col == 1 ? 4 * l1_budget : TUNE(DOTPK, l1_budget)) / format.word_bytes / p.n;
  } else if (!fixed && p.n <= plan.tile_cols && p.m > thin_side && lies_along_rows(p.a, p.m, p.k)) {
    // One panel of B: longer stretches of A's rows suit the hardware prefetcher.
    words = std::max(words, l2_budget(machine) / (Index{plan.tile_cols} * format.word_bytes));
    words = std::min<Index>(words, TUNE(NARROWK, 4096));
  } else if (!fixed && format.block == 1 && p.n <= thin_side && p.m <= thin_side) {
    // Both operands pass through the L1 cache once.
    words = TUNE(THINK, 128);
  }
  plan.k_parts = fixed ? 1 : force == Force::split_k ? 4 : choose_k_parts(plan, p, streams);
  const Index step = plan.dots ? format.lanes
                               : Index{format.group} * (format.block > 1 ? format.block
                                                        : streams        ? 1
                                                                         : 16);
  plan.k_part = plan.k_parts == 1
                    ? p.k
                    : round_up(ceil_div(p.k, plan.k_parts),
                               force == Force::split_k ? format.group * format.block : step);
  plan.k_parts = plan.k_parts == 1 ? 1 : ceil_div(p.k, plan.k_part);
  plan.k_part = std::min(plan.k_part, p.k);
  const Index most = words * format.group;
  plan.k_block = plan.k_part <= most
                     ? plan.k_part
                     : round_up(ceil_div(plan.k_part, ceil_div(plan.k_part, most)), step);
}

bool needs_buffer(const BlockedPlan& plan, const Problem& p, Force force) {
  if (plan.k_parts > 1) return false;
  // Scaling each block of K rounds differently from scaling their sum, and which of the two a row
  // would get depends on the layout of C.
  const bool scaled = !is_one(p.alpha) || !is_zero(p.beta);
  // A mirror image is copied from C only if C holds nothing but the product, times a real number.
  const bool mirrors =
      p.symmetry != Symmetry::none && (!is_zero(p.beta) || p.alpha.value().imag() != 0);
  return force == Force::buffered || !writes_in_place(p, plan.format->sum) || mirrors ||
         (scaled && order_is_fixed(p, *plan.format));
}

/// Strides that are multiples of this send a column of words to very few of the L1 cache's sets.
bool collides(Index stride_bytes) { return stride_bytes % 512 == 0; }

bool packs_a(const BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  const Format& format = *plan.format;
  if (!reads_as(p.a, format.a) || format.flips_a) return true;
  if (p.a.col != 1 && (plan.dots || format.group > 1)) return true;
  if (p.k % (Index{format.group} * format.block) != 0 || p.m % format.block != 0) return true;
  if (force == Force::packed || force == Force::in_place) return force == Force::packed;
  const bool aligned = (reinterpret_cast<std::uintptr_t>(p.a.data) | p.a.row * size_of(p.a.type)) % cache_line == 0;
  if (format.block > 1) return TUNE(EPA, (!aligned || p.a.row * size_of(p.a.type) % (4 * KiB) == 0) && p.n > 2 * Index{plan.tile_cols});
  if (lies_along_rows(p.a, p.m, p.k))
    return TUNE(PA, p.a.col != 1 && p.n > 2 * Index{plan.tile_cols});
  const Index step = std::abs(p.a.col) * format.word_bytes;
  return TUNE(PAT, step * plan.k_block > (collides(step) ? 2 * l1_budget : l2_budget(machine) / 2));
}

bool packs_b(const BlockedPlan& plan, const Problem& p, const Machine& machine, Force force, bool streams) {
  const Format& format = *plan.format;
  if (!reads_as(p.b, format.b) || format.group > 1) return true;
  if ((plan.dots ? p.b.row : p.b.col) != 1) return true;
  if (force == Force::packed || force == Force::in_place) return force == Force::packed;
  if (plan.dots || streams) return false;
  const Index step = std::abs(p.b.row) * format.word_bytes;
  const Index passes = ceil_div(plan.task_rows, plan.tile_rows);
  // A misaligned vector costs two accesses to the cache.
  const bool aligned = ((reinterpret_cast<std::uintptr_t>(p.b.data) | step) & (Index{format.lanes} * format.word_bytes - 1)) == 0;
  const bool stays_cached = step <= l2_budget(machine) / plan.k_block || step <= Index{plan.tile_cols} * format.word_bytes;
  return TUNE(PB, !stays_cached || passes > (aligned ? TUNE(REA, 64) : TUNE(REUSE, 16)));
}

/// Operands from beyond the L2 cache are requested while the kernel works on earlier ones.
void choose_prefetches(BlockedPlan& plan, const Problem& p, const Machine& machine, bool streams) {
  const Format& format = *plan.format;
  const auto budget = static_cast<double>(l2_budget(machine));
  const double a_bytes = bytes_of(p.m, p.k, p.a.type);
  const bool large_b = bytes_of(p.k, p.n, p.b.type) > budget;
  const bool narrow = plan.dots || p.n <= plan.tile_cols;
  // Long rows that are read at full speed are left to the hardware, which has more requests in flight.
  if (!plan.pack_b && !plan.dots && large_b && p.m <= thin_side && p.m > TUNE(BA, 4)) {
    plan.b_ahead = (streams ? plan.k_block : TUNE(BD, 64)) * p.b.row * format.word_bytes;
  }
  if (!plan.pack_a && p.a.col == 1 && narrow && a_bytes > budget && plan.k_block * format.word_bytes < TUNE(AL, 8 * KiB) && format.block == 1) {
    plan.a_ahead = p.m <= thin_side ? TUNE(AD, KiB) : plan.tile_rows * p.a.row * format.word_bytes;
  }
  if (plan.dots || (plan.a_ahead | plan.b_ahead) != 0 || (narrow && !plan.pack_a && format.block == 1) || !TUNE(PF, 1)) return;
  plan.prefetch_b = plan.pack_b && large_b && (p.b.col == 1 || p.b.row == 1) &&
                    bytes_of(plan.k_block, plan.block_cols, p.b.type) < static_cast<double>(TUNE(PFB, machine.l2_bytes / 3));
  plan.prefetch = plan.prefetch_b || (!streams && a_bytes + bytes_of(p.m, p.n, p.c.type) > budget);
}

void lay_out_scratch(BlockedPlan& plan, const Problem& p) {
  const Format& format = *plan.format;
  const Index words = words_of(format, plan.k_block);
  const Index a_rows = round_up(plan.keep_a ? plan.task_rows : plan.block_rows, format.block);
  const Index b_bytes =
      plan.dots ? p.n * plan.a_row : ceil_div(plan.block_cols, plan.panel_cols) * plan.panel_next;
  const Index side = std::max({words, plan.pack_a ? plan.block_rows : 0, plan.block_cols});
  const Index sums = plan.task_rows * plan.sums_row * (plan.share_b ? plan.task_items : 1);
  plan.ahead_capacity =
      plan.prefetch ? ceil_div(plan.block_cols, plan.tile_cols) * (format.block > 1 ? words * TUNE(EC, 4) / 16 : words / 4) : 0;

  Layout layout;
  plan.b_offset = layout.add(plan.pack_b ? b_bytes : 0);
  plan.a_offset = layout.add(plan.pack_a ? a_rows * plan.a_row : 0);
  plan.stage_offset =
      layout.add(plan.pack_a || plan.pack_b ? Packer::stage_bytes(format, side) : 0);
  plan.sums_offset = layout.add(plan.buffered ? sums * size_of(format.sum) : 0);
  plan.ahead_offset = layout.add(plan.ahead_capacity * Index{sizeof(void*)});
  plan.work.scratch_bytes = layout.size();
  if (plan.k_parts > 1)
    plan.parts_bytes =
        plan.k_parts * round_up(batch_count(p.batch) * p.m * p.n * size_of(format.sum), cache_line);
}

/// A row length that spreads a column over all of the cache's sets.
Index odd_lines(Index bytes) { return (ceil_div(bytes, cache_line) | 1) * cache_line; }

void choose_blocks(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  plan.format =
      plan.dots ? &plain_kernels(*machine.isa, p, p.k).format : &tile_format(*machine.isa, p);
  const Format& format = *plan.format;
  const Index sum_bytes = size_of(format.sum);
  choose_tile(plan, p);
  const bool streams = streams_b(plan, p, machine);
  choose_depth(plan, p, machine, force, streams);
  plan.buffered = needs_buffer(plan, p, force);
  plan.pack_a = packs_a(plan, p, machine, force);

  const Index words = words_of(format, plan.k_block);
  const Index panel_row = Index{plan.tile_cols} * format.word_bytes;
  plan.a_row = odd_lines(words * format.word_bytes);
  plan.panel_next = odd_lines((words + (format.flips_a ? 1 : 0)) * plan.panel_cols * format.word_bytes);
  const Index panels = streams ? TUNE(SC, (format.block > 1 ? 4 : 8) * l1_budget) /
                                     (p.m * plan.tile_cols * sum_bytes)
                               : l2_budget(machine) / (words * panel_row);
  const Index most_block_cols = std::clamp<Index>(panels, 1, 16 * KiB / panel_row) * plan.tile_cols;

  // While a large B streams by, one block's sums stay in the cache.
  Index most_cols = streams || (!plan.pack_a && !TUNE(WIDE, format.block > 1)) ? most_block_cols : p.n;
  Index most_rows = plan.pack_a && p.n > most_block_cols ? packed_a_budget / plan.a_row : p.m;
  if (plan.buffered) {
    most_cols = std::min(most_cols, std::max(most_block_cols, 4 * KiB / sum_bytes));
    most_rows =
        std::min(most_rows, buffer_budget / odd_lines(std::min(most_cols, p.n) * sum_bytes));
  }
  partition(plan, p, machine, most_rows, most_cols);
  plan.block_cols =
      plan.task_cols <= most_block_cols
          ? plan.task_cols
          : round_up(ceil_div(plan.task_cols, ceil_div(plan.task_cols, most_block_cols)),
                     plan.tile_cols);
  plan.pack_b = packs_b(plan, p, machine, force, streams);
  if (plan.k_block == p.k && plan.block_cols == plan.task_cols) split_rows(plan, p);
  // A that lies along M is packed in blocks whose columns are several whole cache lines.
  const bool tall_blocks = plan.buffered || p.symmetry != Symmetry::none ||
                           (plan.pack_a && !lies_along_rows(p.a, p.m, p.k));
  plan.block_rows = !plan.pack_a && !tall_blocks ? plan.task_rows
                    : tall_blocks && (!plan.pack_a || !plan.dots)
                        ? round_up(TUNE(MA, 96), plan.tile_rows)
                        : plan.tile_rows;
  plan.block_rows = std::min(plan.block_rows, plan.task_rows);
  plan.sums_row = plan.task_cols * sum_bytes < 8 * cache_line
                      ? plan.task_cols
                      : odd_lines(plan.task_cols * sum_bytes) / sum_bytes;

  const bool shared_a = plan.task_items > 1 && p.batch.back().a == 0 &&
                        plan.task_rows <= packed_a_budget / plan.a_row;
  plan.keep_a = plan.pack_a && (plan.task_cols > plan.block_cols || shared_a);
  plan.share_b = plan.task_items > 1 && p.batch.back().b == 0 && plan.pack_b &&
                 plan.task_cols == plan.block_cols;
  if (plan.share_b && plan.buffered) {
    plan.task_items = std::clamp<Index>(
        buffer_budget / (plan.task_rows * plan.sums_row * sum_bytes), 1, plan.task_items);
  }
  choose_prefetches(plan, p, machine, streams);
  plan.work.tasks = ceil_div(batch_count(p.batch), plan.task_items) * plan.k_parts *
                    ceil_div(p.m, plan.task_rows) * ceil_div(p.n, plan.task_cols);
  plan.work.threads = static_cast<int>(std::min<Index>(plan.work.threads, plan.work.tasks));
  lay_out_scratch(plan, p);
}

}  // namespace

void arrange(Problem& p, const BlockedPlan& plan) {
  if (plan.transpose) transpose(p);
  if (plan.reverse_cols) {
    p.b.reverse_cols(p.n);
    p.c.reverse_cols(p.n);
  }
}

Plan make_plan(const Problem& p, const Machine& machine, Force force) {
  if (p.k == 0) return ScalePlan{machine.isa, machine.threads};
  if (force == Force::nothing || force == Force::small) {
    if (const auto plan = plan_small(p, machine, force)) return *plan;
  }
  BlockedPlan plan{};
  plan.isa = machine.isa;
  choose_orientation(plan, p, machine, force);
  if (plan.transpose || plan.reverse_cols) {
    Problem arranged = p;
    arrange(arranged, plan);
    choose_blocks(plan, arranged, machine, force);
  } else {
    choose_blocks(plan, p, machine, force);
  }
  return plan;
}

}  // namespace matloom::cpu
