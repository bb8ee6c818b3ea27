#include "cpu/dense/blocking.hpp"

#include <algorithm>
#include <limits>

#include "cpu/costs.hpp"
#include "cpu/dense/pack.hpp"
#include "cpu/dense/partition.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {
namespace {

/// A thread's workspace may take 16 MiB. These are the shares of packed A and of the sums.
constexpr Index packed_a_budget = 4 * MiB;
constexpr Index buffer_budget = 6 * MiB;

/// Whether every row starts on a multiple of `bytes`, a power of two.
bool rows_are_aligned(const Matrix& x, Index bytes) {
  return ((reinterpret_cast<std::uintptr_t>(x.data) | x.row * size_of(x.type)) & (bytes - 1)) == 0;
}

/// Each step along K jumps by `step` bytes, so a block of K is spread over many pages and lines.
bool packs_transposed_a(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  const Index step = std::abs(p.a.col) * plan.format->word_bytes;
  const double span = area(step, plan.k_block);
  // Steps of a multiple of many lines use few of the L1 cache's sets. A large L2 cache hides that
  // for longer.
  const Index crowded_step = (has_small_caches(machine) ? 8 : 32) * cache_line;
  if (step % crowded_step == 0) return exceeds(span, 2 * l1_budget);
  if (has_small_caches(machine)) return exceeds(span, l2_budget(machine) / 2);
  // The copy pays sooner if a task uses it for several tiles. Up to four share a product's columns.
  const Index across = p.batch.empty() ? std::min(machine.threads, 4) : 1;
  return exceeds(span, l2_budget(machine) / (p.n > 3 * across * plan.tile_cols ? 4 : 1));
}

bool packs_a(const BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  const Format& format = *plan.format;
  if (!reads_as(p.a, format.a) || format.flips_a || rounds_a(plan)) return true;
  if (p.scale_a.given && !plan.scales_sums) return true;
  if (plan.weights != nullptr) return p.a.col != 1 || p.k % format.group != 0;
  if (p.a.col != 1 && (plan.dots || format.group > 1)) return true;
  const Index k_unit = format.has_halves ? 1 : format.group * format.block;
  if (((p.k & (k_unit - 1)) | (p.m & (format.block - 1))) != 0) return true;
  if (force == Force::packed || force == Force::in_place) return force == Force::packed;

  const bool reused = p.n > 2 * Index{plan.tile_cols};
  if (is_engine(format)) return reused && !rows_are_aligned(p.a, cache_line);
  // Each block of B reads all of A again, and a dense copy of it is a little quicker to read.
  constexpr Index many_blocks_bytes = 3 * KiB;  // of a row of B, for each thread
  const bool many_blocks =
      has_small_caches(machine) && p.n * format.word_bytes > many_blocks_bytes * machine.threads;
  if (lies_along_rows(p.a, p.m, p.k))
    return reused && (p.a.col != 1 || (many_blocks && p.m > thin_side));
  return packs_transposed_a(plan, p, machine);
}

/// The most rows of A that pass over B in place.
Index rows_before_packing_b(const BlockedPlan& plan, const Problem& p, const Machine& machine,
                            Force force) {
  const Index always = 0, never = std::numeric_limits<Index>::max();
  const Format& format = *plan.format;
  if (p.packed) return plan.reads_panels ? never : always;
  if (!reads_as(p.b, format.b) || format.group > 1) return always;
  if (p.scale_b.given && !plan.scales_sums) return always;
  if ((plan.dots ? p.b.row : p.b.col) != 1 || force == Force::packed) return always;
  if (force == Force::in_place || plan.dots || plan.streams) return never;

  const Index step = std::abs(p.b.row) * format.word_bytes;
  const bool is_a_panel = step <= Index{plan.tile_cols} * format.word_bytes;
  if (!is_a_panel && exceeds(area(step, plan.k_block), l2_budget(machine))) return always;
  // If B came from memory unpacked, each panel would wait in turn for a few bytes of each of B's
  // rows. Packing reads whole rows.
  if (!is_a_panel && has_small_caches(machine) && p.m > 2 * Index{plan.tile_rows} &&
      exceeds(area(step, p.k), machine.last_cache_bytes)) {
    return always;
  }
  // Larger caches keep more requests in flight, so there it takes more rows, and a larger B.
  double b_bytes = bytes_of(p.k, p.n, format.b);
  for (const BatchAxis& axis : p.batch)
    b_bytes *= axis.b == 0 ? 1 : static_cast<double>(axis.extent);
  if (!is_a_panel && !has_small_caches(machine) && exceeds(b_bytes, 4 * machine.last_cache_bytes))
    return 4 * Index{plan.tile_rows};
  // B is in the cache, so a copy pays only after many passes over it. It pays sooner if B is slow
  // to read in place: a misaligned vector costs two accesses to the cache, and rows a multiple of 1
  // KiB apart crowd into a few of its sets.
  const bool quick = rows_are_aligned(p.b, Index{format.lanes} * format.word_bytes) &&
                     !(has_small_caches(machine) && step % KiB == 0);
  const Index passes = quick ? 64 : 16;
  return passes * plan.tile_rows;
}

Index most_block_cols(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  const Format& format = *plan.format;
  const Index panel_row = Index{plan.tile_cols} * format.word_bytes;
  Index panels = 0;
  if (plan.streams || (plan.weights != nullptr && p.m <= plan.tile_rows)) {
    // A streamed B is read only once, but the block's sums are updated again and again. So the
    // block is as wide as lets those stay in the cache.
    panels =
        (is_engine(format) ? 16 : 8) * l1_budget / (p.m * plan.tile_cols * size_of(format.sum));
  } else if (p.packed && p.m <= thin_side) {
    panels = 1;  // so few rows soon use it up, while the next is prefetched
  } else {
    // Small pages fill the L2 cache's sets unevenly, so a block of B takes well under half of it. A
    // matrix engine needs wide blocks, and gets half. With many threads, two are likely to share a
    // core and its cache.
    const Index alone = is_engine(format) ? l2_budget(machine) : l2_budget(machine) * 4 / 5;
    const Index budget = machine.threads > 2 ? std::min(alone, MiB / 2) : alone;
    const Index in_word = rounds_a(plan) ? 32 / p.packed->encoding.bits : 1;
    panels = budget * in_word / (words_of(format, plan.k_block) * panel_row);
  }
  return std::clamp<Index>(panels, 1, 16 * KiB / panel_row) * plan.tile_cols;
}

/// Whether a task covers several blocks of B. It then packs A once for all of them. On a matrix
/// engine a single thread does so in any case, so that it can prefetch the next block; several
/// threads gain more from short tasks that reuse one block.
bool spans_blocks(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  if (plan.streams) return false;
  if (p.packed && p.m <= thin_side) return true;
  if (!is_engine(*plan.format)) return plan.pack_a;
  return machine.threads == 1 || (plan.pack_a && plan.k_block < p.k);
}

/// The bytes that the buffer may take. Where there are totals too, each gets half, and so do a gate
/// and its factors.
Index sums_budget(const BlockedPlan& plan, const Problem& p) {
  return buffer_budget / (plan.k_chain != 0 ? 2 : 1) / p.epilogue.items_per_result();
}

void choose_tasks(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  const Index sum_bytes = size_of(plan.format->sum);
  const Index block_cols = most_block_cols(plan, p, machine);
  Index most_cols = spans_blocks(plan, p, machine) ? p.n : block_cols;
  Index most_rows = plan.pack_a && p.n > block_cols ? packed_a_budget / plan.a_row : p.m;
  if (plan.keep_sums) {
    most_cols = std::min(most_cols, std::max(block_cols, 4 * KiB / sum_bytes));
    most_rows =
        std::min(most_rows, sums_budget(plan, p) / odd_lines(std::min(most_cols, p.n) * sum_bytes));
  }
  partition(plan, p, machine,
            {most_rows, most_cols, block_cols, rows_before_packing_b(plan, p, machine, force)});
  const Index blocks = ceil_div(plan.task_cols, block_cols);
  plan.block_cols =
      blocks == 1 ? plan.task_cols : round_up(ceil_div(plan.task_cols, blocks), plan.tile_cols);
  const Index cols = plan.keep_sums ? plan.task_cols : plan.block_cols,
              row_bytes = cols * sum_bytes;
  plan.sums_row = row_bytes < 8 * cache_line ? cols : odd_lines(row_bytes) / sum_bytes;
}

Index choose_block_rows(const BlockedPlan& plan, const Problem& p) {
  // Enough for the columns of a transposed A or C to be several whole cache lines.
  constexpr Index transposed_rows = 96;
  const bool stores = plan.buffered || !p.epilogue.is_linear();
  const bool transposes =
      stores || p.symmetry != Symmetry::none || (plan.pack_a && !lies_along_rows(p.a, p.m, p.k));
  const bool stores_rows =
      stores && !plan.keep_sums && !plan.dots && p.c.col == 1 && p.symmetry == Symmetry::none;
  if (stores_rows && lies_along_rows(p.a, p.m, p.k)) {
    // The sums stay in the L1 cache until they are stored.
    const Index rows = l1_budget / (plan.sums_row * size_of(plan.format->sum));
    return std::max<Index>(round_down(std::min(rows, transposed_rows), plan.tile_rows),
                           plan.tile_rows);
  }
  if (plan.pack_a && (plan.dots || !transposes)) return plan.tile_rows;
  return round_up(
      transposes ? transposed_rows : ceil_div(longest_stretch, plan.block_cols * plan.k_block),
      plan.tile_rows);
}

/// An operand that is broadcast along the innermost batch axis is packed once for a task's items.
void choose_sharing(BlockedPlan& plan, const Problem& p) {
  const bool several = plan.task_items > 1;
  const bool shared_a = several && p.batch.back().a == 0 && p.batch.back().scale_a == 0 &&
                        plan.task_rows <= packed_a_budget / plan.a_row;
  plan.keep_a = plan.pack_a && (plan.task_cols > plan.block_cols || shared_a);
  plan.share_b = several && !p.epilogue.has_gate() && p.batch.back().b == 0 &&
                 p.batch.back().scale_b == 0 && plan.pack_b && plan.task_cols == plan.block_cols;
  if (plan.share_b && plan.keep_sums) {
    const Index item_bytes = plan.task_rows * plan.sums_row * size_of(plan.format->sum);
    plan.task_items = std::clamp<Index>(sums_budget(plan, p) / item_bytes, 1, plan.task_items);
  }
}

/// Operands that do not fit the L2 cache are prefetched while the kernel works on earlier data.
/// Long rows that are read at full speed are left to the hardware's prefetcher, which keeps more
/// requests in flight than ours can.
void choose_prefetches(BlockedPlan& plan, const Problem& p, const Machine& machine) {
  constexpr Index long_row_bytes = 8 * KiB;
  // With this few rows of A, the kernel reads B as fast as the hardware can prefetch it.
  constexpr Index rows_that_keep_up = 4;
  constexpr Index panel_rows_ahead = 64;
  const Format& format = *plan.format;
  // With few rows, the kernels that read a packed matrix do all the prefetching that helps.
  if (p.packed && (plan.weights != nullptr || p.m <= thin_side)) return;
  const double a_bytes = bytes_of(p.m, p.k, p.a.type);
  const bool large_b = exceeds(bytes_of(p.k, p.n, p.b.type), l2_budget(machine));
  const bool reads_a_once =
      !plan.pack_a && !is_engine(format) && (plan.dots || p.n <= plan.tile_cols);

  if (!plan.pack_b && !plan.dots && large_b && p.m <= thin_side && p.m > rows_that_keep_up &&
      p.k > panel_rows_ahead && !(plan.streams && has_small_caches(machine))) {
    plan.b_ahead = (plan.streams ? plan.k_block : panel_rows_ahead) * p.b.row * format.word_bytes;
  }
  if (reads_a_once && p.a.col == 1 && exceeds(a_bytes, l2_budget(machine)) &&
      plan.k_block * format.word_bytes < long_row_bytes) {
    plan.a_ahead = p.m <= thin_side ? KiB : plan.tile_rows * p.a.row * size_of(format.a);
  }
  if (plan.dots || reads_a_once || plan.b_ahead != 0) return;
  // The rows of two thin operands are long enough for the hardware's prefetcher.
  if (has_small_caches(machine) && p.m <= thin_side && p.n <= thin_side) return;

  plan.prefetch_b =
      (p.packed || (plan.pack_b && (p.b.col == 1 || p.b.row == 1))) && large_b &&
      !exceeds(bytes_of(plan.k_block, plan.block_cols, p.b.type), machine.l2_bytes / 3);
  // The threads of a single product each see only their own rows of A and their part of C.
  const double sharers = p.batch.empty() ? plan.work.threads : 1;
  const double own_bytes = (a_bytes + bytes_of(p.m, p.n, p.c.type)) / sharers;
  if (plan.prefetch_b || (!plan.streams && exceeds(own_bytes, l2_budget(machine)))) {
    // Memory can deliver about two cache lines in the time that a tile takes for four words of K.
    plan.ahead_capacity =
        ceil_div(plan.block_cols, plan.tile_cols) * (words_of(format, plan.k_block) / 4);
  }
}

void lay_out_scratch(BlockedPlan& plan, const Problem& p) {
  const Format& format = *plan.format;
  const Index a_rows = round_up(plan.keep_a ? plan.task_rows : plan.block_rows, format.block);
  const Index b_bytes =
      plan.dots ? p.n * plan.a_row : ceil_div(plan.block_cols, plan.panel_cols) * plan.panel_next;
  const Index side = std::max(
      {words_of(format, plan.k_block), plan.pack_a ? plan.block_rows : 0, plan.block_cols});

  Layout layout;
  if (plan.pack_b) plan.b_offset = layout.add(b_bytes);
  if (plan.pack_a) plan.a_offset = layout.add(a_rows * plan.a_row);
  if (plan.pack_a || plan.pack_b) plan.stage_offset = layout.add(Packer::stage_bytes(format, side));
  const auto add_sums = [&] {
    const Index rows = plan.keep_sums ? plan.task_rows * items_together(plan, p) : plan.block_rows;
    return layout.add(rows * plan.sums_row * size_of(format.sum));
  };
  if (plan.buffered) plan.sums_offset = add_sums();
  if (plan.k_chain != 0) plan.totals_offset = add_sums();
  plan.ahead_offset = layout.add(plan.ahead_capacity * Index{sizeof(void*)});
  plan.work.scratch_bytes = layout.size();
  if (plan.k_parts == 1) return;
  // Where tasks lie side by side, each has whole cache lines of a row.
  const Index sum_bytes = size_of(format.sum);
  plan.part_row = plan.task_cols < p.n ? round_up(p.n, cache_line / sum_bytes) : p.n;
  plan.part_bytes = round_up(batch_count(p.batch) * p.m * plan.part_row * sum_bytes, cache_line);
}

}  // namespace

