#include "gpu/routes/skinny/plan.hpp"

#include <cstdlib>
#include <utility>

#include "core/fail.hpp"
#include "gpu/routes/skinny/plan_inputs.hpp"
#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::cuda {
namespace {

using Job = SkinnyJob;

/// The dots kernel reads the wide operand again, from L2, for each thin line.
constexpr int max_dots_thin = 4;
/// Threads of the dots kernel that a multiprocessor holds.
constexpr int resident_threads = 1024;
/// Loads that each of them should have before K is cut further.
constexpr int min_dots_loads = 8;
/// Neighbouring threads that read one run of memory, which then fills two cache lines.
constexpr int run_lanes = 16;
/// Measured limits; see `prefers_tiles`.
constexpr Index small_product_bytes = Index{96} * 1024;
constexpr Index large_operand_bytes = Index{24} * 1024 * 1024;
constexpr Index large_operand_lines = 256;
constexpr Index hopper_side = 512;

void plan_dots(const Job& job, SkinnyArguments& args) {
  const Input& wide = job.wide;
  SkinnyDots& d = args.dots;
  d.across = Job::is_across(wide);
  const int chunk = chunk_bytes / job.bytes;
  const bool packs = d.across ? wide.runs_across(chunk_bytes) && wide.lines % chunk == 0
                              : wide.runs_along_k(chunk_bytes) &&
                                    job.thin.runs_along_k(chunk_bytes) && wide.k % chunk == 0;
  d.pack = packs ? chunk : 1;
  const int line_pack = d.across ? d.pack : 1;
  const int k_pack = d.across ? 1 : d.pack;
  const int run = packs ? run_lanes : 32;

  // As many threads share a line as it takes to fill the GPU.
  const Index threads = Index{resident_threads} * job.gpu.multiprocessors;
  const Index lines = wide.lines / line_pack * job.thin.lines * job.items;
  const int filling = Job::power_below(threads / lines, dots_threads);
  const Index loads = wide.k / k_pack;
  const int busy = std::max(filling, Job::power_below(loads / min_dots_loads, dots_threads));
  d.k_lanes = d.across ? std::min(filling, dots_threads / run) : std::max(filling, run);
  d.k_lanes = std::min({d.k_lanes, busy, Job::power_above(loads / 2, dots_threads)});
  const int line_lanes = Job::power_above(wide.lines / line_pack, dots_threads / d.k_lanes);
  d.k_lanes = std::max(d.k_lanes, std::max(filling, 32) / line_lanes);
  d.threads = line_lanes * d.k_lanes;

  const Index step = Index{d.k_lanes} * k_pack;
  const Index parts = std::min(threads / lines / d.k_lanes, wide.k / (step * min_dots_loads));
  job.cut(line_lanes * line_pack, job.forced_parts > 0 ? job.forced_parts : parts, step,
          longest_chain * d.k_lanes, args);
}

/// If they can read both operands in place, the tiled routes are faster for a batch of small
/// products, and for f32 that two warps here would each widen.
bool prefers_tiles(const Job& job, const SkinnyArguments& args) {
  if (args.stream.tall || !job.wide.has_chunks() || !job.thin.has_chunks()) return false;
  const Index line_bytes = job.wide.k * job.bytes;
  if (job.items > job.gpu.multiprocessors && job.thin.lines > stream_side / 2) {
    return job.wide.lines + job.thin.lines <= small_product_bytes / line_bytes;
  }
  if (job.wide.lines < std::max(large_operand_lines, large_operand_bytes / line_bytes))
    return false;
  return job.bytes == 4 && job.thin.lines > stream_side;
}

/// Hopper's kernel streams faster, once the wide operand fills several tiles and stages of it.
bool prefers_hopper(const Job& job) {
  const Problem& p = job.problem;
  return hopper_has(p, format_of(p), Precision::full, job.gpu) && hopper_reads(job.wide) &&
         hopper_reads(job.thin) && std::min(job.wide.lines, job.wide.k) >= hopper_side;
}

/// The streaming kernel is better with a tile's worth of sums, with short lines along K, and where
/// it saves adding the parts of K.
bool prefers_dots(const Job& job, const SkinnyArguments& dots, const SkinnyArguments& stream) {
  if (job.thin.lines > 1) return job.wide.lines * job.thin.lines <= max_dots_thin;
  if (!dots.dots.across) return !stream.stream.tall;
  return dots.product.parts.count == 1 || stream.product.parts.count > 1;
}

}  // namespace

bool Job::is_across(const Input& x) {
  if (x.lines == 1 || x.k == 1) return x.lines > 1;
  return x.k_stride == 0 || (x.line_stride != 0 && std::abs(x.line_stride) < std::abs(x.k_stride));
}

void Job::cut(int lines, Index parts, Index step, Index chain, SkinnyArguments& args) const {
  Product& p = args.product = product_of(problem, parts, step, chain);
  args.lines = lines;
  args.tiles = ceil_div(wide.lines, lines);
  args.shares = args.tiles * p.parts.count * items;
  if (!args.exchanged) return;
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  std::swap(p.conjugate_a, p.conjugate_b);
  for (Strides* strides : {&p.a, &p.b, &p.c.strides}) std::swap(strides->row, strides->col);
  for (int i = 0; i < p.batch.rank; ++i) std::swap(p.batch.axes[i].a, p.batch.axes[i].b);
  p.c.side = -p.c.side;
}

std::optional<SkinnyArguments> plan_skinny(const Problem& p, const Gpu& gpu, Force force) {
  const bool exchanged = p.n > p.m;
  Job job{.problem = p,
          .gpu = gpu,
          .forced_parts = force.parts,
          .wide = exchanged ? input_b(p) : input_a(p),
          .thin = exchanged ? input_a(p) : input_b(p),
          .bytes = size_of(p.a.type),
          .items = batch_count(p.batch)};
  if (force.tile % 3 == 2) job.gpu.multiprocessors = 3;
  const auto plan = [&](bool streams) {
    SkinnyArguments args{};
    args.streams = streams;
    args.exchanged = exchanged;
    args.wide_type = job.wide.type;
    args.thin_type = job.thin.type;
    streams ? plan_stream(job, args) : plan_dots(job, args);
    return args;
  };
  const bool can_dot = job.thin.lines <= max_dots_thin;
  const bool is_free = force.route == Force::Route::any;
  if (is_free && job.bytes == 1 && prefers_hopper(job)) return {};
  if (!can_stream(job)) return can_dot ? std::optional(plan(false)) : std::nullopt;
  if (force.tile >= 0) return plan(!can_dot || force.tile % 3 != 1);
  const SkinnyArguments stream = plan(true);
  if (can_dot) {
    const SkinnyArguments dots = plan(false);
    if (prefers_dots(job, dots, stream)) return dots;
  }
  if (is_free && (prefers_hopper(job) || prefers_tiles(job, stream))) return {};
  return stream;
}

std::string describe(const SkinnyArguments& args) {
  const std::string parts = describe(args.product.parts);
  if (!args.streams) {
    return text("cuda skinny kernel, dot products, ", args.lines, " a block, ",
                args.dots.pack * size_of(args.wide_type), "-byte loads", parts);
  }
  const SkinnyStream& s = args.stream;
  return text("cuda skinny kernel, tensor cores, ", s.lines, " lines by ", s.depth, " a step, ",
              s.wide.unit, "-byte loads", s.skewed ? " of skewed rows" : "", parts);
}

}  // namespace matloom::cuda
