#include "core/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/fail.hpp"

namespace matloom {
namespace {

__extension__ using Wide = __int128;  // the spans of two operands can exceed 63 bits together

/// Decides whether `sum(step[i] * x[i]) == target` for some `0 <= x[i] <= most[i]`.
class Equation {
 public:
  /// Adds a term whose unknown runs from `least` to `most`.
  void add(Index step, Index least, Index most) {
    constant_ += Wide{step} * (step > 0 ? least : most);
    if (step == 0 || least == most) return;
    step = std::abs(step);
    int at = 0;
    while (at < count_ && terms_[at].step > step) ++at;
    if (at == count_ || terms_[at].step != step) {
      std::copy_backward(&terms_[at], &terms_[count_], &terms_[count_ + 1]);
      terms_[at] = {step, 0, 0, 0};
      ++count_;
    }
    terms_[at].most += Wide{most} - least;
  }

  bool may_reach(Wide target) {
    terms_[count_] = {0, 0, 0, 0};
    for (int i = count_ - 1; i >= 0; --i) {
      terms_[i].reach = terms_[i + 1].reach + terms_[i].step * terms_[i].most;
      terms_[i].divisor = std::gcd(terms_[i + 1].divisor, terms_[i].step);
    }
    return search(0, target - constant_);
  }

 private:
  struct Term {
    Index step;
    Wide most;
    Wide reach;     ///< the largest sum of this and all later terms
    Index divisor;  ///< what all those sums are multiples of
  };

  /// Tries the term with the largest step first. The later terms can only add so much, which leaves
  /// few values of its unknown to try.
  bool search(int i, Wide rest) {
    const Term& term = terms_[i];
    if (rest < 0 || rest > term.reach) return false;
    if (rest == 0 || --work_left_ < 0) return true;
    if (rest % term.divisor != 0) return false;
    for (Wide x = std::min(term.most, rest / term.step);
         x >= 0 && rest - x * term.step <= terms_[i + 1].reach; --x) {
      if (search(i + 1, rest - x * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * max_rank + 8> terms_;
  int count_ = 0;
  Wide constant_ = 0;
  int work_left_ = 1 << 20;  // some tens of milliseconds
};

/// Calls `visit(extent, stride in bytes)` for each axis of an operand.
template <class Visitor>
void for_each_axis(const Problem& p, const Matrix& x, Index rows, Index cols,
                   Index BatchAxis::*stride, Visitor visit) {
  const Index size = size_of(x.type);
  visit(rows, x.row * size);
  visit(cols, x.col * size);
  for (const BatchAxis& axis : p.batch) visit(axis.extent, axis.*stride * size);
}

struct Range {
  std::uintptr_t first;
  std::uintptr_t last;
};

Range range_of(const Problem& p, const Matrix& x, Index rows, Index cols,
               Index BatchAxis::*stride) {
  const auto start = reinterpret_cast<std::uintptr_t>(x.data);
  Range range{start, start + size_of(x.type) - 1};
  for_each_axis(p, x, rows, cols, stride, [&](Index extent, Index step) {
    (step < 0 ? range.first : range.last) += (extent - 1) * step;
  });
  return range;
}

bool may_meet_result(const Problem& p, Range result, const Matrix& x, Index rows, Index cols,
                     Index BatchAxis::*stride) {
  const Range input = range_of(p, x, rows, cols, stride);
  if (input.last < result.first || result.last < input.first) return false;
  // They overlap if the address of some byte of the input, minus that of some byte of C, is zero.
  Equation equation;
  equation.add(1, 1 - size_of(p.c.type), size_of(x.type) - 1);
  for_each_axis(p, x, rows, cols, stride,
                [&](Index extent, Index step) { equation.add(step, 0, extent - 1); });
  for_each_axis(p, p.c, p.m, p.n, &BatchAxis::c,
                [&](Index extent, Index step) { equation.add(-step, 0, extent - 1); });
  return equation.may_reach(Wide{reinterpret_cast<std::uintptr_t>(p.c.data)} -
                            Wide{reinterpret_cast<std::uintptr_t>(x.data)});
}

/// The usual case, without a search: each stride steps over all the later axes.
bool is_nested(const Operand& x) {
  Index reach = 0;
  for (int axis = x.shape.size() - 1; axis >= 0; --axis) {
    if (x.shape[axis] == 1) continue;
    if (std::abs(x.strides[axis]) <= reach) return false;
    reach += std::abs(x.strides[axis]) * (x.shape[axis] - 1);
  }
  return true;
}

}  // namespace

bool may_overlap_itself(const Operand& operand) {
  if (is_nested(operand)) return false;
  // Two elements meet if their index difference, positive on the first axis where it is not zero,
  // has an offset of zero.
  for (int first = 0; first < operand.shape.size(); ++first) {
    if (operand.shape[first] == 1) continue;
    Equation equation;
    for (int axis = first; axis < operand.shape.size(); ++axis) {
      const Index most = operand.shape[axis] - 1;
      equation.add(operand.strides[axis], axis == first ? 1 : -most, most);
    }
    if (equation.may_reach(0)) return true;
  }
  return false;
}

bool may_overlap_result(const Problem& p, const void* array, DType type, Index count) {
  if (p.m == 0 || count == 0) return false;
  const Matrix line{static_cast<std::byte*>(const_cast<void*>(array)), 0, 1, type, type, false};
  return may_meet_result(p, range_of(p, p.c, p.m, p.n, &BatchAxis::c), line, 1, count,
                         &BatchAxis::a);
}

void refuse_other_overlaps(const Problem& p) {
  const Range result = range_of(p, p.c, p.m, p.n, &BatchAxis::c);
  const auto check = [&](const char* name, const Matrix& x, Index rows, Index cols,
                         Index BatchAxis::*stride) {
    if (x.data != nullptr && may_meet_result(p, result, x, rows, cols, stride)) {
      refuse(name, " overlaps C: pass a copy");
    }
  };
  const Scales &a = p.scale_a, &b = p.scale_b;
  const auto blocks = [](Index lines, int shift) { return ceil_div(lines, 1 << shift); };
  check("scale_a", a.values, blocks(p.m, a.row_shift), blocks(p.k, a.col_shift),
        &BatchAxis::scale_a);
  check("scale_b", b.values, blocks(p.k, b.row_shift),
        blocks(p.n * p.epilogue.items_per_result(), b.col_shift), &BatchAxis::scale_b);
  if (const auto& groups = p.groups; groups && groups->count != 0) {
    auto* const ends = const_cast<std::byte*>(groups->ends);
    check("offsets", {ends, 0, groups->stride, groups->type, groups->type, false}, 1, groups->count,
          &BatchAxis::a);
  }
}

Overlap find_overlap(const Problem& p) {
  if (p.m == 0) return {};
  const Range result = range_of(p, p.c, p.m, p.n, &BatchAxis::c);
  return {
      p.k != 0 && p.a.data != nullptr && may_meet_result(p, result, p.a, p.m, p.k, &BatchAxis::a),
      p.k != 0 && !p.packed && may_meet_result(p, result, p.b, p.k, p.n, &BatchAxis::b),
      p.epilogue.has_bias() &&
          may_meet_result(p, result, p.epilogue.bias, p.m, p.n, &BatchAxis::bias)};
}

}  // namespace matloom
