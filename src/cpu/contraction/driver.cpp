// A task takes a run of boxes of C. For each it passes over the boxes along the summed axes, or one
// part of them, and leaves each box's product to the dense routes, on its own thread.
#include "cpu/contraction/driver.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "cpu/contraction/slices.hpp"
#include "cpu/costs.hpp"
#include "cpu/dense/plan.hpp"
#include "cpu/formats.hpp"
#include "cpu/scratch.hpp"
#include "cpu/watch.hpp"

namespace matloom::cpu {
namespace {

/// Stands for an address in a box's problem, which is planned before there is one. No two operands
/// get the same, so no box is taken for `A @ A.T`.
std::byte* nowhere(Side side) {
  const Index address = (static_cast<Index>(side.lacks) + 1) << 58;
  return reinterpret_cast<std::byte*>(address);  // NOLINT(*-no-int-to-ptr)
}

/// All that boxes of one size share.
struct Shape {
  std::optional<Slices> a, b, c;  ///< empty for an operand that is used where it lies
  Problem problem;
  Plan first;
  Plan later;  ///< for the boxes that add to the sums of an earlier one
};

/// Where a box is.
struct Place {
  BatchOffset offset;
  unsigned shape = 0;  ///< has a bit for each uneven axis along which it is the last
};

class BoxedPlan final : public BackendPlan {
 public:
  BoxedPlan(const Contraction& x, bool is_exchanged, const Machine& machine, Force force, DType sum,
            Boxes boxes)
      : x_(x),
        is_exchanged_(is_exchanged),
        isa_(*machine.isa),
        sum_(sum),
        axes_(std::move(boxes.axes)),
        steps_(box_count(axes_, Role::sum)),
        part_steps_(ceil_div(steps_, boxes.parts)),
        parts_(ceil_div(steps_, part_steps_)),
        results_(box_count(axes_, Role::item) * box_count(axes_, Role::row) *
                 box_count(axes_, Role::col)) {
    order_boxes();
    Machine alone = machine;
    alone.threads = 1;
    const auto uneven = std::ranges::count_if(axes_, &BoxAxis::is_uneven);
    shapes_.reserve(std::size_t{1} << uneven);
    for (unsigned shape = 0; shape < 1U << uneven; ++shape) add_shape(shape, alone, force);

    Layout layout;
    layout.add(product_bytes_);
    a_offset_ = layout.add(a_bytes_);
    b_offset_ = layout.add(b_bytes_);
    sums_offset_ = layout.add(parts_ == 1 ? sums_bytes_ : 0);
    // The dense routes add to the sums after each block of K, of about this depth.
    constexpr Index block_depth = 256, most_additions = 512;
    chain_steps_ = ceil_div(most_additions, ceil_div(box_extent(axes_, Role::sum), block_depth));
    chain_offset_ = layout.add(chain_steps_ < part_steps_ ? sums_bytes_ : 0);
    // Neighbouring boxes often share one of A or B, which a task then gathers only once.
    constexpr Index tasks_per_thread = 16;
    const int threads = useful_threads(boxes.cycles / 4, machine);
    const Index tasks = std::min(results_ * parts_, threads == 1 ? 1 : threads * tasks_per_thread);
    work_ = {static_cast<int>(std::min<Index>(threads, tasks)), tasks, layout.size()};
  }

  void run(const Problem& first_term) const override {
    Problem p = first_term;
    if (is_exchanged_) transpose(p);
    std::byte* const shared = parts_ > 1 ? thread_scratch(Use::shared, shared_bytes()) : nullptr;
    Watch::expect(multiply_adds(shapes_[0].problem) * area(results_, steps_));
    const Index all = results_ * parts_, share = ceil_div(all, work_.tasks);
    parallel_for(work_, [&](Index task, std::byte* scratch) {
      Gathered a{scratch + a_offset_}, b{scratch + b_offset_};
      for (Index i = task * share; i < std::min(all, (task + 1) * share); ++i) {
        const Place result = locate(outer_, i % results_, {});
        std::byte* const sums = parts_ > 1 ? shared + i * sums_bytes_ : scratch + sums_offset_;
        sum_part(p, result, i / results_, a, b, sums, scratch);
        if (parts_ == 1) store(p, result, sums);
      }
    });
    if (parts_ > 1) join_parts(p, shared);
  }

