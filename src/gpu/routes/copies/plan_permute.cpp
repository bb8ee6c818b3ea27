#include "gpu/routes/copies/plan_permute.hpp"

#include <cmath>
#include <vector>

#include "gpu/routes/copies/plan.hpp"

namespace matloom::gpu {
namespace {

constexpr Index most_int = std::numeric_limits<int>::max();
constexpr int bank_bytes = 4;
/// A block works out its threads' places once, so it takes several boxes if there are enough.
constexpr Index most_block_boxes = 8;
constexpr Index busy_blocks = 16;  ///< for each multiprocessor

struct Axis {
  Index extent;
  Index from;
  Index to;
  Index side = 1;  ///< of a box
  Index shared = 0;
};

using Order = std::vector<Axis*>;

/// The axes with the shortest steps come first, but for broadcasts.
Order order_by(std::vector<Axis>& axes, Index Axis::*stride) {
  Order order;
  for (Axis& axis : axes) order.push_back(&axis);
  std::ranges::stable_sort(
      order, {}, [&](const Axis* x) { return std::pair(x->*stride == 0, std::abs(x->*stride)); });
  return order;
}

Index volume(const Order& order) {
  Index words = 1;
  for (const Axis* axis : order) words *= axis->side;
  return words;
}

/// Lengthens the box's run in this order towards `wanted`, within `room`. A side that is cut is the
/// least multiple of `step` that needs no more boxes.
void grow(const Order& order, Index wanted, Index room, Index step) {
  for (Axis* axis : order) {
    const Index most = std::min(wanted, room / (volume(order) / axis->side));
    if (axis->extent > most) {
      const Index unit = axis == order.front() || axis->side % step == 0 ? step : 1;
      const Index longest = round_down(most, unit);
      if (longest > axis->side) {
        const Index side = round_up(ceil_div(axis->extent, ceil_div(axis->extent, longest)), unit);
        axis->side = std::max(axis->side, side);
      }
      return;
    }
    axis->side = axis->extent;
    wanted /= axis->extent;
  }
}

/// Whether one side's words can be accessed in pairs, or larger groups.
bool has_groups(const Order& order, Index Axis::*stride, const void* data, int word, Index group) {
  const auto is_whole = [&](const Axis* x) { return x->*stride % group == 0; };
  return reinterpret_cast<std::uintptr_t>(data) % (word * group) == 0 && order[0]->*stride == 1 &&
         order[0]->extent % group == 0 && std::all_of(order.begin() + 1, order.end(), is_whole);
}

std::optional<BoxOrder> box_order(const Order& order, Index Axis::*stride, int group) {
  BoxOrder box{};
  Index reach = 0;
  for (const Axis* axis : order) {
    if (axis->side == 1) continue;
    const Index step = axis == order.front() ? group : 1;
    reach += axis->side * std::abs(axis->*stride);
    if (box.rank == most_box_axes || reach > most_int) return {};
    box.axes[box.rank++] = {make_divisor(axis->side / step), static_cast<int>(axis->*stride * step),
                            static_cast<int>(axis->shared * step)};
  }
  return box;
}

}  // namespace

std::optional<PermuteArguments> plan_permute(const Copy& given, const Gpu& gpu) {
  Copy copy = given;
  std::ranges::stable_sort(copy.axes, std::greater{},
                           [](const Copy::Axis& x) { return std::abs(x.to); });
  const CopyArguments words = plan_copy(copy);
  std::vector<Axis> axes;
  for (int i = 0; i < words.walk.rank; ++i) {
    const WalkAxis& x = words.walk.axes[i];
    if (x.extent > most_int) return {};
    if (x.extent > 1) axes.push_back({x.extent, x.a, x.c});
  }
  const int word = words.word_bytes;
  Index room = Index{permute_threads} * permute_turns(word);
  if (axes.size() < 2 || axes.size() > most_permute_axes || words.words < room) return {};
  const Order reads = order_by(axes, &Axis::from), writes = order_by(axes, &Axis::to);
  if (axes.size() == 2 && reads == writes) return {};
  int group = std::max(bank_bytes / word, 1);
  if (!has_groups(reads, &Axis::from, copy.from, word, group) ||
      !has_groups(writes, &Axis::to, copy.to, word, group))
    group = 1;
  room *= group;

  const auto run = static_cast<Index>(std::bit_floor(static_cast<unsigned>(std::sqrt(room))));
  writes[0]->side = reads[0]->side = group;
  // First whole axes of up to twice the even share, so that short ones are not cut.
  grow(writes, writes[0]->extent <= 2 * run ? std::max(run, writes[0]->extent) : room / run, room,
       group);
  grow(reads, room, room, group);
  grow(writes, room, room, group);

  // Words that follow each other in the target lie in different banks.
  Index size = 1;
  const Index bank = std::max(bank_bytes / word, 1);
  for (Axis* axis : reads) {
    if (axis == writes[0] && size > 1) size = (ceil_div(size, bank) | 1) * bank;
    axis->shared = size;
    size *= axis->side;
  }
  const auto from = box_order(reads, &Axis::from, group), to = box_order(writes, &Axis::to, group);
  if (!from || !to || size * word > max_shared_bytes) return {};
  PermuteArguments args{word,
                        group,
                        static_cast<int>(volume(reads) / group),
                        static_cast<int>(size * word),
                        1,
                        1,
                        *from,
                        *to,
                        static_cast<int>(writes[0]->shared),
                        0,
                        {}};
  for (const Axis* axis : writes) {
    const Index boxes = ceil_div(axis->extent, axis->side);
    if (boxes == 1) continue;
    if (args.boxes > most_int / 2 / boxes) return {};
    args.boxes *= static_cast<int>(boxes);
    args.axes[args.rank++] = {make_divisor(boxes), static_cast<int>(axis->side),
                              static_cast<int>(axis->extent - axis->side), axis->from, axis->to};
  }
  args.block_boxes = static_cast<int>(
      std::clamp<Index>(args.boxes / (busy_blocks * gpu.multiprocessors), 1, most_block_boxes));
  return args;
}

}  // namespace matloom::gpu
