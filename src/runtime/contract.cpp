// Contractions at the front door. One that a back end has no route for becomes an ordinary problem.
#include <algorithm>
#include <vector>

#include "core/contraction.hpp"
#include "core/fail.hpp"
#include "matloom/matloom.hpp"
#include "runtime/verbose.hpp"

namespace matloom {
namespace {

/// Whether it is an ordinary batch of products, whose matrices are not interleaved.
bool is_product(const Contraction& x) {
  if (std::max({x.rows.size(), x.cols.size(), x.sums.size()}) > 1) return false;
  return x.rows.empty() || x.cols.empty() || x.sums.empty() ||
         std::ranges::none_of(x.items, [](const BatchAxis& axis) {
           return axis.a == 1 || axis.b == 1 || axis.c == 1;
         });
}

/// Null for a product in disguise. If C overlaps an input, the ordinary
/// problem's copies deal with that.
std::unique_ptr<BackendPlan> own_plan(const Backend& backend, const Contraction& x) {
  if (is_product(x)) return nullptr;
  std::unique_ptr<BackendPlan> plan = backend.prepare_contraction(x);
  return plan && !may_overlap_result(x) ? std::move(plan) : nullptr;
}

/// Whether an operand's summed axes can be walked as one.
bool sums_merge(const Contraction& x, Index BatchAxis::*stride) {
  for (int i = 1; i < x.sums.size(); ++i) {
    if (x.sums[i - 1].*stride != x.sums[i].*stride * x.sums[i].extent) return false;
  }
  return true;
}

/// Leaves one summed axis. An operand in which they do not merge is read from `place(copy, bytes)`,
/// where they are innermost and the other axes are in C's order.
template <class Place>
void merge_sums(Contraction& x, Place place) {
  for (const auto& [operand, stride] : {std::pair(&x.a, &BatchAxis::a), {&x.b, &BatchAxis::b}}) {
    if (sums_merge(x, stride)) continue;
    Copy copy{static_cast<const std::byte*>(operand->data), nullptr, operand->dtype, {}};
    Index bytes = size_of(copy.type);
    for (Batch* axes : {&x.sums, &x.rows, &x.cols, &x.items}) {
      for (int i = axes->size() - 1; i >= 0; --i) {
        BatchAxis& axis = (*axes)[i];
        if (axis.*stride == 0 && axes != &x.sums) continue;
        copy.axes.push_back({axis.extent, axis.*stride, bytes / size_of(copy.type)});
        axis.*stride = copy.axes.back().to;
        if (__builtin_mul_overflow(bytes, axis.extent, &bytes))
          fail(Error::Kind::memory, "a copy of an operand would not fit any memory");
      }
    }
    std::ranges::reverse(copy.axes);
    operand->data = place(copy, static_cast<std::size_t>(bytes));
  }
  for (Batch* axes : {&x.sums, &x.rows, &x.cols, &x.items}) merge_axes(*axes);
}

}  // namespace

void dispatch(const Backend& backend, const Contraction& contraction) {
  if (const auto plan = own_plan(backend, contraction))
    return plan->run(first_term_of(contraction));
  if (contraction.sums.size() <= 1) return dispatch(backend, problem_of(contraction));
  const Problem checked = first_term_of(contraction);
  Contraction x = contraction;
  std::vector<Buffer> copies;
  merge_sums(x, [&](Copy& copy, std::size_t bytes) {
    copy.to = copies.emplace_back(backend.allocate(bytes, checked.device, checked.stream)).get();
    backend.copy(copy, checked.device, checked.stream);
    return copy.to;
  });
  dispatch(backend, problem_of(x));
}

Explanation explain(const Backend& backend, const Contraction& contraction) {
  if (const auto plan = own_plan(backend, contraction))
    return {describe(contraction), plan->summary()};
  Contraction x = contraction;
  std::size_t copied = 0;
  merge_sums(x, [&](const Copy&, std::size_t bytes) {
    copied += bytes;
    // It is aligned, and far from any array.
    return reinterpret_cast<std::byte*>((Index{1} << 59) + round_up(Index(copied), 64));  // NOLINT
  });
  Explanation explanation = explain(backend, problem_of(x));
  if (copied != 0) explanation.summary.text += "; a copy first joins the summed axes";
  explanation.summary.workspace_bytes += copied;
  return explanation;
}

void contract(std::string_view subscripts, const Operand& a, const Operand& b, const Output& c,
              const Options& options) {
  const Contraction x = make_contraction(subscripts, a, b, c, options);
  const Backend& backend = backend_for(c.device, options.backend);
  logged(
      c.device, [&] { return explain(backend, x); }, [&] { dispatch(backend, x); });
}

}  // namespace matloom
