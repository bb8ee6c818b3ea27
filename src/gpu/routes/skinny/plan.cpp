#include "gpu/routes/skinny/plan.hpp"

#include <cstdlib>
#include <utility>

#include "core/fail.hpp"
#include "gpu/native.hpp"
#include "gpu/routes/skinny/plan_inputs.hpp"

namespace matloom::gpu {
namespace {

using Inputs = SkinnyInputs;

/// The dots kernel reads the wide operand again, from L2, for each thin line.
constexpr int max_dots_thin = 4;
/// Loads that each of them should have before K is cut further.
constexpr int min_dots_loads = 8;
/// Neighbouring threads that read one run of memory, which then fills two cache lines.
constexpr int run_threads = 16;

void plan_dots(const Inputs& in, SkinnyArguments& args) {
  const Input& wide = in.wide;
  SkinnyDots& d = args.dots;
  d.across = Inputs::is_across(wide);
  const int chunk = chunk_bytes / in.bytes;
  const bool packs = d.across ? wide.runs_across(chunk_bytes) && wide.lines % chunk == 0
                              : wide.runs_along_k(chunk_bytes) &&
                                    in.thin.runs_along_k(chunk_bytes) && wide.k % chunk == 0;
  d.pack = packs ? chunk : 1;
  const int line_pack = d.across ? d.pack : 1;
  const int k_pack = d.across ? 1 : d.pack;
  const int run = packs ? run_threads : 2 * run_threads;

  // As many threads share a line as it takes to fill the GPU.
  const Index threads = in.gpu.busy_threads();
  const Index lines = wide.lines / line_pack * in.thin.lines * in.items;
  const int filling = Inputs::power_below(threads / lines, dots_threads);
  const Index loads = wide.k / k_pack;
  const int busy = std::max(filling, Inputs::power_below(loads / min_dots_loads, dots_threads));
  d.k_threads = d.across ? std::min(filling, dots_threads / run) : std::max(filling, run);
  d.k_threads = std::min({d.k_threads, busy, Inputs::power_above(loads / 2, dots_threads)});
  const int line_threads = Inputs::power_above(wide.lines / line_pack, dots_threads / d.k_threads);
  d.k_threads = std::max(d.k_threads, std::max(filling, in.gpu.lanes) / line_threads);
  d.threads = line_threads * d.k_threads;

  const Index step = Index{d.k_threads} * k_pack;
  const Index parts = std::min(threads / lines / d.k_threads, wide.k / (step * min_dots_loads));
  in.cut(line_threads * line_pack, in.forced_parts > 0 ? in.forced_parts : parts, step,
         longest_chain * d.k_threads, args);
}

/// The streaming kernel is better with a tile's worth of sums, with short lines along K, and where
/// it saves adding the parts of K.
bool prefers_dots(const Inputs& in, const SkinnyArguments& dots, const SkinnyArguments& stream) {
  if (in.thin.lines > 1) return in.wide.lines * in.thin.lines <= max_dots_thin;
  if (!dots.dots.across) return !stream.stream.tall;
  return dots.problem.parts.count == 1 || stream.problem.parts.count > 1;
}

}  // namespace

bool Inputs::is_across(const Input& x) {
  if (x.lines == 1 || x.k == 1) return x.lines > 1;
  return x.k_stride == 0 || (x.line_stride != 0 && std::abs(x.line_stride) < std::abs(x.k_stride));
}

void Inputs::cut(int lines, Index parts, Index step, Index chain, SkinnyArguments& args) const {
  DeviceProblem& p = args.problem = device_problem(problem, parts, step, chain);
  args.lines = lines;
  args.tiles = ceil_div(wide.lines, lines);
  args.shares = args.tiles * p.parts.count * items;
  if (!args.exchanged) return;
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  std::swap(p.conjugate_a, p.conjugate_b);
  for (Strides* strides : {&p.a, &p.b}) std::swap(strides->row, strides->col);
  for (int i = 0; i < p.batch.rank; ++i) std::swap(p.batch.axes[i].a, p.batch.axes[i].b);
  p.c.transpose();
}

std::optional<SkinnyArguments> plan_skinny(const Problem& p, const Gpu& gpu, const Force& force) {
  const bool exchanged = p.n > p.m;
  const Inputs in{.problem = p,
                  .gpu = gpu,
                  .forced_parts = force.parts,
                  .wide = exchanged ? input_b(p) : input_a(p),
                  .thin = exchanged ? input_a(p) : input_b(p),
                  .bytes = size_of(p.a.type),
                  .items = batch_count(p.batch)};

  const auto plan = [&](bool streams) {
    SkinnyArguments args{};
    args.streams = streams;
    args.exchanged = exchanged;
    args.wide_type = in.wide.type;
    args.thin_type = in.thin.type;
    streams ? plan_stream(in, args) : plan_dots(in, args);
    return args;
  };
  const bool is_beaten =
      force.route == Force::Route::any && gpu.native != nullptr && gpu.native->beats_dots(p);
  const bool can_dot = in.thin.lines <= max_dots_thin && !is_beaten;
  if (!can_stream(in)) return can_dot ? std::optional(plan(false)) : std::nullopt;
  if (force.skinny != Force::SkinnyKernel::any) {
    return plan(!can_dot || force.skinny == Force::SkinnyKernel::stream);
  }
  const SkinnyArguments stream = plan(true);
  if (can_dot) {
    const SkinnyArguments dots = plan(false);
    if (prefers_dots(in, dots, stream)) return dots;
  }
  return stream;
}

std::string describe(const SkinnyArguments& args) {
  const std::string parts = describe(args.problem.parts);
  if (!args.streams) {
    return text("skinny kernel, dot products, ", args.lines, " a block, ",
                args.dots.pack * size_of(args.wide_type), "-byte loads", parts);
  }
  const SkinnyStream& s = args.stream;
  return text("skinny kernel, matrix engine, ", s.lines, " lines by ", s.depth, " a step, ",
              s.wide.unit, "-byte loads", s.skewed ? " of skewed rows" : "", parts);
}

}  // namespace matloom::gpu
