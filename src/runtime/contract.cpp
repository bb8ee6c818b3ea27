// Contractions at the front door. One that a back end has no route for becomes an ordinary problem.
#include <algorithm>
#include <vector>

#include "core/arrangement.hpp"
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

/// A product in disguise takes the routes of any other, with the same bits.
Arranged arranged_for(const Backend& backend, const Contraction& x) {
  return arrange(x, is_product(x) ? Arrangement{} : backend.arrangement_for(x));
}

/// Gives each operand that is copied the address that `allocate(bytes)` returns.
template <class Allocate>
void place_copies(Arranged& arranged, Allocate allocate) {
  Contraction& x = arranged.contraction;
  if (arranged.a) x.a.data = arranged.a->copy.to = allocate(arranged.a->bytes);
  if (arranged.b) x.b.data = arranged.b->copy.to = allocate(arranged.b->bytes);
  if (arranged.c) x.c.data = arranged.c->copy.from = allocate(arranged.c->bytes);
}

}  // namespace

void dispatch(const Backend& backend, const Contraction& contraction) {
  if (is_product(contraction)) return dispatch(backend, problem_of(contraction));
  const Problem checked = first_term_of(contraction);
  if (const auto plan = own_plan(backend, contraction)) return plan->run(checked);
  Arranged arranged = arranged_for(backend, contraction);
  std::vector<Buffer> copies;
  place_copies(arranged, [&](std::size_t bytes) {
    return copies.emplace_back(backend.allocate(bytes, checked.device, checked.stream)).get();
  });
  const auto copy = [&](const std::optional<Staging>& staging) {
    if (staging) backend.copy(staging->copy, checked.device, checked.stream);
  };
  copy(arranged.a);
  copy(arranged.b);
  dispatch(backend, problem_of(arranged.contraction));
  copy(arranged.c);
}

Explanation explain(const Backend& backend, const Contraction& contraction) {
  if (const auto plan = own_plan(backend, contraction))
    return {describe(contraction), plan->summary()};
  Arranged arranged = arranged_for(backend, contraction);
  Index copied = 0;
  place_copies(arranged, [&](std::size_t bytes) {
    // It is aligned, and far from any array.
    const Index address = (Index{1} << 59) + round_up(copied, 64);
    copied = round_up(copied, 64) + static_cast<Index>(bytes);
    return reinterpret_cast<std::byte*>(address);  // NOLINT
  });
  Explanation explanation = explain(backend, problem_of(arranged.contraction));
  std::string& text = explanation.summary.text;
  if (arranged.a) text += "; a copy first joins A's axes";
  if (arranged.b) text += "; a copy first joins B's axes";
  if (arranged.c) text += "; a copy then orders C's axes";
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
