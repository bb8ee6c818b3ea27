#include "core/arrangement.hpp"

#include <algorithm>
#include <span>

#include "core/fail.hpp"

namespace matloom {
namespace {

using Stride = Index BatchAxis::*;
using Axes = std::span<BatchAxis>;

/// A copy's lines start on multiples of this, as the matrix engines' loads want.
constexpr Index line_alignment = 16;

/// Whether two neighbouring axes merge after the copies, which keep a broadcast as one.
bool joins(const BatchAxis& outer, const BatchAxis& inner, const Arrangement& how) {
  const auto in = [&](Stride stride, bool is_copied) {
    return is_copied ? (outer.*stride == 0) == (inner.*stride == 0)
                     : steps_over(outer.*stride, inner.*stride, inner.extent);
  };
  return in(&BatchAxis::a, how.copies_a) && in(&BatchAxis::b, how.copies_b) &&
         in(&BatchAxis::c, how.copies_c) && in(&BatchAxis::bias, false);
}

/// The innermost first.
std::vector<Axes> runs_of(Batch& axes, const Arrangement& how) {
  std::vector<Axes> runs;
  for (int end = axes.size(), first = end - 1; first >= 0; --first) {
    if (first > 0 && joins(axes[first - 1], axes[first], how)) continue;
    runs.emplace_back(axes.begin() + first, axes.begin() + std::exchange(end, first));
  }
  return runs;
}

bool sums_merge(const Contraction& x, Stride stride) {
  return std::ranges::adjacent_find(x.sums, [&](const BatchAxis& outer, const BatchAxis& inner) {
           return !steps_over(outer.*stride, inner.*stride, inner.extent);
         }) == x.sums.end();
}

/// Puts each list in the order of an operand that stays where it is.
void order_axes(Contraction& x, const Arrangement& how) {
  if (how.copies_c) {
    sort_axes(x.rows, &BatchAxis::a);
    sort_axes(x.cols, &BatchAxis::b);
  }
  const Stride staying = how.copies_a ? &BatchAxis::b : &BatchAxis::a;
  if (how.copies_a != how.copies_b && !x.options.batch_invariant && !sums_merge(x, staying))
    sort_axes(x.sums, staying);
}

/// Gives an operand dense strides, and returns the copy from its old ones. Its matrices have the
/// two sides, of which the one with its shorter stride is innermost unless that would be tiny.
Staging stage(Contraction& x, const Operand& operand, Stride stride, Axes side, Axes other_side) {
  const Index size = size_of(operand.dtype);
  const auto unfitness = [&](Axes axes) {
    Index shortest = std::numeric_limits<Index>::max();
    double bytes = static_cast<double>(size);
    for (const BatchAxis& axis : axes) {
      if (axis.*stride != 0) shortest = std::min(shortest, std::abs(axis.*stride));
      bytes *= static_cast<double>(axis.extent);
    }
    return std::pair(bytes < line_alignment, shortest);
  };
  if (unfitness(other_side) < unfitness(side)) std::swap(side, other_side);

  Copy copy{static_cast<const std::byte*>(operand.data), nullptr, operand.dtype, {}};
  Index bytes = size;
  const auto holds = [](Axes axes, const BatchAxis& axis) {
    return &axis >= axes.data() && &axis < axes.data() + axes.size();
  };
  const auto place = [&](BatchAxis& axis) {
    if (axis.*stride == 0 && (stride == &BatchAxis::c || !holds(x.sums, axis))) return;
    copy.axes.push_back({axis.extent, axis.*stride, bytes / size});
    axis.*stride = bytes / size;
    if (__builtin_mul_overflow(bytes, axis.extent, &bytes) || bytes > Index{1} << 56)
      fail(Error::Kind::memory, "a copy of an operand would not fit any memory");
  };
  std::for_each(side.rbegin(), side.rend(), place);
  if (bytes > line_alignment) bytes = round_up(bytes, line_alignment);
  std::for_each(other_side.rbegin(), other_side.rend(), place);
  for (Batch* axes : {&x.rows, &x.cols, &x.items}) {
    for (int i = axes->size() - 1; i >= 0; --i) {
      if (!holds(side, (*axes)[i]) && !holds(other_side, (*axes)[i])) place((*axes)[i]);
    }
  }
  std::ranges::reverse(copy.axes);
  return {copy, static_cast<std::size_t>(bytes)};
}

/// Moves the axes that are not in the run to the batch.
void keep_run(Batch& axes, Axes run, Batch& items) {
  if (run.empty()) return;
  Batch kept;
  for (const BatchAxis& axis : axes)
    (&axis >= &run.front() && &axis <= &run.back() ? kept : items).push_back(axis);
  axes = kept;
}

}  // namespace

Arrangement least_arrangement(const Contraction& x) {
  return {.copies_a = !sums_merge(x, &BatchAxis::a), .copies_b = !sums_merge(x, &BatchAxis::b)};
}

Arrangement Backend::arrangement_for(const Contraction& x) const { return least_arrangement(x); }

std::vector<Arrangement> arrangements_of(const Contraction& given) {
  const bool reads_result = given.options.bias || !is_zero(given.options.beta);
  std::vector<Arrangement> all;
  for (unsigned bits = 0; bits < (reads_result ? 4 : 8); ++bits) {
    Arrangement how{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
    Contraction x = given;
    order_axes(x, how);
    const Arrangement needed = least_arrangement(x);
    if ((needed.copies_a && !how.copies_a) || (needed.copies_b && !how.copies_b)) continue;
    const auto down = std::ssize(runs_of(x.rows, how)), across = std::ssize(runs_of(x.cols, how));
    for (how.rows = down == 0 ? -1 : 0; how.rows < down; ++how.rows) {
      for (how.cols = across == 0 ? -1 : 0; how.cols < across; ++how.cols) all.push_back(how);
    }
  }
  return all;
}

Arranged arrange(const Contraction& given, const Arrangement& how) {
  Arranged arranged{given, {}, {}, {}};
  Contraction& x = arranged.contraction;
  order_axes(x, how);
  const Axes rows = how.rows < 0 ? Axes() : runs_of(x.rows, how)[how.rows];
  const Axes cols = how.cols < 0 ? Axes() : runs_of(x.cols, how)[how.cols];
  if (how.copies_a) arranged.a = stage(x, x.a, &BatchAxis::a, x.sums, rows);
  if (how.copies_b) arranged.b = stage(x, x.b, &BatchAxis::b, x.sums, cols);
  if (how.copies_c) {
    arranged.c = stage(x, x.c, &BatchAxis::c, cols, rows);
    Copy& back = arranged.c->copy;
    back.to = const_cast<std::byte*>(std::exchange(back.from, nullptr));
    for (Copy::Axis& axis : back.axes) std::swap(axis.from, axis.to);
  }
  keep_run(x.rows, rows, x.items);
  keep_run(x.cols, cols, x.items);
  for (Batch* axes : {&x.sums, &x.rows, &x.cols, &x.items}) merge_axes(*axes);
  return arranged;
}

}  // namespace matloom
