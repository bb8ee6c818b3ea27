#include "runtime/dispatch.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <vector>

#include "core/fail.hpp"
#include "core/overlap.hpp"
#include "runtime/decoding.hpp"
#include "runtime/two_steps.hpp"

namespace matloom {
namespace {

/// An input's move to contiguous memory that C does not share.
struct Relocation {
  Copy copy;
  std::size_t bytes;
  std::function<void(std::byte*)> point_at;  ///< makes the problem read the copy
};

/// Gives the input the strides of its copy, which keeps the order of its axes and its broadcasts.
Relocation relocate(Problem& p, Matrix& x, Index rows, Index cols, Index BatchAxis::*batch_stride) {
  struct Axis {
    Index extent;
    Index* stride;
  };
  std::vector<Axis> axes{{rows, &x.row}, {cols, &x.col}};
  for (BatchAxis& axis : p.batch) axes.push_back({axis.extent, &(axis.*batch_stride)});
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1 || *axis.stride == 0; });
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(*axis.stride); });

  Copy copy{x.data, nullptr, x.type, {}};
  Index elements = 1;
  for (const Axis& axis : axes) {
    copy.axes.push_back({axis.extent, *axis.stride, elements});
    *axis.stride = elements;
    elements *= axis.extent;
  }
  std::ranges::reverse(copy.axes);
  return {copy, static_cast<std::size_t>(elements * size_of(x.type)),
          [&x](std::byte* to) { x.data = to; }};
}

/// The inputs that C may overlap.
std::vector<Relocation> relocate(Problem& p) {
  const Overlap overlap = find_overlap(p);
  std::vector<Relocation> moves;
  if (overlap.a) moves.push_back(relocate(p, p.a, p.m, p.k, &BatchAxis::a));
  if (overlap.b) moves.push_back(relocate(p, p.b, p.k, p.n, &BatchAxis::b));
  if (overlap.bias) moves.push_back(relocate(p, p.epilogue.bias, p.m, p.n, &BatchAxis::bias));
  return moves;
}

std::vector<Relocation> relocate(SparseProblem& problem) {
  std::vector<Relocation> moves = relocate(problem.dense);
  const auto check = [&](const void*& array, DType type, Index count) {
    if (!may_overlap_result(problem.dense, array, type, count)) return;
    moves.push_back({{static_cast<const std::byte*>(array), nullptr, type, {{count, 1, 1}}},
                     static_cast<std::size_t>(count * size_of(type)),
                     [&array](std::byte* to) { array = to; }});
  };
  SparseOperand& s = problem.matrix;
  check(s.row_data, s.index_dtype, row_data_size(s));
  check(s.col_indices, s.index_dtype, s.entries);
  check(s.values, s.dtype, s.entries);
  return moves;
}

/// Only a GPU's plans are cached, because each takes a microsecond to make. The CPU's take a tenth
/// of that, so a cache would cost as much time as it saves, and would also allocate memory.
void multiply(const Backend& backend, const Problem& p) {
  PlanCache* const plans = plans_of(backend, p.device);
  plans != nullptr ? plans->multiply(p) : backend.multiply(p);
}

void multiply(const Backend& backend, const SparseProblem& p) { backend.multiply(p); }

/// Makes the problem read plain operands, each at the address that `decode(decoding)` returns.
template <class Decode>
void decode_operands(Problem& p, Decode decode) {
  if (auto decoding = plan_decoding_of_a(p)) p.a.data = decode(*decoding);
  if (auto decoding = plan_decoding_of_b(p)) p.b.data = decode(*decoding);
}

void run_decoded(const Backend& backend, Problem p);

template <class AnyProblem>
void run(const Backend& backend, const AnyProblem& problem) {
  if (needs_decoding(backend, dense_part(problem)))
    return run_decoded(backend, dense_part(problem));
  if (!takes_two_steps(backend, problem)) return multiply(backend, problem);
  const Problem& p = dense_part(problem);
  const Buffer sums = backend.allocate(sums_bytes(p), p.device, p.stream);
  multiply(backend, first_step(problem, sums.get()));
  backend.store(second_step(p, sums.get()));
}

void run_decoded(const Backend& backend, Problem p) {
  std::vector<Buffer> copies;
  decode_operands(p, [&](Decoding& decoding) {
    copies.push_back(backend.allocate(decoding.bytes, p.device, p.stream));
    decoding.step.c.data = copies.back().get();
    backend.decode(decoding.step);
    return decoding.step.c.data;
  });
  run(backend, p);
}

template <class AnyProblem>
void run_on_copies(const Backend& backend, AnyProblem problem) {
  const Problem& p = dense_part(problem);
  std::vector<Buffer> copies;
  for (Relocation& move : relocate(problem)) {
    copies.push_back(backend.allocate(move.bytes, p.device, p.stream));
    move.copy.to = copies.back().get();
    move.point_at(move.copy.to);
    backend.copy(move.copy, p.device, p.stream);
  }
  run(backend, problem);
}

PlanSummary summarize(const Backend& backend, const Problem& p) {
  return backend.prepare(p)->summary();
}
PlanSummary summarize(const Backend& backend, const SparseProblem& p) { return backend.summary(p); }

template <class AnyProblem>
Explanation explain_any(const Backend& backend, AnyProblem problem) {
  if (dense_part(problem).m == 0) return {describe(problem), {"nothing to do: C is empty"}};
  // It stands for memory that a run would allocate, and is as aligned as that.
  alignas(plan_alignment) static std::byte stand_in[1];
  const std::vector<Relocation> moves = relocate(problem);
  for (const Relocation& move : moves) move.point_at(stand_in);
  const std::string described = describe(problem);
  std::size_t decoded_bytes = 0;
  if constexpr (std::is_same_v<AnyProblem, Problem>) {
    if (needs_decoding(backend, problem)) {
      decode_operands(problem, [&](const Decoding& decoding) {
        decoded_bytes += decoding.bytes;
        return stand_in;
      });
    }
  }
  const bool two_steps = takes_two_steps(backend, problem);
  PlanSummary summary = summarize(backend, two_steps ? first_step(problem, stand_in) : problem);
  if (two_steps) {
    summary.text += "; the epilogue is a second pass";
    summary.workspace_bytes += sums_bytes(dense_part(problem));
  }
  if (decoded_bytes != 0) summary.text += "; operands are decoded first";
  summary.workspace_bytes += decoded_bytes;
  for (const Relocation& move : moves) summary.workspace_bytes += move.bytes;
  if (!moves.empty()) summary.text += "; inputs that C overlaps are copied first";
  return {described, summary};
}

}  // namespace

void dispatch(const Backend& backend, const Problem& problem) {
  if (problem.m == 0) return;
  if (is_scaled(problem) || problem.groups) refuse_other_overlaps(problem);
  find_overlap(problem).any() ? run_on_copies(backend, problem) : run(backend, problem);
}

void dispatch(const Backend& backend, const SparseProblem& problem) {
  if (problem.dense.m != 0) run_on_copies(backend, problem);
}

Explanation explain(const Backend& backend, const Problem& problem) {
  return explain_any(backend, problem);
}

Explanation explain(const Backend& backend, const SparseProblem& problem) {
  return explain_any(backend, problem);
}

std::string Explanation::describe() const {
  return text("problem:   ", problem, "\nroute:     ", summary.text,
              "\nworkspace: ", summary.workspace_bytes, " bytes");
}

}  // namespace matloom
