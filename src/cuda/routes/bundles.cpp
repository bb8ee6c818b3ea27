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

std::optional<BundlePlan> plan_bundles(const SparseProblem& problem, const Strips& strips,
                                       const Gpu& gpu, Force force) {
  const Problem& p = problem.dense;
  const Index entries = problem.matrix.entries;
  const Index row_bytes = p.k > 1 ? strips.product.b.row * size_of(strips.format) : 0;
  if (entries == 0 || p.k == 0 || entries + quad * p.m > most_items ||
      std::max({p.k, p.n, std::abs(row_bytes)}) > std::numeric_limits<int>::max()) {
    return {};
  }
  BundlePlan plan{};
  plan.row_bytes = static_cast<int>(row_bytes);
  plan.variant = tuning("VAR", 0);
  plan.fetches = tuning("FETCH", 1);
  const bool chunks = strips.word > 1 && strips.format == DType::f32;
  plan.words = chunks && strips.words > 1 ? tuning("WORDS", 1) : 1;
  if (force.tile >= 0 && chunks) plan.words = 1 + force.tile % 2;
  plan.team_log = std::min(log2_up(ceil_div(strips.words, plan.words)),
                           tuning("LANES", strips.word > 1 ? 3 : 5));
  if (force.tile >= 0) plan.team_log = force.tile / 2 % 6;
  plan.strips = ceil_div(strips.words, plan.words << plan.team_log);

  LayoutKey& key = plan.key;
  key.transpose = problem.matrix.transpose;
  key.sum = strips.sum;
  key.cast = p.a.cast;
  key.teams = warp_lanes >> plan.team_log;
  key.warps = tuning("WARPS", 8);
  const Index passes = std::min<Index>(plan.strips * std::min<Index>(batch_count(p.batch), 4), 4);
  const Index each = (entries << plan.team_log) * passes / (resident_threads * gpu.multiprocessors);
  key.piece = 1 << std::clamp(log2_up(each) + tuning("SLACK", 2) - 2, tuning("LEAST", 2), 9);
  key.window = tuning("WINDOW", 8);
  if (force.parts > 0) key.piece = quad * force.parts;
  if (force.parts > 0) key.warps = 1 << force.parts % 4;
  key.max_split = log2_up(key.teams * key.warps);
  key.stretch = Index{std::max(key.piece, force.parts > 0 ? 0 : tuning("STRETCH", 16))}
                << key.max_split;
  key.stretch = std::max(key.stretch, entries / most_stretches);
  if (keeps_order(p)) {
    key.piece = invariant_piece;
    key.max_split = invariant_split;
    key.stretch = invariant_piece << invariant_split;
    key.warps = std::max(key.warps, (1 << invariant_split) / key.teams);
  }
  plan.rounds = force.tile >= 0 ? 1 + force.tile % 5 / 2 : tuning("ROUNDS", 1);
  plan.strips_first = tuning("ORDER", 1) != 0;
  plan.streams = tuning("STREAM", 0) != 0;
  const Index b_bytes = p.k * p.n * size_of(strips.format);
  const Strides b = strips.product.b;
  if (tuning("PREB", 0) != 0 && b.row == p.n && b.col == 1 && p.batch.empty() &&
      b_bytes < (16 << 20)) {
    plan.b_bytes = b_bytes;
  }
  return plan;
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
  const Index stretches = 2 * ((problem.matrix.entries - 1) / plan.key.stretch);
  return {text("cuda ", strips.sum, " sparse bundles, strips of ",
               (plan.words * strips.word) << plan.team_log, ", pieces of ", plan.key.piece),
          partial_sums_bytes(strips, stretches)};
}

}  // namespace matloom::cuda
