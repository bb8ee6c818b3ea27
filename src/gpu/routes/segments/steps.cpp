#include "gpu/routes/segments/steps.hpp"

#include <cstdint>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "gpu/sparse/indices.hpp"

namespace matloom::gpu {
namespace {

bool needs_sorting(const SparseOperand& s) { return s.entries != 0 && !comes_by_row(s); }

bool starts_on_chunk(const void* array) {
  return reinterpret_cast<std::uintptr_t>(array) % chunk_bytes == 0;
}

}  // namespace

void multiply_segments(const SparseProblem& problem, const Strips& strips, const Operands& operands,
                       const Gpu& gpu, const Force& force, Launcher& launch) {
  const Problem& p = problem.dense;
  const Stream& stream = launch.stream();
  const bool sorts = needs_sorting(problem.matrix);
  const SortedEntries sorted =
      sorts ? with_room(p.device,
                        [&] { return stream.kernels().sort_by_row(problem.matrix, stream); })
            : SortedEntries{problem.matrix, nullptr, nullptr};
  const SparseOperand& s = sorted.matrix;
  const SegmentPlan plan = plan_segments(problem, strips, gpu, force);
  const SegmentWorkspace parts = workspace_of(problem, strips, plan, !sorts);
  const Buffer workspace = stream.allocate(parts.bytes());

  Entries entries{.rows = s.row_data,
                  .cols = s.col_indices,
                  .values = s.values,
                  .count = s.entries,
                  .m = p.m,
                  .base = s.base,
                  .index_bytes = size_of(s.index_dtype),
                  .csr = s.format == SparseOperand::Format::csr && s.entries != 0,
                  .halves = parts.values == 0 && size_of(p.a.type) < size_of(strips.sum),
                  .chunks = false};
  if (parts.values != 0) {
    std::byte* const copy = workspace.get() + parts.partial_sums + parts.edges;
    launch(ValueArguments{p.a.type, p.a.cast, strips.sum, s.index_dtype == DType::i64, sorted.order,
                          s.entries},
           {.a = s.values, .c = copy});
    entries.values = copy;
  }
  entries.chunks = !plan.snaps && s.entries != 0 && starts_on_chunk(entries.cols) &&
                   starts_on_chunk(entries.values) &&
                   (entries.csr || starts_on_chunk(entries.rows));
  ShareEdge* edges = nullptr;
  if (parts.edges != 0) {
    edges = reinterpret_cast<ShareEdge*>(workspace.get() + parts.partial_sums);
    launch(EdgeArguments{entries, plan, edges}, {});
  }
  for (Index first = 0; first < plan.slices; first += plan.pass) {
    const Index slices = std::min(plan.pass, plan.slices - first);
    const JoinArguments args{{entries, plan, edges, workspace.get(), first, slices, strips}};
    launch(static_cast<const SegmentArguments&>(args), operands);
    launch(args, operands);
  }
}

PlanSummary summarize_segments(const SparseProblem& problem, const Strips& strips, const Gpu& gpu,
                               const Force& force, const Kernels& kernels) {
  const bool sorts = needs_sorting(problem.matrix);
  const SegmentPlan plan = plan_segments(problem, strips, gpu, force);
  return {text(strips.sum, " sparse segments, strips of ", strips.word << plan.team_log,
               ", shares of ", plan.share, sorts ? "; the entries are sorted first" : ""),
          workspace_of(problem, strips, plan, !sorts).bytes() +
              (sorts ? kernels.sort_bytes(problem.matrix) : 0)};
}

}  // namespace matloom::gpu
