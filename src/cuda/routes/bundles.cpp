#include "cuda/routes/bundles.hpp"

#include <bit>
#include <cstdlib>
#include <limits>

#include "core/fail.hpp"

namespace matloom::cuda {
namespace {

int tuning(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value != nullptr && std::atoi(value) >= 0 ? std::atoi(value) : usual;
}

/// With every row padded to quads and to a power of two of pieces, positions then fit 32 bits.
constexpr Index most_items = Index{1} << 30;
/// The threads that a multiprocessor runs at a time.
constexpr Index resident_threads = 1024;
constexpr Index most_stretches = 32768;
constexpr int invariant_piece = 32;
constexpr int invariant_split = 5;

int log2_up(Index x) {
  return std::bit_width(static_cast<std::uint64_t>(std::max<Index>(x, 1) - 1));
}

}  // namespace

RowDivision division_for(const LayoutKey& key, Index longest_row) {
  RowDivision grown = key.division;
  if (longest_row <= grown.stretch) return grown;
  for (; grown.warps <= key.most_warps; grown.warps *= 2, ++grown.max_split) {
    grown.stretch = Index{std::max(grown.piece, key.reach)} << grown.max_split;
    if (longest_row <= grown.stretch) return grown;
  }
  return key.division;
}

std::optional<BundlePlan> plan_bundles(const SparseProblem& problem, const Strips& strips,
                                       const Gpu& gpu, Force force) {
  const Problem& p = problem.dense;
  const Product& product = strips.product;
  const Index entries = problem.matrix.entries;
  const Index row_bytes = p.k > 1 ? product.b.row * size_of(strips.format) : 0;
  if (entries == 0 || p.k == 0 || entries + quad * p.m > most_items ||
      std::max({p.k, p.n, std::abs(row_bytes)}) > std::numeric_limits<int>::max()) {
    return {};
  }
  BundlePlan plan{};
  const bool chunks = strips.word > 1 && strips.format == DType::f32;
  plan.words = chunks && strips.words > 1 ? tuning("WORDS", 1) : 1;
  if (force.tile >= 0 && chunks) plan.words = 1 + force.tile % 2;
  if (keeps_order(p)) plan.words = 1;
  plan.team_log = std::min(log2_up(ceil_div(strips.words, plan.words)), tuning("LANES", 5));
  if (force.tile >= 0) plan.team_log = force.tile / 2 % 6;
  plan.strips = static_cast<int>(ceil_div(strips.words, plan.words << plan.team_log));
  plan.row_bytes = static_cast<int>(row_bytes);
  plan.rounds = force.tile >= 0 ? 1 + force.tile % 5 / 2 : tuning("ROUNDS", 0);
  const bool rows_run = strips.words == 1 || (product.b.col == 1 && p.c.col == 1);
  plan.plain = is_one(p.alpha) && is_zero(p.beta) && p.batch.empty() && strips.plain_c &&
               p.c.type == strips.format && rows_run && !product.conjugate_a &&
               !product.conjugate_b && tuning("PLAIN", 1);
  const bool packed = row_bytes == p.n * size_of(strips.format);
  if (plan.plain && packed && p.k * row_bytes <= tuning("PREB", 0) << 10) {
    plan.b_bytes = static_cast<int>(p.k * row_bytes);
  }

  RowDivision division{};
  division.teams = warp_lanes >> plan.team_log;
  division.warps = tuning("WARPS", 8);
  const Index passes = std::min<Index>(plan.strips * std::min<Index>(batch_count(p.batch), 4), 4);
  const Index each = (entries << plan.team_log) * passes / (resident_threads * gpu.multiprocessors);
  division.piece = 1 << std::clamp(log2_up(each) + tuning("SLACK", 2) - 2, tuning("LEAST", 2), tuning("MOST", 9));
  if (force.parts > 0) division.piece = quad * force.parts;
  if (force.parts > 0) division.warps = 1 << force.parts % 4;
  division.max_split = log2_up(Index{division.teams} * division.warps);
  division.stretch = Index{std::max(division.piece, force.parts > 0 ? 0 : tuning("STRETCH", 16))}
                     << division.max_split;
  division.stretch = std::max(division.stretch, entries / most_stretches);
  if (keeps_order(p)) {
    division.piece = invariant_piece;
    division.max_split = invariant_split;
    division.stretch = invariant_piece << invariant_split;
    division.warps = std::max(division.warps, (1 << invariant_split) / division.teams);
  }
  const bool grows = force.parts <= 0 && !keeps_order(p) && tuning("REACH", 32) > 0;
  plan.key = {problem.matrix.transpose, strips.sum, p.a.cast, division,
              grows ? max_bundle_threads(plan.words) / warp_lanes : 0, tuning("WINDOW", 12), tuning("REACH", 32)};
  return plan;
}

BundleArguments bundle_arguments(const BundlePlan& plan, const Strips& strips,
                                 const Bundles& bundles, void* partial_sums, const Gpu& gpu) {
  const Index threads = Index{bundles.panels} * bundles.warps * warp_lanes * plan.strips;
  const Index waves = threads / (resident_threads * gpu.multiprocessors);
  const int rounds = plan.rounds > 0 ? plan.rounds : static_cast<int>(std::clamp<Index>(waves / tuning("WAVES", 6), 1, 4));
  return {{bundles, partial_sums, strips.product.c.strides.row, plan.team_log, plan.strips,
           static_cast<int>(strips.words), plan.row_bytes, plan.b_bytes, rounds, tuning("AHEAD", 0), tuning("CS", 0)},
          plan,
          strips};
}

std::size_t partial_sums_bytes(const Strips& strips, Index stretches) {
  Index bytes = 0;
  const Index row = strips.pitch() * size_of(strips.sum);
  if (__builtin_mul_overflow(stretches, row, &bytes) ||
      __builtin_mul_overflow(bytes, strips.product.batch.count(), &bytes)) {
    fail(Error::Kind::memory, "the partial sums of a sparse product would not fit any memory");
  }
  return bytes;
}

Route route_of(const SparseProblem& problem, const Strips& strips, const BundlePlan& plan) {
  // A cut row has fewer than two stretches for each whole one in it.
  const Index stretches = 2 * ((problem.matrix.entries - 1) / plan.key.division.stretch);
  return {text("cuda ", strips.sum, " sparse bundles, strips of ",
               (plan.words * strips.word) << plan.team_log, ", pieces of ", plan.key.division.piece),
          partial_sums_bytes(strips, stretches)};
}

}  // namespace matloom::cuda
