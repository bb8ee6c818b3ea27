#include "api/dispatch.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/fail.hpp"
#include "core/overlap.hpp"
#include "cpu/backend.hpp"
#include "cuda/backend.hpp"

namespace matloom {
namespace {

Problem& dense_part(Problem& problem) { return problem; }
Problem& dense_part(SparseProblem& problem) { return problem.dense; }
const Problem& dense_part(const Problem& problem) { return problem; }
const Problem& dense_part(const SparseProblem& problem) { return problem.dense; }

/// An input's move to contiguous memory that C does not share.
struct Relocation {
  Matrix* matrix;
  Copy copy;
  std::size_t bytes;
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
  x.data = nullptr;
  return {&x, copy, static_cast<std::size_t>(elements * size_of(x.type))};
}

std::vector<Relocation> relocate(Problem& p, Overlap overlap) {
  std::vector<Relocation> moves;
  if (overlap.a) moves.push_back(relocate(p, p.a, p.m, p.k, &BatchAxis::a));
  if (overlap.b) moves.push_back(relocate(p, p.b, p.k, p.n, &BatchAxis::b));
  return moves;
}

template <class AnyProblem>
void run(const Backend& backend, const AnyProblem& problem) {
  if (dense_part(problem).m == 0) return;
  const Overlap overlap = find_overlap(dense_part(problem));
  if (!overlap.any()) return backend.multiply(problem);

  AnyProblem separate = problem;
  Problem& p = dense_part(separate);
  std::vector<Buffer> copies;
  for (Relocation& move : relocate(p, overlap)) {
    copies.push_back(backend.allocate(move.bytes, p.device, p.stream));
    move.matrix->data = move.copy.to = copies.back().get();
    backend.copy(move.copy, p.device, p.stream);
  }
  backend.multiply(separate);
}

Route route_of(const Backend& backend, const Problem& p) { return backend.prepare(p)->route(); }
Route route_of(const Backend& backend, const SparseProblem& p) { return backend.route(p); }

template <class AnyProblem>
Explanation explain_any(const Backend& backend, AnyProblem problem) {
  Problem& p = dense_part(problem);
  if (p.m == 0) return {describe(problem), {"nothing to do: C is empty"}};
  const std::vector<Relocation> moves = relocate(p, find_overlap(p));
  Route route = route_of(backend, problem);
  for (const Relocation& move : moves) route.workspace_bytes += move.bytes;
  if (!moves.empty()) route.text += "; inputs that C overlaps are copied first";
  return {describe(problem), route};
}

}  // namespace

const Backend& backend_for(Device device) {
  return device.kind == Device::Kind::cpu ? cpu::backend() : cuda::backend();
}

void dispatch(const Backend& backend, const Problem& problem) { run(backend, problem); }
void dispatch(const Backend& backend, const SparseProblem& problem) { run(backend, problem); }

Explanation explain(const Backend& backend, const Problem& problem) {
  return explain_any(backend, problem);
}

Explanation explain(const Backend& backend, const SparseProblem& problem) {
  return explain_any(backend, problem);
}

std::string Explanation::describe() const {
  return text("problem:   ", problem, "\nroute:     ", route.text,
              "\nworkspace: ", route.workspace_bytes, " bytes");
}

}  // namespace matloom