void choose_blocking(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  const Format& format = *plan.format;
  const Index words = words_of(format, plan.k_block);
  plan.a_row = odd_lines(words * format.word_bytes);
  plan.panel_next =
      plan.reads_panels
          ? p.packed->panel_bytes
          : odd_lines((words + (format.flips_a ? 1 : 0)) * plan.panel_cols * format.word_bytes);
  // If K is one block, each block of sums is stored at once, and the next takes its place. Gates
  // wait for their factors.
  plan.keep_sums =
      plan.k_chain != 0 || (plan.buffered && (plan.k_block < p.k || p.epilogue.has_gate()));
  plan.pack_a = packs_a(plan, p, machine, force);
  choose_tasks(plan, p, machine, force);
  plan.block_rows = std::min(choose_block_rows(plan, p), plan.task_rows);
  choose_sharing(plan, p);
  choose_prefetches(plan, p, machine);
  plan.work.tasks = ceil_div(batch_count(p.batch), plan.task_items) * plan.k_parts *
                    ceil_div(p.m, plan.task_rows) * ceil_div(p.n, plan.task_cols);
  plan.work.threads = static_cast<int>(std::min<Index>(plan.work.threads, plan.work.tasks));
  lay_out_scratch(plan, p);
}

}  // namespace matloom::cpu