  [[nodiscard]] bool uses_engine() const {
    return std::ranges::any_of(shapes_, [&](const Shape& x) {
      return cpu::uses_engine(x.first) || cpu::uses_engine(x.later);
    });
  }

  [[nodiscard]] PlanSummary summary() const override {
    const Shape& usual = shapes_[0];
    const auto extent = [&](Role role) { return box_extent(axes_, role); };
    const Index items = extent(Role::item);
    std::string each = summarize(usual.first).text;
    each.erase(each.rfind(','));  // its one thread
    return {text("boxes of ", items > 1 ? text(items, " times ") : "", extent(Role::row), "x",
                 extent(Role::col), "x", extent(Role::sum), usual.a ? ", A gathered" : "",
                 usual.b ? ", B gathered" : "", usual.c ? ", C scattered" : "",
                 parts_ > 1 ? text(", K in ", parts_, " parts") : "", ", ", work_.threads,
                 work_.threads == 1 ? " thread" : " threads", "; each by ", each),
            static_cast<std::size_t>(work_.threads * allocation_size(work_.scratch_bytes) +
                                     (parts_ > 1 ? allocation_size(shared_bytes()) : 0))};
  }

 private:
  /// A task's array for one input, and the box that it holds.
  struct Gathered {
    std::byte* array;
    const std::byte* source = nullptr;
    unsigned shape = 0;
  };

  struct Step {
    BoxAxis axis;
    Index count;   ///< of its boxes
    unsigned bit;  ///< in `Place::shape`, or 0 for an even axis
  };

  [[nodiscard]] Index shared_bytes() const { return parts_ * results_ * sums_bytes_; }

  /// Boxes follow each other as the largest operand lies in memory.
  void order_boxes() {
    unsigned bit = 1;
    for (const BoxAxis& axis : axes_) {
      if (axis.count() == 1) continue;
      (axis.role == Role::sum ? summed_ : outer_)
          .push_back({axis, axis.count(), axis.is_uneven() ? bit : 0});
      bit <<= axis.is_uneven() ? 1 : 0;
    }
    std::ranges::reverse(summed_);
    const auto size = [&](Side side) { return elements_of(x_, side.stride); };
    const Side largest = std::ranges::max({side_c, side_a, side_b}, {}, size);
    std::ranges::stable_sort(outer_, {},
                             [&](const Step& x) { return std::abs(x.axis.*largest.stride); });
  }

  static Place locate(const std::vector<Step>& steps, Index number, Place place) {
    for (const auto& [axis, count, bit] : steps) {
      const Index at = number % count * axis.box;
      number /= count;
      place.offset.a += at * axis.a;
      place.offset.b += at * axis.b;
      place.offset.c += at * axis.c;
      place.offset.bias += at * axis.bias;
      if (at + axis.box > axis.extent) place.shape |= bit;
    }
    return place;
  }

  /// The matrices of one operand's part of a box, where it lies or else in `dense`.
  static Operand matrices(const Operand& x, const BoxAxes& box, Side side, const Dense* dense) {
    Operand view = x;
    view.data = nowhere(side);
    for (const Role role : {Role::item, Role::row, Role::sum, Role::col}) {
      if (role == side.lacks) continue;
      view.shape.push_back(box_extent(box, role));
      view.strides.push_back(0);
      for (const BoxAxis& axis : box) {
        if (axis.role == role && axis.box > 1) view.strides.back() = axis.*side.stride;
      }
    }
    if (dense != nullptr) view.strides = {dense->item, dense->row, 1};
    return view;
  }

