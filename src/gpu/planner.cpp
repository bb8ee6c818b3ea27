// Asks each route for its plan, and takes the one whose estimate is least. An input is copied if a
// route cannot read it, which counts against that route. The general route takes what is left.
#include "gpu/planner.hpp"

#include <utility>

#include "core/fail.hpp"
#include "gpu/routes/cycles.hpp"

namespace matloom::gpu {
namespace {

/// Up to this K a batch-invariant sum is a chain of multiply-adds, and beyond it the matrix
/// engine's. K is the only size that may decide, because the core folds a batch into M or N.
constexpr Index longest_invariant_chain = 32;
/// Each part of the workspace is aligned as its allocation is.
constexpr Index workspace_alignment = 256;

double cycles_of(const std::optional<Packer>& packer, bool is_second, const Gpu& gpu) {
  if (!packer) return 0;
  const auto& copy = std::get<RepackArguments>(*packer);
  return cycles_to_repack(static_cast<double>(copy.bytes), as_real(copy.items * copy.rows),
                          copy.turns, is_second, gpu);
}

/// A problem on its way to a route, and the copies that it needs so far.
struct Draft {
  Problem problem;
  Plan copies;

  explicit Draft(const Problem& p) : problem(p) {}

  /// Copies A and B to `format` unless they have it and `reads` accepts them.
  template <class Reads>
  Draft(const Problem& p, DType format, Packing packing, Reads reads) : problem(p) {
    if (p.k == 0) {
      problem.a.type = problem.a.cast = problem.b.type = problem.b.cast = format;
      problem.a.data = problem.b.data = nullptr;
      return;
    }
    // A matrix engine multiplies a true bool as its byte, which may be anything but 0. The sum is
    // then right only for a bool C.
    const bool keeps_bool =
        packing == Packing::loose || (p.arithmetic == DType::boolean && p.k <= longest_byte_sum);
    plan_copies(problem, copies, [&](Which which) -> std::optional<Packer> {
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
  [[nodiscard]] Plan take(const Arguments& args, const Gpu& gpu) const {
    Plan plan = copies;
    plan.multiply = args;
    const auto add_total = [&](const DeviceProblem& cut) {
      if (stores_parts(cut)) plan.total = plan_total(problem, cut.parts, gpu);
    };
    if constexpr (requires { args.problem; }) add_total(args.problem);
    if constexpr (requires { args->problem; }) add_total(args->problem);
    if constexpr (requires { args.cycles; }) plan.cycles = args.cycles;
    if constexpr (requires { args->cycles; }) plan.cycles = args->cycles;
    plan.cycles +=
        cycles_of(plan.copy_a, false, gpu) + cycles_of(plan.copy_b, plan.copy_a.has_value(), gpu);
    return plan;
  }
};

/// For such a product, one thread for each element of C finishes before a block would be set up.
bool is_tiny(const Problem& p) {
  const Index area = p.m * p.n;
  return (area <= 256 && p.k <= 32) || (area <= 64 && p.k <= 128);
}

/// Whether the sums must be plain chains of multiply-adds, which rules out a matrix engine.
bool is_chained(const Problem& p) {
  return p.k == 0 ||
         (keeps_order(p) && (p.k <= longest_invariant_chain || is_complex(format_of(p))));
}

bool allows(const Force& force, Force::Route route) {
  return force.route == Force::Route::any || force.route == route;
}

/// For `Precision::split` the native route multiplies f16 slices of A and B. A portable route then
/// computes the tiles whose inputs the slices cannot represent.
std::optional<Plan> plan_split(const Problem& p, const Gpu& gpu, const Force& force) {
  if (native_route(gpu, force) == nullptr) return {};
  std::optional<Plan> plan = gpu.native->plan_split(p, gpu, force);
  if (!plan) return {};
  const bool in_place = mma_has(DType::f32, Precision::full, gpu) &&
                        mma_reads(input_a(p), Precision::full) &&
                        mma_reads(input_b(p), Precision::full);
  const Force whole{.parts = 1};
  plan->redo = in_place ? Multiply(plan_mma(p, gpu, whole)) : plan_general(p, gpu, whole);
  return plan;
}

/// The plan of the native route, which wants copies in `native_form`, or else of the mma route.
std::optional<Plan> plan_tiled(const Problem& p, Precision precision,
                               const std::optional<CopyForm>& native_form, const Gpu& gpu,
                               const Force& force) {
  const CopyForm form = native_form.value_or(CopyForm{format_of(p), Packing::along_k});
  Draft packed(p, form.format, form.packing, [&](const Input& x) {
    if (native_form) return gpu.native->reads(x);
    const Index other_lines = x.batch_stride == &BatchAxis::a ? p.n : p.m;
    return mma_reads(x, precision) &&
           (force.route == Force::Route::mma || !mma_gains_by_copy(x, other_lines, gpu));
  });
  // The copy would expand an input that is broadcast along K to its full size. That is accepted
  // only if the order of the sums is fixed, because no other route would then give the same bits.
  const bool fills =
      (p.a.col == 0 && packed.problem.a.col != 0) || (p.b.row == 0 && packed.problem.b.row != 0);
  if (fills && !keeps_order(p)) return {};
  packed.problem.precision = packed.copies.precision = precision;
  if (!native_form) return packed.take(plan_mma(packed.problem, gpu, force), gpu);
  const bool copies = packed.copies.copy_a || packed.copies.copy_b;
  return packed.take(gpu.native->plan(packed.problem, gpu, force, copies), gpu);
}

/// For a layer that the native route takes. A copy keeps fp8 as it is.
Plan plan_layer(const Problem& given, const Gpu& gpu, const Force& force) {
  Draft draft(given);
  Problem& p = draft.problem;
  // Both triangles are summed, which gives them the same bits if no K is cut.
  if (std::exchange(p.symmetry, Symmetry::none) != Symmetry::none) p.batch_invariant = true;
  p.precision = Precision::full;
  plan_copies(p, draft.copies, [&](Which which) -> std::optional<Packer> {
    const bool is_a = which == Which::a;
    if (!is_a && p.packed) return {};
    Matrix& x = is_a ? p.a : p.b;
    const Input input = is_a ? input_a(p) : input_b(p);
    const bool narrow = is_fp8(x.type);
    const DType type = narrow || p.packed ? x.type : format_of(given);
    const bool along_k = narrow || (is_a && (p.packed || p.groups));
    if (x.type == type && (narrow || x.cast == type) && gpu.native->reads(input) &&
        (!along_k || input.runs_along_k(chunk_bytes)))
      return {};
    if (narrow) x.cast = type;
    Packer copy = plan_repack(p, which, type, along_k ? Packing::along_k : Packing::closer);
    if (narrow) x.cast = DType::bf16;
    return copy;
  });
  const bool copies = draft.copies.copy_a || draft.copies.copy_b;
  return draft.take(gpu.native->plan(p, gpu, force, copies), gpu);
}

/// The general route reads the ends of groups, and so does the mma route in wide formats. Neither
/// cuts their K into parts, so bytes with a real result are summed as floats.
Plan plan_groups(Problem p, const Gpu& gpu, const Force& force) {
  if (has_integer_parts(p)) p.a.cast = p.b.cast = DType::bf16;
  p.precision = Precision::full;
  const Draft plain(p, format_of(p), Packing::loose, [](const Input&) { return true; });
  if (is_chained(p) || !allows(force, Force::Route::mma) || !mma_has_groups(format_of(p), gpu))
    return plain.take(plan_general(plain.problem, gpu, force), gpu);
  return plain.take(plan_mma(plain.problem, gpu, force), gpu);
}

std::size_t bytes_of(const std::optional<Packer>& packer) {
  if (!packer) return 0;
  const auto* native = std::get_if<Native>(&*packer);
  return native != nullptr ? (*native)->bytes : std::get<RepackArguments>(*packer).bytes;
}

std::string describe(const Native& step) { return step->describe(); }

std::string describe(const char* name, const std::optional<Packer>& packer) {
  const auto* copy = packer ? std::get_if<RepackArguments>(&*packer) : nullptr;
  if (copy == nullptr) return "";
  return text("; ", name, " is repacked", copy->from == copy->to ? "" : text(" as ", copy->to));
}

}  // namespace

const NativeRoute* native_route(const Gpu& gpu, const Force& force) {
  return allows(force, Force::Route::native) ? gpu.native : nullptr;
}

Plan make_plan(const Problem& p, const Gpu& gpu, const Force& force) {
  using enum Force::Route;
  const NativeRoute* const own = native_route(gpu, force);
  if (own != nullptr && is_layer(p) && own->takes_layer(p)) return plan_layer(p, gpu, force);
  if (p.groups) return plan_groups(p, gpu, force);
  if (const auto plan = plan_split(p, gpu, force)) return *plan;
  const DType format = format_of(p);
  const bool ordered = keeps_order(p);
  const bool in_tf32 =
      format == DType::f32 && p.precision == Precision::tf32 && gpu.has_tf32_engine;
  const Precision precision = in_tf32 ? Precision::tf32 : Precision::full;
  const bool chained = is_chained(p);
  const auto native_form =
      !chained && own != nullptr ? own->takes(p, format, precision) : std::nullopt;
  // The two routes sum in different orders, so where that is fixed only one of them serves.
  const bool on_mma = !chained && allows(force, mma) && mma_has(format, precision, gpu) &&
                      !(native_form && ordered);

  std::optional<Plan> best;
  const auto offer = [&](std::optional<Plan> plan) {
    if (plan && (!best || plan->cycles < best->cycles)) best = std::move(plan);
  };
  const Draft plain(p, format, Packing::loose, [](const Input&) { return true; });
  if (allows(force, small) && !(ordered && (native_form || on_mma))) {
    if (const auto args = plan_small(plain.problem, gpu, force)) offer(plain.take(*args, gpu));
  }
  const bool tiny = force.route == any && !ordered && is_tiny(p);
  if (allows(force, skinny) && !tiny && !ordered && p.k > 0) {
    const auto args = plan_skinny(plain.problem, gpu, force);
    if (args && !args->streams) return best ? *best : plain.take(*args, gpu);
    if (args) offer(plain.take(*args, gpu));
  }
  if (native_form && !tiny) offer(plan_tiled(p, precision, native_form, gpu, force));
  if (on_mma && !tiny) offer(plan_tiled(p, precision, std::nullopt, gpu, force));
  return best ? *best : plain.take(plan_general(plain.problem, gpu, force), gpu);
}

Workspace workspace_of(const Plan& plan) {
  std::size_t size = 0;
  const auto place = [&](std::size_t bytes) {
    return std::exchange(size, size + round_up(static_cast<Index>(bytes), workspace_alignment));
  };
  const std::size_t a = place(bytes_of(plan.copy_a));
  const std::size_t b = place(bytes_of(plan.copy_b));
  const auto& total = plan.total;
  const std::size_t parts =
      place(total ? total->parts.count * total->parts.stride * size_of(total->part) : 0);
  const DeviceProblem* split = plan.redo ? &std::get<Native>(plan.multiply)->problem : nullptr;
  const std::size_t redo =
      place(split != nullptr ? ceil_div(split->m, redo_tile) * ceil_div(split->n, redo_tile) *
                                   split->batch.count()
                             : 0);
  const auto* const native = std::get_if<Native>(&plan.multiply);
  const std::size_t scratch = place(native != nullptr ? (*native)->bytes : 0);
  return {a, plan.shares_copy ? a : b, parts, redo, scratch, size};
}

PlanSummary summarize(const Problem& p, const Plan& plan) {
  std::string line = std::visit([](const auto& args) { return describe(args); }, plan.multiply);
  line += describe(p.transposed ? "B" : "A", plan.copy_a);
  line += describe(p.transposed ? "A" : "B", plan.copy_b);
  if (p.k == 0) line += "; C is only scaled";
  if (p.precision != plan.precision) {
    line += text("; precision ", name_of(p.precision), " does not apply, so the full path runs");
  }
  return {line, workspace_of(plan).size};
}

}  // namespace matloom::gpu
