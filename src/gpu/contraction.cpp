// Time is counted in the bytes that device memory moves meanwhile. A copy moves its operand twice,
// but may give the product whole tiles and long runs of memory.
#include "gpu/contraction.hpp"

#include "gpu/routes/cycles.hpp"

namespace matloom::gpu {
namespace {

constexpr double launch_bytes = 6e6;
/// What a copy costs for each of its bytes, and what a route's own repacking does.
constexpr double copy_traffic = 2.3;
/// L2 is so much quicker than memory, and serves tiles of up to this side.
constexpr double l2_speed = 2.5;
constexpr Index tile_side = 192;
/// Each item of a batch costs at least this, for finding and starting its tile.
constexpr double item_bytes = 2000;

/// The multiply-adds of a matrix engine while a byte moves.
double balance(int element_bytes) { return element_bytes <= 2 ? 240.0 / element_bytes : 9; }

/// For matrices whose sides have these extents and strides.
double traffic(const Contraction& x, const Operand& operand, Index BatchAxis::*stride,
               BatchAxis inner, BatchAxis outer) {
  const Index size = size_of(operand.dtype);
  if (inner.extent == 1 || std::abs(outer.*stride) == 1) std::swap(inner, outer);
  const bool consecutive = std::abs(inner.*stride) == 1;
  double run = as_real(size * (consecutive ? inner.extent : 1));
  if (consecutive && outer.*stride == inner.extent) run *= as_real(outer.extent);
  // Without consecutive elements in a matrix, every access takes a sector for itself.
  const double waste = consecutive ? 1 + sector_bytes / run : 2 * sector_bytes / run;
  const bool repacks =
      size <= 2 && stride != &BatchAxis::c && outer.*stride * size % chunk_bytes != 0;
  return elements_of(x, stride) * as_real(size) * (waste + (repacks ? copy_traffic : 0));
}

double cost_of(const Arranged& arranged) {
  const Contraction& x = arranged.contraction;
  const auto side = [](const Batch& axes) {
    return axes.empty() ? BatchAxis{1, 0, 0, 0, 0, 0, 0} : axes[0];
  };
  const BatchAxis m = side(x.rows), n = side(x.cols), k = side(x.sums);
  const double items = as_real(batch_count(x.items));
  const int size = std::max(size_of(x.a.dtype), size_of(x.b.dtype));
  const auto [shorter, longer] = std::minmax(m.extent, n.extent);
  const double terms = items * as_real(round_up(longer, 64)) * as_real(round_up(shorter, 16)) *
                       as_real(round_up(k.extent, 16));
  const auto rereads = [](Index lines, Index others) {
    return as_real(lines) * as_real(ceil_div(others, tile_side));
  };
  const double loads = items * as_real(k.extent * size) *
                       (rereads(m.extent, n.extent) + rereads(n.extent, m.extent));
  const double memory = traffic(x, x.a, &BatchAxis::a, k, m) +
                        traffic(x, x.b, &BatchAxis::b, k, n) + traffic(x, x.c, &BatchAxis::c, n, m);
  double cost = overlap<1>(memory, terms / balance(size), loads / l2_speed, items * item_bytes);
  for (const std::optional<Staging>* copy : {&arranged.a, &arranged.b, &arranged.c}) {
    if (*copy) cost += launch_bytes + copy_traffic * static_cast<double>((*copy)->bytes);
  }
  return cost;
}

}  // namespace

Arrangement choose_arrangement(const Contraction& x, const Force& force) {
  double terms = 1;
  for (const Batch* axes : {&x.rows, &x.cols, &x.sums, &x.items}) {
    for (const BatchAxis& axis : *axes) terms *= as_real(axis.extent);
  }
  // A product of so few terms ends before another kernel has started.
  if (terms == 0 || (terms < launch_bytes && force.tile < 0)) return least_arrangement(x);
  const std::vector<Arrangement> all = arrangements_of(x);
  if (force.tile >= 0) return all[force.tile % all.size()];
  Arrangement best;
  double least = std::numeric_limits<double>::infinity();
  for (const Arrangement& how : all) {
    const double cost = cost_of(arrange(x, how));
    if (cost < least) std::tie(best, least) = std::pair(how, cost);
  }
  return best;
}

}  // namespace matloom::gpu