  void add_shape(unsigned shape, const Machine& alone, Force force) {
    BoxAxes box = axes_;
    for (BoxAxis& axis : box) {
      if (!axis.is_uneven()) continue;
      if (shape % 2 != 0) axis.box = axis.extent % axis.box;
      shape /= 2;
    }
    const auto place = [&](const Operand& x, Side side, bool in_place, Index& bytes) {
      const Dense dense(box, side, size_of(x.dtype));
      if (in_place) return std::pair(matrices(x, box, side, nullptr), std::optional<Slices>());
      bytes = std::max(bytes, round_up(dense.bytes, cache_line));
      return std::pair(matrices(x, box, side, &dense), std::optional(Slices(box, side, dense)));
    };
    const bool writes_c = steps_ == 1 && is_matrices(box, side_c) && is_matrices(box, side_bias);
    Options options = writes_c ? x_.options : Options{.dtype = x_.options.dtype};
    // Bytes are summed as integers, whatever type holds them on their way.
    if (!writes_c && options.dtype && kind_of(*options.dtype) > kind_of(sum_))
      options.dtype.reset();
    if (options.bias) options.bias = matrices(*options.bias, box, side_bias, nullptr);
    const auto [a, a_slices] = place(x_.a, side_a, is_matrices(box, side_a), a_bytes_);
    const auto [b, b_slices] = place(x_.b, side_b, is_matrices(box, side_b), b_bytes_);
    const auto [c, c_slices] =
        place(writes_c ? x_.c : Operand{nullptr, sum_, {}, {}}, side_c, writes_c, sums_bytes_);
    const Problem p = make_problem(a, b, c, options);
    const auto plan = [&](const Problem& each) {
      const Plan made = plan_alone(each, alone, force);
      product_bytes_ = std::max(product_bytes_, scratch_bytes(made));
      return made;
    };
    const Plan first = plan(p);
    Problem adding = p;
    adding.epilogue.beta = 1;
    shapes_.push_back({a_slices, b_slices, c_slices, p, first, steps_ > 1 ? plan(adding) : first});
  }

  /// Leaves the sums of one part of the summed boxes in `sums`. Where they are many, chains of them
  /// are summed apart and added to totals, so that no chain of additions grows long.
  void sum_part(const Problem& whole, const Place& result, Index part, Gathered& a, Gathered& b,
                std::byte* sums, std::byte* scratch) const {
    const Index first = part * part_steps_, last = std::min(steps_, first + part_steps_);
    for (Index start = first; start < last; start += chain_steps_) {
      std::byte* const chain = start == first ? sums : scratch + chain_offset_;
      // Sums are added with their padding, whose stale bits could be slow or raise flags.
      if (parts_ > 1 || chain_steps_ < part_steps_) std::memset(chain, 0, sums_bytes_);
      for (Index step = start; step < std::min(last, start + chain_steps_); ++step)
        multiply(whole, locate(summed_, step, result), step == start, a, b, chain, scratch);
      if (chain != sums) add_in_order(sum_, sums, chain - sums, 2, sums_bytes_ / size_of(sum_));
    }
  }

  void multiply(const Problem& whole, const Place& place, bool is_first, Gathered& a, Gathered& b,
                std::byte* sums, std::byte* scratch) const {
    const Shape& shape = shapes_[place.shape];
    const auto read = [&](const Matrix& x, const std::optional<Slices>& slices, Gathered& held) {
      if (!slices) return x.data;
      if (held.source != x.data || held.shape != place.shape)
        slices->gather(isa_, x.data, x.type, held.array);
      held = {held.array, x.data, place.shape};
      return held.array;
    };
    const auto point = [](Matrix& x, Side side, std::byte* to) {
      x.data = to + (x.data - nowhere(side));
    };
    Problem p = shape.problem;
    point(p.transposed ? p.b : p.a, side_a, read(whole.a.shifted(place.offset.a), shape.a, a));
    point(p.transposed ? p.a : p.b, side_b, read(whole.b.shifted(place.offset.b), shape.b, b));
    point(p.c, side_c, shape.c ? sums : whole.c.shifted(place.offset.c).data);
    if (p.epilogue.has_bias())
      point(p.epilogue.bias, side_bias, whole.epilogue.bias.shifted(place.offset.bias).data);
    if (!is_first) p.epilogue.beta = 1;
    run_alone(is_first ? shape.first : shape.later, p, scratch);
  }

