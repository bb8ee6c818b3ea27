#include "gpu/routes/bundles/plan.hpp"

#include <cstdlib>
#include <limits>

#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

/// Up to this size, positions fit 32 bits even after every row is padded to whole quads and to a
/// power of two of pieces.
constexpr Index most_items = Index{1} << 30;
constexpr Index most_stretches = 32768;
constexpr int invariant_piece = 32;
constexpr int invariant_split = 5;
/// Summing pieces of this length takes less time than a second kernel would, so a row that fits in
/// such pieces is not cut into stretches.
constexpr int uncut_piece = 16;
/// Up to these sizes of B and of the matrix, a product is limited by latency, which prefetching
/// hides. A larger one is limited by bandwidth, which prefetching wastes.
constexpr Index fetched_b_bytes = 1 << 20;
constexpr Index fetched_entries = 1 << 20;
/// Two limits on log2 of the lanes in a team. The first lets one block hold all the pieces of a
/// batch-invariant row. The second is for lanes that read a chunk each: the team then reads two
/// cache lines.
constexpr int max_team_log = log2_up(max_block_threads) - invariant_split;
constexpr int chunk_team_log = 4;
/// The usual threads in a block. With wide teams a block has half as many, so that each team has
/// fewer others to wait for.
constexpr int usual_threads = 256;
constexpr int wide_team_log = 3;
/// A lane takes two words only if a row of B has this many, which is two cache lines.
constexpr Index least_doubled_words = 16;

Index stretch_of(const RowDivision& division) {
  return Index{std::max(division.piece, uncut_piece)} << division.max_split;
}

/// A second word for each lane halves the loads of entries, if a team still reads whole lines.
void choose_teams(BundlePlan& plan, const Strips& strips, bool invariant, const Gpu& gpu,
                  const Force& force) {
  const bool may_double = has_double_words(strips) && !invariant;
  plan.words = may_double && strips.words >= least_doubled_words ? 2 : 1;
  plan.team_log = std::min(log2_up(ceil_div(strips.words, plan.words)),
                           strips.word > 1 ? chunk_team_log : max_team_log);
  if (force.bundles.team_log >= 0) {
    plan.words = may_double ? force.bundles.words : 1;
    plan.team_log = force.bundles.team_log;
  }
  plan.team_log = std::min({plan.team_log, max_team_log, gpu.lanes_log()});
  plan.strips = static_cast<int>(ceil_div(strips.words, plan.words << plan.team_log));
}

/// Pieces are as long as they can be while the GPU stays full.
RowDivision divide_rows(const SparseProblem& problem, const BundlePlan& plan, const Gpu& gpu,
                        const Force& force) {
  const Index entries = problem.matrix.entries;
  RowDivision division{};
  division.teams = gpu.lanes >> plan.team_log;
  if (keeps_order(problem.dense)) {
    division.subgroups =
        std::max(usual_threads / gpu.lanes, (1 << invariant_split) / division.teams);
    division.piece = invariant_piece;
    division.max_split = invariant_split;
    division.stretch = stretch_of(division);
    return division;
  }
  // Each length of piece needs a layout of its own. Counting at most four passes over the matrix
  // keeps the number of layouts small.
  const Index items = std::min<Index>(batch_count(problem.dense.batch), 4);
  const Index passes = std::min<Index>(plan.strips * items, 4);
  const Index each = ((entries * passes) << plan.team_log) / gpu.busy_threads();
  const bool forced = force.parts > 0;
  const int threads = force.bundles.subgroups > 0     ? force.bundles.subgroups * gpu.lanes
                      : plan.team_log < wide_team_log ? usual_threads
                                                      : usual_threads / 2;
  division.subgroups = std::min(threads, usual_threads) / gpu.lanes;
  division.piece = forced ? quad * std::min(force.parts, longest_piece / quad)
                          : 1 << log2_up(std::clamp<Index>(each, quad, longest_piece));
  division.max_split = log2_up(Index{division.teams} * division.subgroups);
  division.stretch = forced ? Index{division.piece} << division.max_split : stretch_of(division);
  division.stretch = std::max(division.stretch, entries / most_stretches);
  return division;
}

bool is_plain(const Problem& p, const Strips& strips) {
  const DeviceProblem& dense = strips.problem;
  return p.epilogue.is_identity() && p.batch.empty() && strips.plain_c &&
         p.c.type == strips.format && (p.n == 1 || (dense.b.col == 1 && p.c.col == 1)) &&
         !dense.conjugate_a && !dense.conjugate_b;
}

}  // namespace

RowDivision division_for(const LayoutKey& key, Index longest_row) {
  RowDivision grown = key.division;
  while (longest_row > grown.stretch && grown.subgroups < key.most_subgroups) {
    grown.subgroups *= 2;
    ++grown.max_split;
    grown.stretch *= 2;
  }
  return longest_row <= grown.stretch ? grown : key.division;
}

std::optional<BundlePlan> plan_bundles(const SparseProblem& problem, const Strips& strips,
                                       const Gpu& gpu, const Force& force) {
  const Problem& p = problem.dense;
  const Index entries = problem.matrix.entries;
  const Index row_bytes = p.k > 1 ? strips.problem.b.row * size_of(strips.format) : 0;
  if (entries == 0 || p.k == 0 || entries + quad * p.m > most_items ||
      std::max({p.k, p.n, std::abs(row_bytes)}) > std::numeric_limits<int>::max()) {
    return {};
  }
  BundlePlan plan{};
  choose_teams(plan, strips, keeps_order(p), gpu, force);
  const RowDivision division = divide_rows(problem, plan, gpu, force);
  const bool grows = force.parts <= 0 && !keeps_order(p);
  const int most_threads = std::min(max_bundle_threads(plan.words), gpu.block_threads);
  plan.key = {problem.matrix.transpose, strips.sum, p.a.cast, division,
              grows ? most_threads / gpu.lanes : division.subgroups};
  plan.row_bytes = static_cast<int>(row_bytes);
  plan.plain = is_plain(p, strips);
  if (plan.plain && row_bytes == p.n * size_of(strips.format) &&
      p.k * row_bytes <= fetched_b_bytes) {
    plan.b_bytes = static_cast<int>(p.k * row_bytes);
  }
  plan.fetches = entries <= fetched_entries;
  return plan;
}

BundleArguments bundle_arguments(const BundlePlan& plan, const Strips& strips,
                                 const Bundles& bundles, void* partial_sums) {
  return {{bundles, partial_sums, strips.problem.c.strides.row, plan.team_log, plan.strips,
           static_cast<int>(strips.words), plan.row_bytes, plan.b_bytes, plan.fetches},
          plan,
          strips};
}

std::size_t partial_sums_bytes(const Strips& strips, Index stretches) {
  Index bytes = 0;
  const Index row = strips.pitch() * size_of(strips.sum);
  if (__builtin_mul_overflow(stretches, row, &bytes) ||
      __builtin_mul_overflow(bytes, strips.problem.batch.count(), &bytes)) {
    fail(Error::Kind::memory, "the partial sums of a sparse product would not fit any memory");
  }
  return bytes;
}

PlanSummary summarize(const SparseProblem& problem, const Strips& strips, const BundlePlan& plan) {
  // A cut row has fewer than two stretches for each whole one in it.
  const Index stretches = 2 * ((problem.matrix.entries - 1) / plan.key.division.stretch);
  return {
      text(strips.sum, " sparse bundles, strips of ", (plan.words * strips.word) << plan.team_log,
           ", pieces of ", plan.key.division.piece),
      partial_sums_bytes(strips, stretches)};
}

}  // namespace matloom::gpu
