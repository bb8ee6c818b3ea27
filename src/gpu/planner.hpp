// Chooses the steps of a product: a pure function of the problem and the GPU, free of CUDA.
#pragma once

#include <optional>
#include <variant>

#include "gpu/routes/copies/plan.hpp"
#include "gpu/routes/general/plan.hpp"
#include "gpu/routes/mma/plan.hpp"
#include "gpu/routes/skinny/plan.hpp"
#include "gpu/routes/small/plan.hpp"
#include "platforms/cuda/hopper/plan.hpp"
#include "platforms/cuda/hopper/plan_split.hpp"

namespace matloom::cuda {

using Multiply =
    std::variant<GeneralArguments, SmallArguments, SkinnyArguments, MmaArguments, HopperArguments>;
using Packer = std::variant<RepackArguments, SliceArguments>;

struct Choice {
  std::optional<Packer> copy_a;
  std::optional<Packer> copy_b;
  bool shares_copy = false;  ///< whether B is the transpose of A's copy
  Multiply multiply;
  std::optional<TotalArguments> total;
  std::optional<Multiply> redo;  ///< the full product, for the tiles that a split one leaves
  Precision precision = Precision::full;  ///< the one that applies
};

/// Where the steps of a choice keep their results, in bytes from the start of one allocation.
struct Workspace {
  std::size_t a;
  std::size_t b;
  std::size_t parts;
  std::size_t redo;
  std::size_t size;
};

Choice choose(const Problem& problem, const Gpu& gpu, Force force);

Workspace workspace_of(const Choice& choice);

PlanSummary summarize(const Problem& problem, const Choice& choice);

}  // namespace matloom::cuda
