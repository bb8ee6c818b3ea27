#include "cpu/contraction/boxes.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <optional>
#include <utility>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

/// What a core reads from memory, or writes to it, in long runs.
constexpr double memory_bytes_per_cycle = 4;
/// Starting a run in memory takes as long as reading so many more bytes of it.
constexpr double bytes_to_start_a_run = 256;
/// Gathering or scattering takes as long as so many reads from the L2 cache.
constexpr double moves_to_gather = 3;
constexpr double cycles_to_start_a_box = 1500;

/// With a box's own product, its arrays stay within a thread's 16 MiB of workspace.
constexpr Index largest_box = 4 * MiB;
constexpr double parts_budget = 48 * MiB;
constexpr double enough_tasks = 48, least_task_cycles = 1e5;
/// The terms that repay a part's sums being written, read again and added.
constexpr double least_part_depth = 256;

double real(Index x) { return static_cast<double>(x); }

template <class Size>
double product_over(const BoxAxes& axes, Role role, Size size) {
  double all = 1;
  for (const BoxAxis& axis : axes) all *= axis.role == role ? real(std::invoke(size, axis)) : 1;
  return all;
}

/// The same over the axes of an operand.
template <class Size>
double product_over(const BoxAxes& axes, Side side, Size size) {
  double all = 1;
  for (const BoxAxis& axis : axes)
    all *= axis.role != side.lacks ? real(std::invoke(size, axis)) : 1;
  return all;
}

/// How many of a box's elements of this operand follow each other in memory.
double run_of(const BoxAxes& axes, Side side) {
  Index run = 1;
  for (bool goes_on = true; goes_on;) {
    const auto next = std::ranges::find_if(axes, [&](const BoxAxis& x) {
      return x.role != side.lacks && std::abs(x.*side.stride) == run;
    });
    if (next == axes.end()) break;
    run *= next->box;
    goes_on = next->box == next->extent;
  }
  return real(run);
}

class Model {
 public:
  Model(const Contraction& x, DType sum, const Machine& machine)
      : operands_{{{side_a, size_of(x.a.dtype), elements_of(x, side_a.stride)},
                   {side_b, size_of(x.b.dtype), elements_of(x, side_b.stride)},
                   {side_c, size_of(x.c.dtype), elements_of(x, side_c.stride)}}},
        sum_bytes_(size_of(sum)),
        l2_budget_(l2_budget(machine)) {}

  [[nodiscard]] double box_bytes(const BoxAxes& axes) const {
    double bytes = 0;
    for (const Tensor& x : operands_) {
      bytes += product_over(axes, x.side, &BoxAxis::box) *
               (x.side.lacks == Role::sum ? sum_bytes_ : x.size);
    }
    return bytes;
  }

  /// All that is not arithmetic.
  [[nodiscard]] double cycles(const BoxAxes& axes) const {
    const bool spills = exceeds(box_bytes(axes), l2_budget_);
    const double steps = product_over(axes, Role::sum, &BoxAxis::count);
    double all = cycles_to_start_a_box * steps * product_over(axes, side_c, &BoxAxis::count);
    for (const Tensor& x : operands_) {
      const bool is_result = x.side.lacks == Role::sum;
      const double bytes = product_over(axes, x.side, &BoxAxis::extent) * x.size;
      const double passes = product_over(axes, x.side.lacks, &BoxAxis::count);
      const double reads = is_result ? 1 : passes;
      const bool cached = !exceeds(x.elements * x.size, l2_budget_ / 2);
      all += reads * bytes * (1 + bytes_to_start_a_run / (run_of(axes, x.side) * x.size)) /
             (cached ? 4 * bytes_per_cycle : memory_bytes_per_cycle);
      if (!is_matrices(axes, x.side) || (is_result && steps > 1))
        all += passes * bytes * (moves_to_gather + (spills && !cached ? 1 : 0)) / bytes_per_cycle;
    }
    return all;
  }

  [[nodiscard]] double parts(const BoxAxes& axes) const {
    const double results = product_over(axes, side_c, &BoxAxis::count);
    const double sums_bytes = results * product_over(axes, side_c, &BoxAxis::box) * sum_bytes_;
    const double depth = product_over(axes, Role::sum, &BoxAxis::extent);
    // Rows of sums may be padded by up to a half.
    return std::max(
        1.0, std::floor(std::min({std::ceil(enough_tasks / results), depth / least_part_depth,
                                  parts_budget / (1.5 * sums_bytes),
                                  product_over(axes, Role::sum, &BoxAxis::count)})));
  }

  [[nodiscard]] double tasks(const BoxAxes& axes) const {
    return product_over(axes, side_c, &BoxAxis::count) * parts(axes);
  }

 private:
  struct Tensor {
    Side side;
    int size;
    double elements;
  };

  std::array<Tensor, 3> operands_;
  int sum_bytes_;
  Index l2_budget_;
};

/// About twice the extent, so that the boxes are even and hold whole vectors.
Index grown(const BoxAxis& axis) {
  const Index even = ceil_div(axis.extent, ceil_div(axis.count(), 2));
  return even <= 4 ? even : std::min(axis.extent, round_up(even, 8));
}

/// A limit on a box's bytes, and the tasks that must be left for the threads.
struct Limits {
  Index bytes;
  double tasks;
};

