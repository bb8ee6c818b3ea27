// Chooses the route and all that decides the order of a sum: the orientation, the kernel, and how K
// is cut. Nothing here looks at the number of threads or at an address.
#include <algorithm>

#include "cpu/costs.hpp"
#include "cpu/dense/blocking.hpp"
#include "cpu/dense/decoder.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/formats.hpp"

namespace matloom::cpu {
namespace {

/// Whether dot products are faster than tiles when `large`, of `wide` rows by K, multiplies `thin`
/// vectors.
bool suits_dots(const Problem& p, const Machine& machine, const Matrix& large, Index wide,
                Index thin) {
  const Format& plain = plain_format(*machine.isa, p, p.k);
  if (p.k < 2 * Index{plain.lanes} || thin >= std::max(plain.lanes, 2)) return false;
  if (wide < thin_side) return true;
  // Tiles win if the dot kernels would first have to copy a strided operand, or widen one that
  // tiles can read several elements at a time.
  if (reads_as(large, plain.a)) return large.col == 1 || plain.lanes < 4;
  const Format& tiles = tile_format(machine, p);
  return tiles.group < 4 && !is_engine(tiles);
}

/// Cycles for arithmetic padded to whole vectors, and for what must be transposed on the way.
double orientation_cost(const Format& format, Index m, Index n, Index k, bool b_in_order,
                        bool c_in_order) {
  constexpr double transposed_bytes_per_cycle = 8;
  constexpr double buffer_penalty = 2.5;
  const double transposed =
      (b_in_order ? 0 : area(k, n)) + (c_in_order ? 0 : buffer_penalty * area(m, n));
  return area(m, k) * static_cast<double>(round_up(n, format.lanes)) / format.rate +
         transposed * format.word_bytes / transposed_bytes_per_cycle;
}

/// The tile kernel reads A fastest along K, and B along N. So if one operand is much larger than
/// the other, the problem is transposed as needed to give it the role that suits its layout, even
/// though C must then be stored through a buffer.
void choose_orientation(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  if (computed_triangle(p) != Triangle::full || p.packed || scales_inputs(p)) return;
  const Format& plain = plain_format(*machine.isa, p, p.k);
  const bool b_is_larger = p.n > p.m;
  const Index thin = std::min(p.m, p.n);
  const Index wide = std::max(p.m, p.n);
  const Matrix large = b_is_larger ? p.b.transposed() : p.a;
  const bool along_k = lies_along_rows(large, wide, p.k);
  if (thin <= max_dot_cols && !order_is_fixed(p, plain)) {
    plan.dots = force == Force::dots ||
                (force == Force::nothing && along_k && suits_dots(p, machine, large, wide, thin));
  }
  if (plan.dots) {
    plan.transpose = b_is_larger;
  } else if (thin <= thin_side && wide >= 4 * thin && (thin == 1 || p.k >= 2 * thin_side)) {
    plan.transpose = along_k == b_is_larger;
  } else if ((p.b.col != 1 || p.c.col != 1) &&
             !exceeds(bytes_of(p.m, p.n, p.c.type), l2_budget(machine))) {
    plan.transpose = orientation_cost(plain, p.n, p.m, p.k, p.a.row == 1, p.c.row == 1) <
                     orientation_cost(plain, p.m, p.n, p.k, p.b.col == 1, p.c.col == 1);
  }
  plan.reverse_cols = !plan.dots && p.epilogue.is_uniform() && !is_scaled(p) &&
                      (plan.transpose ? p.a.row : p.b.col) == -1;
}

bool dots_read_a_in_place(const Format& format, const Problem& p) {
  return reads_as(p.a, format.a) && p.a.col == 1;
}

/// A matrix engine's bf16 outruns the vectors' bytes, once there are rows enough to fill it.
bool may_round_a(const Problem& p, const Format& format, const Isa& isa) {
  return p.precision == Precision::int8 && p.packed->groups != 0 && isa.rounded != nullptr &&
         p.arithmetic == DType::f32 &&
         (!is_engine(format) || (p.m <= format.block && !order_is_fixed(p, format)));
}

/// Expanding a block of a packed matrix pays once enough rows pass over it. Fewer multiply it where
/// it lies, and expand each word again for each of their tiles.
void choose_reading(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force) {
  const Format &format = *plan.format, &floats = machine.isa->vector->f32;
  const Index lanes = std::max(format.lanes, floats.lanes);
  if (force == Force::packed || !reads_weights_as_stored(p) || scales_inputs(p) ||
      computed_triangle(p) != Triangle::full || (p.epilogue.has_gate() && p.n % lanes != 0)) {
    return;
  }
  const Code code = code_of(*p.packed);
  const WeightKernels* const own = format.weights[static_cast<int>(code)];
  const WeightKernels* const as_floats = floats.weights[static_cast<int>(code)];
  // Integers cost more to expand, and still more where few registers hold their scales.
  const Index passes = code == Code::f32 || code == Code::bf16 ? 4 : as_floats->rows / 4;
  if (may_round_a(p, format, *machine.isa)) {
    plan.format = &floats;
    plan.weights = &machine.isa->rounded[code == Code::int4 ? 1 : 0];
  } else if (own != nullptr && (p.m <= passes * own->rows || force == Force::in_place)) {
    plan.weights = own;
  } else if (format.b == DType::bf16 && p.m <= as_floats->rows / 2 && !order_is_fixed(p, format)) {
    plan.format = &floats;
    plan.weights = as_floats;
  }
  plan.reads_panels = plan.weights != nullptr || (is_engine(format) && code == Code::bf16);
}

void choose_tile(BlockedPlan& plan, const Problem& p) {
  const Format& format = *plan.format;
  if (plan.weights != nullptr) {
    plan.tile_rows = static_cast<int>(std::min<Index>(p.m, plan.weights->rows));
    plan.tile_cols = plan.panel_cols = plan.weights->cols[plan.tile_rows - 1];
    return;
  }
  if (plan.dots) {
    // Converted rows are long, and only this many stay in the L1 cache until they are used.
    constexpr int converted_rows = 2;
    plan.tile_cols = plan.panel_cols = static_cast<int>(p.n);
    plan.tile_rows = format.dot_rows[p.n - 1];
    if (!dots_read_a_in_place(format, p)) plan.tile_rows = std::min(plan.tile_rows, converted_rows);
    return;
  }
  auto vectors =
      static_cast<int>(std::min<Index>(ceil_div(p.n, format.lanes), format.tile_vectors));
  // A narrower tile that takes all the rows at once reads B only once.
  if (vectors > 2 && p.m > format.tile_rows[vectors - 1] && p.m <= format.tile_rows[vectors - 2]) {
    --vectors;
  }
  plan.tile_cols = vectors * format.lanes;
  plan.panel_cols = is_engine(format) ? format.lanes : plan.tile_cols;
  plan.tile_rows = format.tile_rows[vectors - 1];
}

/// Cuts K where C is too small to share among many threads, as long as the partial sums add little
/// to the traffic.
Index choose_k_parts(const Problem& p, const BlockedPlan& plan, bool streams) {
  constexpr double enough_tasks = 64;
  // A streamed B can also be shared along N, so parts must gain more there.
  const double least_traffic_ratio = streams ? 128 : 32;
  constexpr double least_part_bytes = 128 * KiB;
  constexpr double parts_budget = 48 * MiB;  // of the 64 MiB of workspace that threads share
  const double inputs = bytes_of(p.m, p.k, p.a.type) + bytes_of(p.k, p.n, p.b.type);
  if (inputs < 2 * least_part_bytes) return 1;
  const Index task_bytes = streams ? 16 * KiB : 256;  // of a row of B
  const auto items = static_cast<double>(batch_count(p.batch));
  const double tasks =
      items * area(ceil_div(p.m, thin_side), ceil_div(p.n * size_of(p.b.type), task_bytes));
  const double sums = bytes_of(p.m, p.n, plan.format->sum);
  // Each part of a dot product ends by adding up a vector's lanes, which only a long part repays.
  constexpr Index least_dot_bytes = 4 * KiB;
  if (plan.dots && p.k * size_of(plan.format->a) < 2 * least_dot_bytes) return 1;
  const double parts = std::min({enough_tasks / tasks, inputs / sums / least_traffic_ratio,
                                 inputs / least_part_bytes, parts_budget / (items * sums)});
  return static_cast<Index>(std::max(1.0, parts));
}

/// A streamed B has a call of the kernel for every few rows, which only long runs of them repay.
/// The order of the sums must suit any number of threads, so there must be such runs for many.
bool streams_b(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  constexpr Index long_run_bytes = 512, many_threads = 16;
  const bool on_engine = is_engine(*plan.format);
  if (plan.dots || p.packed || order_is_fixed(p, *plan.format) ||
      p.m > (on_engine ? thin_side : thin_side / 2) || p.n * size_of(p.b.type) <= KiB ||
      !lies_along_rows(p.b, p.k, p.n) ||
      !exceeds(bytes_of(p.k, p.n, p.b.type), l2_budget(machine))) {
    return false;
  }
  const Index products = batch_count(p.batch) * choose_k_parts(p, plan, true);
  return on_engine || bytes_of(products, p.n, p.b.type) >= long_run_bytes * many_threads;
}

/// The most words of K between two updates of C.
Index most_depth(const BlockedPlan& plan, const Problem& p, const Machine& machine) {
  const Format& format = *plan.format;
  if (plan.streams) return format.stream_depth;
  if (plan.dots)
    return (dots_read_a_in_place(format, p) ? 4 : 1) * l1_budget / format.word_bytes / p.n;

  // A block of K must be deep enough to hide the update of C. But a shallower block of B can be
  // wider, which spares passes over A. A matrix engine goes deeper if one block then takes all of
  // K.
  Index words = (has_small_caches(machine) ? 256 : 512) / (format.word_bytes == 16 ? 2 : 1);
  if (is_engine(format)) words = p.k <= 1024 * Index{format.group} ? 1024 : 512;
  if (rounds_a(plan)) words *= 4;  // A and B take a quarter of the room, or less
  if (order_is_fixed(p, format)) return words;
  // Packed panels are long runs of memory, and a large L2 cache holds enough of them deeper.
  if (p.packed && !is_engine(format) && machine.l2_bytes >= 2 * MiB) words += words / 2;
  // Nothing is read twice, so the panels are best read from end to end.
  if (plan.weights != nullptr && p.m <= plan.tile_rows) return longest_chain / format.group;
  if (p.n <= plan.tile_cols && p.m > thin_side && lies_along_rows(p.a, p.m, p.k)) {
    // B is a single panel, so it fits the cache at a greater depth. A's rows are then read in
    // longer stretches, which suits the hardware's prefetcher.
    return std::clamp<Index>(l2_budget(machine) / (Index{plan.tile_cols} * format.word_bytes),
                             words, 4096);
  }
  if (is_engine(format) || p.n > thin_side || p.m > thin_side) return words;
  // With two thin operands, a shallow block lets both stay in the L1 cache. Where the caches are
  // small that does not work, so the block is deep instead: the hardware then prefetches A's rows,
  // and B stays in the L2 cache.
  if (!has_small_caches(machine)) return 128;
  return std::clamp<Index>(l2_budget(machine) / 2 / (p.n * format.word_bytes), words, 1024);
}

void choose_depth(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force,
                  bool may_cut_k) {
  const Format& format = *plan.format;
  // A packed matrix has up to eight weights in a word.
  const Index unit = Index{format.group} * format.block;
  const Index least_cut = rounds_a(plan) ? longest_rounded_run
                          : p.packed     ? std::max<Index>(unit, 8)
                                         : unit;
  // Cuts fall on whole vectors or cache lines of A.
  const Index step = plan.dots                           ? format.lanes * unit
                     : plan.streams || is_engine(format) ? unit
                                                         : std::max(16 * unit, least_cut);
  plan.k_part = p.k;
  if (may_cut_k && !plan.scales_sums && !order_is_fixed(p, format)) {
    const Index parts = force == Force::split_k ? 4 : choose_k_parts(p, plan, plan.streams);
    plan.k_part =
        std::min(p.k, round_up(ceil_div(p.k, parts), force == Force::split_k ? least_cut : step));
  }
  plan.k_parts = ceil_div(p.k, plan.k_part);
  const Index blocks = ceil_div(plan.k_part, most_depth(plan, p, machine) * format.group);
  plan.k_block = blocks == 1 ? plan.k_part : round_up(ceil_div(plan.k_part, blocks), step);
  if (plan.streams && p.m == 1 && format.row_tile != nullptr)
    plan.k_block = std::min<Index>(plan.k_part, format.stream_depth);
  if (kind_of(format.sum) >= Kind::real && plan.k_part > plan.k_block * longest_chain)
    plan.k_chain = plan.k_block * longest_chain;
}

/// Only finished sums may be rounded, so K must be one block.
bool narrows(const BlockedPlan& plan, const Problem& p, Force force) {
  return plan.format->has_halves && !plan.dots && !plan.reads_panels && !plan.scales_sums &&
         force != Force::buffered && plan.k_block == p.k && p.epilogue.is_identity() &&
         p.epilogue.output == plan.format->a && p.c.col == 1 &&
         computed_triangle(p) == Triangle::full;
}

bool needs_buffer(const BlockedPlan& plan, const Problem& p, Force force) {
  if (plan.k_parts > 1 || plan.narrows) return false;
  // Kernels that write C scale each block of K, which rounds differently from the store's scaling
  // of the whole sum. Which of the two happens depends on C's layout, and under batch_invariant the
  // bits must not.
  const bool scales_whole_sum = order_is_fixed(p, *plan.format) && !p.epilogue.is_identity();
  const bool mirrors_sums = p.symmetry != Symmetry::none && !mirrors_from_c(p.epilogue);
  // Threads that updated neighbouring sums so often in C would fight for their cache lines.
  const bool updates_often = plan.streams && p.k > 8 * plan.k_block;
  return force == Force::buffered || plan.scales_sums || updates_often ||
         !scales_in_place(p, plan.format->sum) || mirrors_sums || plan.k_chain != 0 ||
         scales_whole_sum;
}

void plan_arranged(BlockedPlan& plan, const Problem& p, const Machine& machine, Force force,
                   bool may_cut_k) {
  plan.format = plan.dots ? &dot_format(machine, p) : &tile_format(machine, p);
  plan.scales_sums = scales_sums(p);
  if (p.packed) choose_reading(plan, p, machine, force);
  choose_tile(plan, p);
  plan.streams = streams_b(plan, p, machine);
  choose_depth(plan, p, machine, force, may_cut_k);
  plan.narrows = narrows(plan, p, force);
  plan.buffered = needs_buffer(plan, p, force);
  choose_blocking(plan, p, machine, force);
}

Plan choose_route(const Problem& p, const Machine& machine, Force force, bool may_cut_k) {
  if ((force == Force::nothing || force == Force::small) && !is_encoded(p)) {
    if (const auto plan = plan_small(p, machine, force)) return *plan;
  }
  return plan_blocked(p, machine, force, may_cut_k);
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
  return choose_route(p, machine, force, true);
}

Plan plan_alone(const Problem& p, const Machine& machine, Force force) {
  return choose_route(p, machine, force, false);
}

bool uses_engine(const Plan& plan) {
  const auto* blocked = std::get_if<BlockedPlan>(&plan);
  return blocked != nullptr && is_engine(*blocked->format);
}

Index scratch_bytes(const Plan& plan) {
  const auto* small = std::get_if<SmallPlan>(&plan);
  return (small != nullptr ? small->work : std::get<BlockedPlan>(plan).work).scratch_bytes;
}

BlockedPlan plan_blocked(const Problem& p, const Machine& machine, Force force, bool may_cut_k) {
  BlockedPlan plan{};
  plan.isa = machine.isa;
  choose_orientation(plan, p, machine, force);
  Problem arranged = p;
  arrange(arranged, plan);
  plan_arranged(plan, arranged, machine, force, may_cut_k);
  return plan;
}

}  // namespace matloom::cpu
