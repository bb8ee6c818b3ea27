#include "gpu/routes/segments/plan.hpp"

#include <cstdlib>

namespace matloom::gpu {
namespace {

/// One block of the first kernel clears this many empty rows, or bytes of them, in about the time
/// that it would take to leave them to the second kernel.
constexpr int cleared_rows = 4096;
constexpr int cleared_bytes = 128 << 10;
/// log2 of the chunks in a cache line, which is what a team reads of a row of B.
constexpr int line_log = 3;
/// Keeps the numbers of blocks and sub-groups within 32 bits.
constexpr Index max_pass_blocks = Index{1} << 26;

/// Whether `x` fits an int, with room to double it or to step past it.
bool fits_int(Index x) { return std::abs(x) < Index{1} << 30; }

bool is_plain(const Problem& p, Index entries, const Strips& strips) {
  const DeviceProblem& dense = strips.problem;
  const int bytes = size_of(strips.format);
  return p.epilogue.scales_by_constant() && p.k != 0 && entries != 0 &&
         kind_of(strips.sum) >= Kind::real && strips.plain_c && p.c.type == strips.format &&
         !dense.conjugate_b && fits_int(entries) && fits_int(p.m) && fits_int(p.k) &&
         fits_int(p.n * batch_count(p.batch)) && fits_int(dense.b.col) &&
         fits_int(dense.c.strides.col) && fits_int(dense.b.row * bytes) &&
         fits_int(dense.c.strides.row * bytes);
}

/// The shared memory that one entry takes: a column, a row and a value.
int staged_bytes(const SegmentPlan& plan, const Strips& strips) {
  return (plan.terms ? 4 : plan.plain ? 8 : 16) + size_of(strips.sum);
}

/// The bytes that the sums of one team take.
int strip_bytes(const SegmentPlan& plan, const Strips& strips) {
  return strips.word * size_of(strips.sum) << plan.team_log;
}

Index slice_bytes(const SegmentPlan& plan, const Strips& strips) {
  return 2 * plan.shares * strip_bytes(plan, strips);
}

/// Runs are as short as it takes to occupy every multiprocessor once. If that makes them long,
/// shorter ones do better: the teams then find each other's rows of B in the L1 cache.
int steps_for(Index entries, const SegmentPlan& plan, const Strips& strips, const Gpu& gpu) {
  const int resident =
      resident_blocks(strips.sum == DType::f32, size_of(strips.sum) * strips.word, plan.plain);
  const Index blocks =
      Index{resident} * (max_segment_threads / plan.threads) * gpu.multiprocessors / plan.slices;
  const Index steps = ceil_div(entries, std::max<Index>(blocks, 1) * plan.teams() * segment_step);
  const int usual = plan.team_log < 2 ? 2 + plan.team_log : 7;
  if (steps > (plan.team_log < 2 ? 1 : 2) * usual) return usual;
  // An odd number keeps the teams of a sub-group in different banks of shared memory.
  return static_cast<int>(steps == 2 ? steps : steps | 1);
}

}  // namespace

SegmentPlan plan_segments(const SparseProblem& problem, const Strips& strips, const Gpu& gpu,
                          const Force& force) {
  const Problem& p = problem.dense;
  const Index entries = problem.matrix.entries;
  SegmentPlan plan{};
  plan.lanes_log = gpu.lanes_log();
  plan.snaps = keeps_order(p) && entries != 0;
  plan.plain = !plan.snaps && !force.segments.general && is_plain(p, entries, strips);
  plan.team_log = std::min(log2_up(strips.words), strips.word > 1 ? line_log : gpu.lanes_log());
  plan.threads = max_segment_threads;
  const Force::SparseBlocks& forced = force.segments;
  if (forced.team_log >= 0) plan.team_log = std::min(forced.team_log, gpu.lanes_log());
  if (forced.subgroups > 0) plan.threads = std::min(forced.subgroups * gpu.lanes, plan.threads);
  if (plan.snaps) {
    // With one team in a block, nothing but the edges cuts a row.
    plan.team_log = gpu.lanes_log();
    plan.threads = gpu.lanes;
  }
  plan.terms = plan.plain && strips.word == 1 && plan.team_log == 0;
  plan.strips = ceil_div(strips.words, Index{1} << plan.team_log);
  plan.slices = plan.strips * batch_count(p.batch);

  plan.steps = force.parts > 0 ? force.parts : steps_for(entries, plan, strips, gpu);
  if (plan.snaps) plan.steps = 2 * invariant_share / segment_step;
  while (shared_bytes(plan, strips) > max_shared_bytes / 8 * 7) plan.steps = (plan.steps + 1) / 2;
  plan.share = plan.snaps ? invariant_share : plan.capacity();
  plan.shares = std::max<Index>(ceil_div(entries, plan.share), 1);
  plan.long_span = 2 * plan.share;
  if (force.parts == 0)
    plan.long_span =
        std::max(plan.long_span, std::min(cleared_rows, cleared_bytes / strip_bytes(plan, strips)));
  plan.row_blocks = ceil_div(p.m, plan.long_span);
  plan.pass = std::clamp<Index>(max_pass_bytes / slice_bytes(plan, strips), 1, plan.slices);
  plan.pass = std::clamp<Index>(max_pass_blocks / (plan.shares + plan.row_blocks), 1, plan.pass);
  if (force.parts > 0) plan.pass = ceil_div(plan.pass, force.parts);
  return plan;
}

int shared_bytes(const SegmentPlan& plan, const Strips& strips) {
  const int subgroups = plan.threads >> plan.lanes_log;
  return plan.capacity() * staged_bytes(plan, strips) +
         (plan.teams() + subgroups) * strip_bytes(plan, strips);
}

SegmentWorkspace workspace_of(const SparseProblem& problem, const Strips& strips,
                              const SegmentPlan& plan, bool by_row) {
  const SparseOperand& s = problem.matrix;
  const Matrix& a = problem.dense.a;
  const bool readable = by_row && a.cast == a.type &&
                        (is_format(a.type, strips.sum) || is_format(a.type, strips.format));
  const bool tells_edges = !plan.snaps && (!by_row || s.format == SparseOperand::Format::coo);
  const auto whole = [](Index bytes) {
    return static_cast<std::size_t>(round_up(bytes, chunk_bytes));
  };
  return {whole(plan.pass * slice_bytes(plan, strips)),
          tells_edges || s.entries == 0 ? 0 : (plan.shares + 1) * sizeof(ShareEdge),
          readable ? 0 : whole(s.entries * size_of(strips.sum))};
}

}  // namespace matloom::gpu