/// Always takes the step that gains the most for its growth: twice an axis, or all of it. The
/// axis `held` stays as it is.
Boxes grow(BoxAxes axes, const Model& model, Limits limits, std::optional<std::size_t> held = {}) {
  for (double cycles = model.cycles(axes);;) {
    struct {
      BoxAxis* axis;
      Index box;
      double cycles, gain;
    } best{};
    const double tasks = std::min(model.tasks(axes), limits.tasks);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      BoxAxis& axis = axes[i];
      const Index before = axis.box;
      for (const Index box : {grown(axis), axis.extent}) {
        if (i == held || box == axis.box) continue;
        axis.box = box;
        if (exceeds(model.box_bytes(axes), limits.bytes) || model.tasks(axes) < tasks) break;
        if (std::ranges::count_if(axes, &BoxAxis::is_uneven) > most_uneven_axes) continue;
        const double now = model.cycles(axes),
                     gain = (cycles - now) / std::log2(real(box) / real(before));
        if (gain > best.gain) best = {&axis, box, now, gain};
      }
      axis.box = before;
    }
    if (best.axis == nullptr) return {axes, static_cast<Index>(model.parts(axes)), cycles};
    best.axis->box = best.box;
    cycles = best.cycles;
  }
}

/// Growth can end far from the best box. So where the work repays it, each axis in turn gives its
/// room to the others.
Boxes search(const BoxAxes& axes, const Model& model, Limits limits) {
  constexpr double worth_refining = 1e7;  // cycles
  Boxes best = grow(axes, model, limits);
  for (std::size_t i = 0; i < axes.size() && best.cycles > worth_refining; ++i) {
    BoxAxes start = best.axes;
    if (std::exchange(start[i].box, 1) == 1) continue;
    const Boxes other = grow(grow(start, model, limits, i).axes, model, limits);
    if (other.cycles < best.cycles) best = other;
  }
  return best;
}

/// The rows and the columns each lie in the order of the larger of their two operands. C is
/// favoured, since storing across its order costs more than gathering across an input's.
BoxAxes ordered_axes(Contraction x) {
  const double results = 2 * elements_of(x, side_c.stride);
  if (elements_of(x, side_a.stride) > results) sort_axes(x.rows, side_a.stride);
  if (elements_of(x, side_b.stride) > results) sort_axes(x.cols, side_b.stride);
  BoxAxes axes;
  for (const auto& [list, role] : {std::pair(&x.items, Role::item),
                                   {&x.rows, Role::row},
                                   {&x.sums, Role::sum},
                                   {&x.cols, Role::col}}) {
    for (const BatchAxis& axis : *list) axes.push_back({axis, role, 1});
  }
  return axes;
}

}  // namespace

double bytes_of(const Contraction& x) {
  return elements_of(x, side_a.stride) * size_of(x.a.dtype) +
         elements_of(x, side_b.stride) * size_of(x.b.dtype) +
         elements_of(x, side_c.stride) * size_of(x.c.dtype);
}

Index box_extent(const BoxAxes& axes, Role role) {
  return static_cast<Index>(product_over(axes, role, &BoxAxis::box));
}

Index box_count(const BoxAxes& axes, Role role) {
  return static_cast<Index>(product_over(axes, role, &BoxAxis::count));
}

bool is_matrices(const BoxAxes& axes, Side side) {
  const BoxAxis* outer = nullptr;
  for (const BoxAxis& axis : axes) {
    if (axis.box == 1 || axis.role == side.lacks) continue;
    // Matrices that are interleaved with their neighbours are too slow to read.
    if (outer != nullptr && outer->role == Role::item && std::abs(outer->*side.stride) == 1)
      return false;
    if (outer != nullptr && outer->role == axis.role &&
        outer->*side.stride != axis.*side.stride * axis.box) {
      return false;
    }
    outer = &axis;
  }
  return true;
}

Boxes choose_boxes(const Contraction& x, DType sum, double rate, const Machine& machine) {
  BoxAxes axes = ordered_axes(x);
  const Model model(x, sum, machine);
  const double arithmetic = product_over(axes, side_c, &BoxAxis::extent) *
                            product_over(axes, Role::sum, &BoxAxis::extent) / rate;
  const double bytes = bytes_of(x);
  // Small boxes cost a single thread time, so their number grows more slowly than the work.
  const double least_tasks =
      std::min(std::sqrt((arithmetic + bytes / bytes_per_cycle) / least_task_cycles), enough_tasks);
  if (least_tasks < 2 && !exceeds(bytes, l2_budget(machine))) {
    for (BoxAxis& axis : axes) axis.box = axis.extent;
    if (!exceeds(model.box_bytes(axes), largest_box)) return {axes, 1, arithmetic};
    for (BoxAxis& axis : axes) axis.box = 1;
  }
  // A box that stays in the L2 cache suits a contraction that is bound by memory, and a large one
  // reads its operands the fewest times.
  Boxes best = search(axes, model, {l2_budget(machine), least_tasks});
  if (exceeds(bytes, 4 * machine.l2_bytes)) {
    const Boxes large =
        search(axes, model, {std::min(largest_box, 8 * machine.l2_bytes), least_tasks});
    if (large.cycles < best.cycles) best = large;
  }
  best.cycles += arithmetic;
  return best;
}

}  // namespace matloom::cpu
