#include "cpu/dense/groups.hpp"

#include <cmath>
#include <vector>

#include "core/fail.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/formats.hpp"

namespace matloom::cpu {
namespace {

/// Reading a group's weights takes about as long as multiplying them by so many rows.
constexpr Index rows_for_reading = 8;
/// Groups are uneven, so the work is cut for several times the threads.
constexpr double cuts_per_thread = 3;
/// Bounds the memory for plans.
constexpr std::size_t most_groups_at_once = 1024;

void clear_rows_from(Index first, const Problem& p, const Machine& machine) {
  if (first == p.m) return;
  Problem rest = group_of(p, 0, first, p.m - first);
  rest.k = 0;
  rest.batch = {};
  rest.epilogue = {.output = p.epilogue.output};
  scale_result(*machine.isa, rest, machine.threads);
}

/// For a group with this share of the work.
BlockedPlan plan_group(const Problem& group, double share, Machine machine, Force force) {
  if (machine.threads > 1) {
    machine.threads = std::min(
        machine.threads, static_cast<int>(std::ceil(share * cuts_per_thread * machine.threads)));
  }
  return plan_blocked(group, machine, force, false);
}

}  // namespace

std::vector<Index> read_bounds(const Groups& groups, Index rows, const Isa& isa) {
  std::vector<Index> bounds(groups.count + 1);
  Converter(isa, groups.type, DType::i64)(
      groups.ends, groups.stride, reinterpret_cast<std::byte*>(bounds.data() + 1), 1, groups.count);
  for (Index i = 0; i < groups.count; ++i) {
    if (bounds[i + 1] < bounds[i] || bounds[i + 1] > rows) {
      refuse("offsets[", i, "] is ", bounds[i + 1],
             ", but that group's end must lie between its start, ", bounds[i], ", and the ", rows,
             " rows of x");
    }
  }
  return bounds;
}

void multiply_groups(const Problem& p, const Machine& given, Force force) {
  Machine machine = given;
  if (machine.request_engine != nullptr && p.k != 0 && is_engine(tile_format(machine, p))) {
    machine.isa = machine.request_engine(machine.isa);
  }
  const std::vector<Index> bounds = read_bounds(*p.groups, p.m, *machine.isa);
  const Index count = p.groups->count;
  Index total = bounds.back();
  for (Index i = 0; i < count; ++i) total += bounds[i + 1] > bounds[i] ? rows_for_reading : 0;

  std::vector<Planned> planned;
  planned.reserve(std::min<std::size_t>(count, most_groups_at_once));
  for (Index i = 0; i < count; ++i) {
    const Index rows = bounds[i + 1] - bounds[i];
    if (rows == 0) continue;
    const Problem group = group_of(p, i, bounds[i], rows);
    if (p.k == 0) {
      scale_result(*machine.isa, group, machine.threads);
      continue;
    }
    if (planned.size() == most_groups_at_once) {
      run(planned, machine.threads);
      planned.clear();
    }
    const double share = area(rows + rows_for_reading, 1) / area(total, 1);
    planned.push_back({plan_group(group, share, machine, force), group});
  }
  run(planned, machine.threads);
  clear_rows_from(bounds.back(), p, machine);
}

PlanSummary summarize_groups(const Problem& p, const Machine& machine, Force force) {
  if (p.k == 0) return summarize(ScalePlan{machine.isa, machine.threads});
  const Problem average = group_of(p, 0, 0, ceil_div(p.m, p.groups->count));
  PlanSummary summary = summarize(plan_blocked(average, machine, force, false));
  summary.text = "an average group alone: " + summary.text;
  return summary;
}

}  // namespace matloom::cpu
