// Plans the skinny route's streaming kernel, which has one block on each multiprocessor.
#include "gpu/routes/skinny/plan_inputs.hpp"

namespace matloom::cuda {
namespace {

using Job = SkinnyJob;

/// A step has a fixed cost that its bytes should take longer than.
constexpr int max_stage_bytes = 52 * 1024;
/// Read and written by a tall step, at most.
constexpr int tall_step_bytes = 40 * 1024;
/// The longest line that a tall step holds whole, and the most steps in a share.
constexpr int max_tall_line_bytes = 256;
constexpr Index max_tall_steps = 1024;
constexpr int max_lines = 128;
/// All the banks of shared memory, and a line of the caches.
constexpr int line_bytes = 128;
/// A part of K is a multiple of this, so that it starts on a cache line if K does.
constexpr int part_step = 64;
/// Up to this length of a line, adding the sums of several warps would slow a run of shares down.
constexpr int short_line_bytes = 4096;

/// Costs are the bytes that a multiprocessor could stream in the same time. It streams this much
/// faster than its share of memory's bandwidth.
constexpr double headroom = 1.4;
constexpr double share_cost = 32 * 1024;
constexpr double total_cost = 128 * 1024;

/// With less, the steps would be too short.
constexpr int min_shared_bytes = 96 * 1024;

int log_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }
int slice_of(const Job& job) { return job.bytes == 2 ? half_slice : double_slice; }
Index chain_of(const Job& job) { return job.bytes == 2 ? longest_tensor_chain : any_chain; }
int sum_bytes(const Job& job) { return std::max(job.bytes, 4); }

/// The widest copy that the operand's layout allows, in bytes.
int widest_copy(const Input& x) {
  int bytes = chunk_bytes;
  while (bytes > size_of(x.type) &&
         !(Job::is_across(x) ? x.runs_across(bytes) : x.runs_along_k(bytes))) {
    bytes /= 2;
  }
  return bytes;
}

/// In elements: each producer copies at most one unit of a row.
int longest_row(const Input& x, bool skewed) {
  return stream_producers * (skewed ? chunk_bytes : widest_copy(x)) / size_of(x.type);
}

Index span_of(const Input& x) {
  const auto reach = [](Index extent, Index stride) {
    return std::max<Index>((extent - 1) * stride, 0);
  };
  Index last = reach(x.lines, x.line_stride) + reach(x.k, x.k_stride);
  for (const BatchAxis& axis : x.batch) last += reach(axis.extent, axis.*x.batch_stride);
  return (last + 1) * size_of(x.type);
}

/// Places `lines` by `depth` elements at `used`, and moves that on.
SkinnyPanel place(const Input& x, bool skewed, int lines, int depth, int& used) {
  const int bytes = size_of(x.type);
  const bool across = Job::is_across(x);
  const int unit = skewed ? chunk_bytes : widest_copy(x);
  const int row_bytes = (across ? Job::power_above(lines, lines) : depth) * bytes;
  const int chunks = std::max(row_bytes / chunk_bytes, 1);
  const int lanes = std::max(row_bytes / unit, 1);
  const Index row_stride = (across ? x.k_stride : x.line_stride) * bytes;
  const int pitch =
      skewed ? (chunks + 1) * chunk_bytes + static_cast<int>(row_stride & (chunk_bytes - 1))
             : chunks * chunk_bytes;
  // In one cycle a warp reads this many bytes at the same place in each of several rows. Padding
  // would spread them over the banks too, but it slows the copies down.
  const int run = bytes == 2 || (bytes == 4 && !across) ? 16 : 32;
  const int start = used;
  used += static_cast<int>(
      round_up(Index{across ? depth : lines} * pitch + (skewed ? chunk_bytes : 0), line_bytes));
  return {.across = across,
          .unit = unit,
          .lanes_log = log_of(lanes),
          .rows_log = log_of(stream_producers / lanes),
          .start = start,
          .pitch = pitch,
          .swizzle_shift = log_of(std::max(pitch, line_bytes) / run),
          .swizzle_mask = (std::min(pitch, line_bytes) - 1) & -run,
          .row_chunks = make_divisor(chunks + 1),
          .unit_stride = (across ? x.line_stride : x.k_stride) * unit,
          .row_stride = row_stride,
          .rows_stride = stream_producers / lanes * row_stride,
          .step_stride = depth * x.k_stride * bytes,
          .span = span_of(x)};
}

/// Lays a stage out, and says whether the stages and every warp's sums then fit.
bool place_panels(const Job& job, SkinnyStream& s) {
  s.stage_bytes = 0;
  s.wide = place(job.wide, s.skewed, s.lines, s.depth, s.stage_bytes);
  s.thin = place(job.thin, s.skewed, static_cast<int>(job.thin.lines), s.depth, s.stage_bytes);
  const int sums = stream_max_warps * stream_side * (stream_side + 1) * sum_bytes(job);
  return s.stage_bytes <= std::min(max_stage_bytes, (job.gpu.shared_bytes - sums) / stream_stages);
}

void assign_warps(const Job& job, int most_k_warps, SkinnyStream& s) {
  const int thin = job.thin.lines > stream_side ? 2 : 1;
  const int wide = Job::power_above(ceil_div(s.lines, stream_side), stream_max_warps / thin);
  s.thin_warps_log = log_of(thin);
  s.wide_warps_log = log_of(wide);
  s.k_warps_log = log_of(std::min(most_k_warps, stream_max_warps / thin / wide));
}

/// A way to cut the problem into shares.
struct Cutting {
  Index parts;
  int lines = 0;
  Index rounds = 0;  ///< shares that a block has
  double cost = 0;
};

/// Gives every block about as many lines.
Cutting cut_evenly(const Job& job, Index parts) {
  Cutting d{parts};
  const Index m = job.wide.lines;
  const int blocks = job.gpu.multiprocessors;
  const Index pieces = job.items * parts;
  const Index rounds = ceil_div(ceil_div(m, max_lines) * pieces, blocks);
  const int step = Job::is_across(job.wide) ? std::max(64 / job.bytes, stream_side) : stream_side;
  d.lines = static_cast<int>(std::min(round_up(ceil_div(m, rounds * blocks / pieces), step), m));
  d.rounds = ceil_div(ceil_div(m, d.lines) * pieces, blocks);

  const auto real = [](Index x) { return static_cast<double>(x); };
  const double line = real(job.wide.k) * job.bytes;
  const double share = real(d.lines + job.thin.lines) * line / real(parts) + share_cost;
  double traffic = real(m + job.thin.lines) * line;
  if (parts > 1) traffic += 2 * real(parts * m * job.thin.lines) * sum_bytes(job);
  d.cost = std::max(real(d.rounds) * share, traffic * real(job.items) * headroom / blocks);
  if (parts > 1) d.cost += total_cost;
  return d;
}

Cutting best_cutting(const Job& job) {
  if (job.forced_parts > 0) return cut_evenly(job, job.forced_parts);
  const Index filling = job.gpu.multiprocessors / (job.items * ceil_div(job.wide.lines, max_lines));
  Cutting best = cut_evenly(job, 1);
  for (const Index parts : {Index{2}, Index{4}, Index{8}, filling}) {
    const Cutting other =
        cut_evenly(job, std::clamp<Index>(parts, 1, ceil_div(job.wide.k, part_step)));
    if (other.cost < best.cost) best = other;
  }
  return best;
}

/// Steps that go along K.
void plan_long(const Job& job, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  const Cutting d = best_cutting(job);
  job.cut(d.lines, d.parts, part_step, chain_of(job), args);
  s.lines = d.lines;
  const Index length = std::max<Index>(args.product.parts.length, slice_of(job));
  s.depth = Job::power_above(length, max_stage_bytes / job.bytes / stream_side);
  for (const Input* x : {&job.wide, &job.thin}) {
    if (!Job::is_across(*x)) s.depth = std::min(s.depth, longest_row(*x, s.skewed));
  }
  while (!place_panels(job, s)) s.depth /= 2;
  const bool hurried = d.rounds > 1 && length * job.bytes <= short_line_bytes * s.lines / max_lines;
  assign_warps(job, hurried ? 1 : s.depth / slice_of(job), s);
}

/// Steps that go down the lines.
void plan_tall(const Job& job, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  const Index m = job.wide.lines;
  const int blocks = job.gpu.multiprocessors;
  s.tall = true;
  s.depth = std::max(Job::power_above(job.wide.k, max_tall_line_bytes), slice_of(job));
  const Index line = Index{s.depth} + job.thin.lines;
  int most =
      std::max(Job::power_below(tall_step_bytes / (line * job.bytes), tall_step_bytes), max_lines);
  if (Job::is_across(job.wide)) most = std::min(most, longest_row(job.wide, s.skewed));
  s.lines = std::max(Job::power_above(std::min(m, m * job.items / blocks), most), stream_side);
  while (!place_panels(job, s)) s.lines /= 2;
  s.wide.step_stride = s.lines * job.wide.line_stride * job.bytes;
  s.thin.step_stride = 0;
  assign_warps(job, 1, s);
  const Index steps = ceil_div(m, s.lines);
  // With many products, each is cut a few times so that the blocks' turns come out even.
  const Index tiles = job.items == 1 ? blocks : ceil_div(Index{4} * blocks, job.items);
  const Index rounds = ceil_div(steps, tiles * max_tall_steps);
  job.cut(static_cast<int>(ceil_div(steps, tiles * rounds)) * s.lines, 1, part_step, chain_of(job),
          args);
}

SkinnyStores choose_stores(const Job& job, const SkinnyArguments& args) {
  const Product& p = args.product;
  if (args.stream.k_warps_log > 0) return SkinnyStores::totals;
  if (p.c.type != job.wide.type || p.c.side != 0 || p.parts.count > 1) return SkinnyStores::general;
  const auto [row, col] = p.c.strides;
  const auto has_packs = [&](Index inner_stride, Index outer_stride, int elements) {
    return inner_stride == 1 && outer_stride % elements == 0 &&
           reinterpret_cast<std::uintptr_t>(job.problem.c.data) / job.bytes % elements == 0 &&
           std::ranges::all_of(job.problem.batch,
                               [&](const BatchAxis& axis) { return axis.c % elements == 0; });
  };
  if (job.bytes == 2) {
    if (p.n % stream_side == 0 && has_packs(col, row, 4)) return SkinnyStores::quads;
    if (p.m % stream_side == 0 && has_packs(row, col, 4)) return SkinnyStores::turned_quads;
  }
  return p.n % 2 == 0 && has_packs(col, row, 2) ? SkinnyStores::pairs : SkinnyStores::singles;
}

}  // namespace

