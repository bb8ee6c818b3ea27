#include "platforms/cuda/hopper/plan_sharing.hpp"

#include <algorithm>

namespace matloom::gpu::cuda {
namespace {

/// Handing a tile's sums to another cluster takes about as long as this many of its stages.
constexpr int handover_steps = 3;

}  // namespace

Sharing plan_sharing(int units, int clusters, int steps, int mains, bool helped) {
  const Sharing none{.first = units};
  Sharing s{.first = units / clusters * clusters, .units = units % clusters};
  if (s.units == 0) return none;
  s.mains = std::clamp(mains, 1, std::min(clusters / s.units, max_main_pieces));
  if (const int spare = clusters - s.mains * s.units; helped && spare > 0) {
    // A helper's rests, with their handovers, are to take as long as a main piece.
    const auto turns = static_cast<int>(ceil_div(s.units, spare));
    const int rests = s.mains * turns;
    s.rest_steps = std::max(steps - rests * handover_steps, 0) / (rests + 1);
    if (s.rest_steps > 0) s.helpers = static_cast<int>(ceil_div(s.units, turns));
  }
  s.main_steps = static_cast<int>(ceil_div(steps - s.rest_steps, s.mains));
  s.mains = static_cast<int>(ceil_div(steps - s.rest_steps, s.main_steps));
  return s.pieces() > 1 ? s : none;
}

}  // namespace matloom::gpu::cuda