  void store(const Problem& whole, const Place& place, const std::byte* sums) const {
    const std::optional<Slices>& slices = shapes_[place.shape].c;
    if (!slices) return;
    Problem p = whole;
    p.c = p.c.shifted(place.offset.c);
    p.epilogue.bias = p.epilogue.bias.shifted(place.offset.bias);
    slices->store(isa_, sums, sum_, p);
  }

  void join_parts(const Problem& p, std::byte* shared) const {
    constexpr Index run_bytes = 8 * KiB;
    const Index part_bytes = results_ * sums_bytes_;
    parallel_for({work_.threads, ceil_div(part_bytes, run_bytes), 0}, [&](Index run, std::byte*) {
      add_in_order(sum_, shared + run * run_bytes, part_bytes, parts_,
                   std::min(run_bytes, part_bytes - run * run_bytes) / size_of(sum_));
    });
    parallel_for({work_.threads, results_, 0}, [&](Index result, std::byte*) {
      store(p, locate(outer_, result, {}), shared + result * sums_bytes_);
    });
  }

  Contraction x_;
  bool is_exchanged_;  ///< its A is the call's B
  const Isa& isa_;
  DType sum_;
  BoxAxes axes_;
  Index steps_;  ///< the boxes along the summed axes
  Index part_steps_;
  Index parts_;
  Index chain_steps_;
  Index results_;                     ///< the boxes of C
  std::vector<Step> outer_, summed_;  ///< the axes with several boxes, the fastest first
  std::vector<Shape> shapes_;
  Index product_bytes_ = 0, a_bytes_ = 0, b_bytes_ = 0, sums_bytes_ = 0;
  Index a_offset_, b_offset_, sums_offset_,
      chain_offset_;  ///< in a thread's scratch, after the product's own
  Work work_;
};

/// Whether planning boxes would take longer than the ordinary problem.
bool is_tiny(const Contraction& x, const Machine& machine) {
  // The latter's copies repeat an operand along the summed axes that it lacks.
  double repeats = 1;
  for (const BatchAxis& axis : x.sums) {
    if (axis.a == 0 || axis.b == 0) repeats *= static_cast<double>(axis.extent);
  }
  return !exceeds(bytes_of(x) * repeats, machine.l2_bytes / 32);
}

}  // namespace

std::unique_ptr<BackendPlan> plan_contraction(const Contraction& given, Machine machine,
                                              Force force) {
  const bool has_terms = given.sums.empty() || given.sums[0].extent != 0;
  if (!has_terms || given.options.batch_invariant || is_tiny(given, machine)) return nullptr;
  // The kernels' vectors lie along N, so that gets C's fastest axis.
  const bool turns =
      given.cols.empty() ||
      (!given.rows.empty() && std::abs(given.rows.back().c) < std::abs(given.cols.back().c));
  const Contraction x = turns ? exchanged(given) : given;
  Problem p = first_term_of(x);
  p.k = batch_count(x.sums);
  const auto make = [&] {
    const DType sum = plain_format(*machine.isa, p, p.k).sum;
    return std::make_unique<BoxedPlan>(x, turns, machine, force, sum,
                                       choose_boxes(x, sum, tile_format(machine, p).rate, machine));
  };
  // A box may take the engine although the whole would not, since its sums are shorter and wider.
  auto plan = make();
  if (!plan->uses_engine() || machine.request_engine == nullptr) return plan;
  const Isa* const asked = std::exchange(machine.isa, machine.request_engine(machine.isa));
  return machine.isa == asked ? std::move(plan) : make();
}

}  // namespace matloom::cpu