bool can_stream(const Job& job) {
  if (job.thin.lines > 2 * stream_side || kind_of(job.wide.type) != Kind::real) return false;
  if (job.gpu.capability < 80 || job.gpu.shared_bytes < min_shared_bytes) return false;
  const auto has_rows = [](const Input& x) {
    return (Job::is_across(x) ? x.line_stride : x.k_stride) == 1;
  };
  return job.bytes == 2 ? has_rows(job.wide) && has_rows(job.thin) : job.gpu.fast_f64;
}

void plan_stream(const Job& job, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  s.skewed = std::min(widest_copy(job.wide), widest_copy(job.thin)) == 2;
  const bool tall = job.wide.k * job.bytes <= max_tall_line_bytes && job.wide.lines > max_lines;
  tall ? plan_tall(job, args) : plan_long(job, args);
  s.stores = choose_stores(job, args);
  s.blocks = static_cast<int>(std::min<Index>(args.shares, job.gpu.multiprocessors));
  s.sums_start = stream_stages * s.stage_bytes;
  s.sums_pitch = (stream_side << s.thin_warps_log) + 1;
  const int sums = (stream_side << (s.wide_warps_log + s.k_warps_log)) * s.sums_pitch;
  s.shared_bytes = s.sums_start + (s.stores == SkinnyStores::totals ? sums * sum_bytes(job) : 0);
}

}  // namespace matloom::cuda
