// Chooses the steps of a product: a pure function of the problem and the GPU.
#pragma once

#include <optional>
#include <variant>

#include "gpu/native.hpp"
#include "gpu/routes/copies/plan.hpp"
#include "gpu/routes/general/plan.hpp"
#include "gpu/routes/mma/plan.hpp"
#include "gpu/routes/skinny/plan.hpp"
#include "gpu/routes/small/plan.hpp"

namespace matloom::gpu {

using Multiply =
    std::variant<GeneralArguments, SmallArguments, SkinnyArguments, MmaArguments, Native>;
using Packer = std::variant<RepackArguments, Native>;

/// The kernels of a dense product, in the order that they run.
struct Plan {
  std::optional<Packer> copy_a;
  std::optional<Packer> copy_b;
  bool shares_copy = false;  ///< whether B is the transpose of A's copy
  Multiply multiply;
  std::optional<TotalArguments> total;
  std::optional<Multiply> redo;  ///< the full product, for the tiles that a split one leaves
  Precision precision = Precision::full;  ///< the one that applies
  double cycles = 0;                      ///< an estimate; see routes/cycles.hpp
};

/// Where the steps of a plan keep their results, in bytes from the start of one allocation.
struct Workspace {
  std::size_t a;
  std::size_t b;
  std::size_t parts;
  std::size_t redo;
  std::size_t scratch;
  std::size_t size;
};

/// Plans A's copy with `pack(which)`, and B's, unless that would be the transpose of A's.
template <class Pack>
void plan_copies(Problem& p, Plan& plan, Pack pack) {
  plan.copy_a = pack(Which::a);
  plan.shares_copy = plan.copy_a && p.symmetry != Symmetry::none;
  if (!plan.shares_copy) {
    plan.copy_b = pack(Which::b);
    return;
  }
  const bool conjugate = p.b.conjugate;
  p.b = p.a.transposed();
  p.b.conjugate = conjugate;
  for (BatchAxis& axis : p.batch) axis.b = axis.a;
}

/// Null if the GPU has none, or if another route is forced.
const NativeRoute* native_route(const Gpu& gpu, const Force& force);

Plan make_plan(const Problem& problem, const Gpu& gpu, const Force& force);

Workspace workspace_of(const Plan& plan);

PlanSummary summarize(const Problem& problem, const Plan& plan);

}  // namespace matloom::gpu
