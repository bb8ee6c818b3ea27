// Asks the routes in turn, from those that memory bounds to the general one, and copies an input
// where the route that takes the problem cannot read it.
#include "gpu/planner.hpp"

#include <utility>

#include "core/fail.hpp"

namespace matloom::cuda {
namespace {

/// Up to this K a batch-invariant sum is a chain of multiply-adds, and beyond it the tensor cores'.
/// K is the only size that may decide, because the core folds a batch into M or N.
constexpr Index longest_invariant_chain = 32;
/// TMA wants 128 bytes; `cudaMallocAsync` gives at least this.
constexpr Index workspace_alignment = 256;

/// Plans A's copy with `pack(which)`, and B's, unless that would be the transpose of A's.
template <class Pack>
void plan_copies(Problem& p, Choice& choice, Pack pack) {
  choice.copy_a = pack(Which::a);
  choice.shares_copy = choice.copy_a && p.symmetry != Symmetry::none;
  if (!choice.shares_copy) {
    choice.copy_b = pack(Which::b);
    return;
  }
  const bool conjugate = p.b.conjugate;
  p.b = p.a.transposed();
  p.b.conjugate = conjugate;
  for (BatchAxis& axis : p.batch) axis.b = axis.a;
}

/// A problem on its way to a route, and the copies that it needs so far.
struct Draft {
  Problem problem;
  Choice choice;

  /// Copies A and B to `format` unless they have it and `reads` accepts them.
  template <class Reads>
  Draft(const Problem& p, DType format, Packing packing, Reads reads) : problem(p) {
    if (p.k == 0) {
      problem.a.type = problem.a.cast = problem.b.type = problem.b.cast = format;
      problem.a.data = problem.b.data = nullptr;
      return;
    }
    // Tensor cores take a bool for its byte, which may be any but 0. That only does for a bool C.
    const bool keeps_bool =
        packing == Packing::loose || (p.arithmetic == DType::boolean && p.k <= longest_byte_sum);
    plan_copies(problem, choice, [&](Which which) -> std::optional<Packer> {
      const Matrix& x = which == Which::a ? p.a : p.b;
      const Input input = which == Which::a ? input_a(p) : input_b(p);
      const bool keeps_type = kind_of(format) == Kind::integer &&
                              size_of(x.cast) == size_of(format) &&
                              (keeps_bool || x.cast != DType::boolean);
      const DType type = keeps_type ? x.cast : format;
      if (x.type == type && x.cast == type && input.matrices_start_on(size_of(type)) &&
          reads(input))
        return {};
      return plan_repack(problem, which, type, packing);
    });
  }

