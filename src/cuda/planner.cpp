// Asks the routes in turn, from those that memory bounds to the general one, and copies an input
// where the route that takes the problem cannot read it.
#include "cuda/planner.hpp"

#include <utility>

#include "core/fail.hpp"

namespace matloom::cuda {
namespace {

/// Up to this K a batch-invariant sum is a chain of multiply-adds, and beyond it the tensor cores'.
/// K is the only size that may decide, because the core folds a batch into M or N.
constexpr Index longest_invariant_chain = 32;
/// TMA wants 128 bytes; `cudaMallocAsync` gives at least this.
constexpr Index workspace_alignment = 256;

/// A problem on its way to a route, and the copies that it needs so far.
struct Draft {
  Problem problem;
  Choice choice;

  /// Copies A and B to `format` unless they have it and `reads` accepts them.
  template <class Reads>
  Draft(const Problem& p, DType format, Packing packing, Reads reads) : problem(p) {
    const auto type_for = [&](const Matrix& x) {
      const bool keeps_sign =
          kind_of(format) == Kind::integer && size_of(x.cast) == size_of(format);
      return keeps_sign && (size_of(format) == 1 || x.cast == x.type) ? x.cast : format;
    };
    const auto is_ready = [&](const Matrix& x, const Input& input) {
      return x.type == x.cast && x.type == type_for(x) &&
             input.matrices_start_on(size_of(format)) && reads(input);
    };
    if (p.k == 0) {
      problem.a.type = problem.a.cast = problem.b.type = problem.b.cast = format;
      problem.a.data = problem.b.data = nullptr;
      return;
    }
    if (!is_ready(p.a, input_a(p))) {
      choice.copy_a = plan_repack(problem, Which::a, type_for(p.a), packing);
    }
    if (!is_ready(p.b, input_b(p))) {
      choice.copy_b = plan_repack(problem, Which::b, type_for(p.b), packing);
    }
    choice.shares_copy = p.symmetry != Symmetry::none && choice.copy_a && choice.copy_b;
    if (choice.shares_copy) choice.copy_b.reset();
  }

  template <class Arguments>
  Choice take(const Arguments& args, const Gpu& gpu) {
    choice.multiply = args;
    if constexpr (requires { args.product; }) {
      if (args.product.parts.count > 1) choice.total = plan_total(problem, args.product.parts, gpu);
    }
    return choice;
  }
};

bool broadcasts_lines(const Problem& p) {
  return p.a.row == 0 || p.a.col == 0 || p.b.row == 0 || p.b.col == 0;
}

std::string describe(const char* name, const std::optional<RepackArguments>& copy) {
  if (!copy) return "";
  return text("; ", name, " is repacked", copy->from == copy->to ? "" : text(" as ", copy->to));
}

}  // namespace

Choice choose(const Problem& p, const Gpu& gpu, Force force) {
  using enum Force::Route;
  const DType format = format_of(p);
  const bool ordered = p.batch_invariant && kind_of(p.arithmetic) >= Kind::real;
  const Precision precision =
      format == DType::f32 && p.precision == Precision::tf32 ? Precision::tf32 : Precision::full;
  const auto allows = [&](Force::Route route) {
    return force.route == any || force.route == route;
  };
  const bool chained = ordered && (p.k <= longest_invariant_chain || is_complex(format));
  const bool has_engine = p.k > 0 && !chained && allows(mma) && mma_has(format, precision, gpu);

  Draft plain(p, format, {}, [](const Input&) { return true; });
  if (allows(small) && !(ordered && has_engine)) {
    if (const auto args = plan_small(plain.problem, gpu, force)) return plain.take(*args, gpu);
  }
  if (allows(skinny) && !ordered && p.k > 0) {
    if (const auto args = plan_skinny(plain.problem, gpu, force)) return plain.take(*args, gpu);
  }
  if (has_engine) {
    Draft packed(p, format, {.along_k = true, .expands = true},
                 [&](const Input& input) { return mma_reads(input, precision); });
    if (ordered || !broadcasts_lines(p) || !(packed.choice.copy_a || packed.choice.copy_b)) {
      packed.problem.precision = packed.choice.precision = precision;
      return packed.take(plan_mma(packed.problem, gpu, force), gpu);
    }
  }
  return plain.take(plan_general(plain.problem, gpu, force), gpu);
}

Workspace workspace_of(const Choice& choice) {
  std::size_t size = 0;
  const auto place = [&](std::size_t bytes) {
    return std::exchange(size, size + round_up(static_cast<Index>(bytes), workspace_alignment));
  };
  const std::size_t a = place(choice.copy_a ? choice.copy_a->bytes : 0);
  const std::size_t b = place(choice.copy_b ? choice.copy_b->bytes : 0);
  const auto& total = choice.total;
  const std::size_t parts =
      place(total ? total->parts.count * total->parts.stride * size_of(total->sum) : 0);
  return {a, choice.shares_copy ? a : b, parts, size};
}

Route route_of(const Problem& p, const Choice& choice) {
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