  template <class Arguments>
  Choice take(const Arguments& args, const Gpu& gpu) {
    choice.multiply = args;
    if constexpr (requires { args.product; }) {
      if (stores_parts(args.product)) choice.total = plan_total(problem, args.product.parts, gpu);
    }
    return choice;
  }
};

/// Such a product is done sooner by a thread for each element than a block is set up for it.
bool is_tiny(const Problem& p) {
  const Index area = p.m * p.n;
  return (area <= 256 && p.k <= 32) || (area <= 64 && p.k <= 128);
}

bool allows(Force force, Force::Route route) {
  return force.route == Force::Route::any || force.route == route;
}

std::optional<Choice> choose_split(const Problem& p, const Gpu& gpu, Force force) {
  if (!allows(force, Force::Route::hopper) || !hopper_has(p, DType::f32, Precision::split, gpu) ||
      !split_applies(p, gpu, force.route == Force::Route::hopper)) {
    return {};
  }
  Choice choice;
  choice.precision = Precision::split;
  Problem sliced = p;
  plan_copies(sliced, choice, [&](Which which) { return plan_slices(sliced, which); });
  choice.multiply = plan_hopper(sliced, gpu, force, true);

  const bool in_place = mma_has(DType::f32, Precision::full, gpu) &&
                        mma_reads(input_a(p), Precision::full) &&
                        mma_reads(input_b(p), Precision::full);
  const Force whole{.parts = 1};
  choice.redo = in_place ? Multiply(plan_mma(p, gpu, whole)) : plan_general(p, gpu, whole);
  return choice;
}

const RepackArguments& copy_of(const Packer& packer) {
  const auto* slices = std::get_if<SliceArguments>(&packer);
  return slices != nullptr ? slices->copy : std::get<RepackArguments>(packer);
}

std::string describe(const char* name, const std::optional<Packer>& packer) {
  const auto* copy = packer ? std::get_if<RepackArguments>(&*packer) : nullptr;
  if (copy == nullptr) return "";
  return text("; ", name, " is repacked", copy->from == copy->to ? "" : text(" as ", copy->to));
}

}  // namespace

Choice choose(const Problem& p, const Gpu& gpu, Force force) {
  using enum Force::Route;
  if (const auto choice = choose_split(p, gpu, force)) return *choice;
  const DType format = format_of(p);
  const bool ordered = keeps_order(p);
  const Precision precision =
      format == DType::f32 && p.precision == Precision::tf32 ? Precision::tf32 : Precision::full;
  const bool chained =
      p.k == 0 || (ordered && (p.k <= longest_invariant_chain || is_complex(format)));
  const bool on_hopper = !chained && allows(force, hopper) && hopper_has(p, format, precision, gpu);
  const bool on_mma = !chained && allows(force, mma) && mma_has(format, precision, gpu);

  Draft plain(p, format, Packing::loose, [](const Input&) { return true; });
  if (allows(force, small) && !(ordered && (on_hopper || on_mma))) {
    if (const auto args = plan_small(plain.problem, gpu, force)) return plain.take(*args, gpu);
  }
  const bool tiny = force.route == any && !ordered && is_tiny(p);
  if (allows(force, skinny) && !tiny && !ordered && p.k > 0) {
    if (const auto args = plan_skinny(plain.problem, gpu, force)) return plain.take(*args, gpu);
  }
  if ((on_hopper || on_mma) && !tiny) {
    const DType type = on_hopper && rounds_bytes(p) ? DType::u8 : format;
    Draft packed(
        p, type, on_hopper && size_of(type) == 2 ? Packing::closer : Packing::along_k,
        [&](const Input& x) { return on_hopper ? hopper_reads(x) : mma_reads(x, precision); });
    const bool copies = packed.choice.copy_a || packed.choice.copy_b;
    // A broadcast along K is only filled in where no other route would give the same bits.
    const bool fills =
        (p.a.col == 0 && packed.problem.a.col != 0) || (p.b.row == 0 && packed.problem.b.row != 0);
    if (ordered || !fills) {
      packed.problem.precision = packed.choice.precision = precision;
      return on_hopper ? packed.take(plan_hopper(packed.problem, gpu, force, copies), gpu)
                       : packed.take(plan_mma(packed.problem, gpu, force), gpu);
    }
  }
  return plain.take(plan_general(plain.problem, gpu, force), gpu);
}

Workspace workspace_of(const Choice& choice) {
  std::size_t size = 0;
  const auto place = [&](std::size_t bytes) {
    return std::exchange(size, size + round_up(static_cast<Index>(bytes), workspace_alignment));
  };
  const std::size_t a = place(choice.copy_a ? copy_of(*choice.copy_a).bytes : 0);
  const std::size_t b = place(choice.copy_b ? copy_of(*choice.copy_b).bytes : 0);
  const auto& total = choice.total;
  const std::size_t parts =
      place(total ? total->parts.count * total->parts.stride * size_of(total->part) : 0);
  const Product* split =
      choice.redo ? &std::get<HopperArguments>(choice.multiply).product : nullptr;
  const std::size_t redo =
      place(split != nullptr ? ceil_div(split->m, redo_tile) * ceil_div(split->n, redo_tile) *
                                   split->batch.count()
                             : 0);
  return {a, choice.shares_copy ? a : b, parts, redo, size};
}

PlanSummary summarize(const Problem& p, const Choice& choice) {
  std::string line = std::visit([](const auto& args) { return describe(args); }, choice.multiply);
  line += describe(p.transposed ? "B" : "A", choice.copy_a);
  line += describe(p.transposed ? "A" : "B", choice.copy_b);
  if (p.k == 0) line += "; C is only scaled";
  if (p.precision != choice.precision) {
    line += text("; precision ", p.precision == Precision::tf32 ? "tf32" : "split",
                 " does not apply, so the full path runs");
  }
  return {line, workspace_of(choice).size};
}

}  // namespace matloom::cuda
