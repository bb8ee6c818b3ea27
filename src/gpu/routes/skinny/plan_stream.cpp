// Plans the skinny route's streaming kernel, which has one block on each multiprocessor.
#include "gpu/routes/cycles.hpp"
#include "gpu/routes/skinny/plan_inputs.hpp"

namespace matloom::gpu {
namespace {

using Inputs = SkinnyInputs;

/// Each step has a fixed cost, so a stage is made large enough for its copies to take longer.
constexpr int max_stage_bytes = 52 * 1024;
/// The most bytes that a tall step reads and writes.
constexpr int tall_step_bytes = 40 * 1024;
/// The longest line that a tall step holds whole, and the most steps in a share.
constexpr int max_tall_line_bytes = 256;
constexpr Index max_tall_steps = 1024;

/// All the banks of shared memory, and a line of the caches.
constexpr int line_bytes = 128;
/// A part of K is a multiple of this, so that it starts on a cache line if K does.
constexpr int part_step = 64;
/// Up to this length of a line, adding the sums of several sub-groups would slow a run of shares
/// down.
constexpr int short_line_bytes = 4096;

/// Costs are the bytes that a multiprocessor could stream in the same time. It can stream
/// `headroom` times faster than its share of memory's bandwidth.
constexpr double headroom = 1.4;
constexpr double share_cost = 32 * 1024;
constexpr double total_cost = 128 * 1024;

/// The kernel's time, in cycles: to start, for each share, and at least for each step.
constexpr double start_cycles = 6470;
constexpr double share_cycles = 67.6;
constexpr double step_cycles = 497;
/// In a multiprocessor: to start a copy of any width, and one of a skewed row.
constexpr double unit_cycles = 0.269;
constexpr double skewed_unit_cycles = 1.07;
/// What a sub-group takes for 16 steps of K: of halves, of skewed ones, and of f32 or f64.
constexpr double half_square_cycles = 148;
constexpr double skewed_square_cycles = 209;
constexpr double wide_square_cycles = 428;
/// In a multiprocessor, for an element of C: in a pack, alone, or added across sub-groups.
constexpr double pack_store_cycles = 0.424;
constexpr double single_store_cycles = 0.727;
constexpr double total_store_cycles = 2.66;

/// With less shared memory than this, the steps would be too short to be worth streaming.
constexpr int min_shared_bytes = 96 * 1024;

/// The wide lines that the sub-groups take in one pass, if two of them share the thin lines.
int max_lines(const Inputs& in) { return stream_max_subgroups(in.gpu.lanes) / 2 * engine_side; }

int engine_depth(const Inputs& in) { return in.bytes == 2 ? half_depth : double_depth; }
Index chain_of(const Inputs& in) { return in.bytes == 2 ? longest_engine_chain : any_chain; }
int sum_bytes(const Inputs& in) { return std::max(in.bytes, 4); }

/// The widest copy that the operand's layout allows, in bytes.
int widest_copy(const Input& x) {
  int bytes = chunk_bytes;
  while (bytes > size_of(x.type) &&
         !(Inputs::is_across(x) ? x.runs_across(bytes) : x.runs_along_k(bytes))) {
    bytes /= 2;
  }
  return bytes;
}

/// The most elements in a row of a panel, given that each producer copies at most one unit of it.
int longest_row(const Input& x, bool skewed) {
  return stream_producers * (skewed ? chunk_bytes : widest_copy(x)) / size_of(x.type);
}

/// Places `lines` by `depth` elements at `used`, and moves that on.
SkinnyPanel place(const Input& x, bool skewed, int lines, int depth, int& used) {
  const int bytes = size_of(x.type);
  const bool across = Inputs::is_across(x);
  const int unit = skewed ? chunk_bytes : widest_copy(x);
  const int row_bytes = (across ? Inputs::power_above(lines, lines) : depth) * bytes;
  const int chunks = std::max(row_bytes / chunk_bytes, 1);
  const int lanes = std::max(row_bytes / unit, 1);
  const Index row_stride = (across ? x.k_stride : x.line_stride) * bytes;
  const int pitch =
      skewed ? (chunks + 1) * chunk_bytes + static_cast<int>(row_stride & (chunk_bytes - 1))
             : chunks * chunk_bytes;
  // In one cycle a sub-group reads this many bytes at the same place in each of several rows.
  // Padding would spread them over the banks too, but it slows the copies down.
  const int run = bytes == 2 || (bytes == 4 && !across) ? 16 : 32;
  const int start = used;
  used += static_cast<int>(
      round_up(Index{across ? depth : lines} * pitch + (skewed ? chunk_bytes : 0), line_bytes));
  return {.across = across,
          .unit = unit,
          .lanes_log = log2_up(lanes),
          .rows_log = log2_up(stream_producers / lanes),
          .start = start,
          .pitch = pitch,
          .swizzle_shift = log2_up(std::max(pitch, line_bytes) / run),
          .swizzle_mask = (std::min(pitch, line_bytes) - 1) & -run,
          .row_chunks = make_divisor(chunks + 1),
          .unit_stride = (across ? x.line_stride : x.k_stride) * unit,
          .row_stride = row_stride,
          .rows_stride = stream_producers / lanes * row_stride,
          .step_stride = depth * x.k_stride * bytes,
          .span = x.span()};
}

/// Lays a stage out, and says whether the stages and every sub-group's sums then fit.
bool place_panels(const Inputs& in, SkinnyStream& s) {
  s.stage_bytes = 0;
  s.wide = place(in.wide, s.skewed, s.lines, s.depth, s.stage_bytes);
  s.thin = place(in.thin, s.skewed, static_cast<int>(in.thin.lines), s.depth, s.stage_bytes);
  const int sums =
      stream_max_subgroups(in.gpu.lanes) * engine_side * (engine_side + 1) * sum_bytes(in);
  return s.stage_bytes <= std::min(max_stage_bytes, (in.gpu.shared_bytes - sums) / stream_stages);
}

void assign_subgroups(const Inputs& in, int most_k_subgroups, SkinnyStream& s) {
  const int thin = in.thin.lines > engine_side ? 2 : 1;
  const int wide = Inputs::power_above(ceil_div(s.lines, engine_side),
                                       stream_max_subgroups(in.gpu.lanes) / thin);
  s.thin_subgroups_log = log2_up(thin);
  s.wide_subgroups_log = log2_up(wide);
  s.k_subgroups_log =
      log2_up(std::min(most_k_subgroups, stream_max_subgroups(in.gpu.lanes) / thin / wide));
}

/// A way to cut the problem into shares.
struct Cutting {
  Index parts;
  int lines = 0;
  Index rounds = 0;  ///< shares that a block has
  double cost = 0;
};

/// Gives every block about as many lines.
Cutting cut_evenly(const Inputs& in, Index parts) {
  Cutting d{parts};
  const Index m = in.wide.lines;
  const int blocks = in.gpu.multiprocessors;
  const Index matrices = in.items * parts;
  const Index rounds = ceil_div(ceil_div(m, max_lines(in)) * matrices, blocks);
  const int step = Inputs::is_across(in.wide) ? std::max(64 / in.bytes, engine_side) : engine_side;
  d.lines = static_cast<int>(std::min(round_up(ceil_div(m, rounds * blocks / matrices), step), m));
  d.rounds = ceil_div(ceil_div(m, d.lines) * matrices, blocks);

  const double line = as_real(in.wide.k) * in.bytes;
  const double share = as_real(d.lines + in.thin.lines) * line / as_real(parts) + share_cost;
  double traffic = as_real(m + in.thin.lines) * line;
  if (parts > 1) traffic += 2 * as_real(parts * m * in.thin.lines) * sum_bytes(in);
  d.cost = std::max(as_real(d.rounds) * share, traffic * as_real(in.items) * headroom / blocks);
  if (parts > 1) d.cost += total_cost;
  return d;
}

Cutting best_cutting(const Inputs& in) {
  if (in.forced_parts > 0) return cut_evenly(in, in.forced_parts);
  const Index filling =
      in.gpu.multiprocessors / (in.items * ceil_div(in.wide.lines, max_lines(in)));
  Cutting best = cut_evenly(in, 1);
  for (const Index parts : {Index{2}, Index{4}, Index{8}, filling}) {
    const Cutting other =
        cut_evenly(in, std::clamp<Index>(parts, 1, ceil_div(in.wide.k, part_step)));
    if (other.cost < best.cost) best = other;
  }
  return best;
}

/// Steps that go along K.
void plan_long(const Inputs& in, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  const Cutting d = best_cutting(in);
  in.cut(d.lines, d.parts, part_step, chain_of(in), args);
  s.lines = d.lines;
  const Index length = std::max<Index>(args.problem.parts.length, engine_depth(in));
  s.depth = Inputs::power_above(length, max_stage_bytes / in.bytes / engine_side);
  for (const Input* x : {&in.wide, &in.thin}) {
    if (!Inputs::is_across(*x)) s.depth = std::min(s.depth, longest_row(*x, s.skewed));
  }
  while (!place_panels(in, s)) s.depth /= 2;
  const bool hurried =
      d.rounds > 1 && length * in.bytes <= short_line_bytes * s.lines / max_lines(in);
  assign_subgroups(in, hurried ? 1 : s.depth / engine_depth(in), s);
}

/// Steps that go down the lines.
void plan_tall(const Inputs& in, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  const Index m = in.wide.lines;
  const int blocks = in.gpu.multiprocessors;
  s.tall = true;
  s.depth = std::max(Inputs::power_above(in.wide.k, max_tall_line_bytes), engine_depth(in));
  const Index line = Index{s.depth} + in.thin.lines;
  int most = std::max(Inputs::power_below(tall_step_bytes / (line * in.bytes), tall_step_bytes),
                      max_lines(in));
  if (Inputs::is_across(in.wide)) most = std::min(most, longest_row(in.wide, s.skewed));
  s.lines = std::max(Inputs::power_above(std::min(m, m * in.items / blocks), most), engine_side);
  while (!place_panels(in, s)) s.lines /= 2;
  s.wide.step_stride = s.lines * in.wide.line_stride * in.bytes;
  s.thin.step_stride = 0;
  assign_subgroups(in, 1, s);
  const Index steps = ceil_div(m, s.lines);
  // With many products, each is cut a few times so that the blocks' turns come out even.
  const Index tiles = in.items == 1 ? blocks : ceil_div(Index{4} * blocks, in.items);
  const Index rounds = ceil_div(steps, tiles * max_tall_steps);
  in.cut(static_cast<int>(ceil_div(steps, tiles * rounds)) * s.lines, 1, part_step, chain_of(in),
         args);
}

SkinnyStores choose_stores(const Inputs& in, const SkinnyArguments& args) {
  const DeviceProblem& p = args.problem;
  if (args.stream.k_subgroups_log > 0) return SkinnyStores::totals;
  if (p.c.type != in.wide.type || p.c.side != 0 || p.parts.count > 1) return SkinnyStores::general;
  const auto [row, col] = p.c.strides;
  const auto has_packs = [&](Index inner_stride, Index outer_stride, int elements) {
    return inner_stride == 1 && outer_stride % elements == 0 &&
           reinterpret_cast<std::uintptr_t>(in.problem.c.data) / in.bytes % elements == 0 &&
           std::ranges::all_of(in.problem.batch,
                               [&](const BatchAxis& axis) { return axis.c % elements == 0; });
  };
  if (in.bytes == 2) {
    if (p.n % engine_side == 0 && has_packs(col, row, 4)) return SkinnyStores::quads;
    if (p.m % engine_side == 0 && has_packs(row, col, 4)) return SkinnyStores::turned_quads;
  }
  return p.n % 2 == 0 && has_packs(col, row, 2) ? SkinnyStores::pairs : SkinnyStores::singles;
}

double estimate_cycles(const Inputs& in, const SkinnyArguments& args) {
  const SkinnyStream& s = args.stream;
  const Parts& parts = args.problem.parts;
  const double depth = as_real(std::min<Index>(s.depth, parts.length));
  const double units =
      depth * in.bytes * (as_real(s.lines) / s.wide.unit + as_real(in.thin.lines) / s.thin.unit);
  const double square = in.bytes > 2 ? wide_square_cycles
                        : s.skewed   ? skewed_square_cycles
                                     : half_square_cycles;
  const Index squares = ceil_div(s.lines, engine_side << s.wide_subgroups_log) *
                        ceil_div(s.depth, engine_side << s.k_subgroups_log);
  const double store = s.stores == SkinnyStores::totals    ? total_store_cycles
                       : s.stores <= SkinnyStores::singles ? single_store_cycles
                                                           : pack_store_cycles;
  const double step =
      step_cycles +
      overlap<1>(units * (s.skewed ? skewed_unit_cycles : unit_cycles), as_real(squares) * square);
  const Index steps = ceil_div(args.lines, s.lines) * ceil_div(parts.length, s.depth);
  const double share =
      share_cycles + as_real(steps) * step + as_real(args.lines * in.thin.lines) * store;
  const double work = as_real(ceil_div(args.shares, s.blocks)) * share;
  return start_cycles + overlap<2>(work, memory_cycles(in.problem, in.gpu)) +
         cycles_to_add(in.problem, parts.count, in.gpu);
}

}  // namespace

bool can_stream(const Inputs& in) {
  if (in.thin.lines > 2 * engine_side || kind_of(in.wide.type) != Kind::real) return false;
  if (!in.gpu.has_engine || !in.gpu.has_subgroup_barriers) return false;
  if (in.gpu.shared_bytes < min_shared_bytes) return false;
  const auto has_rows = [](const Input& x) {
    return (Inputs::is_across(x) ? x.line_stride : x.k_stride) == 1;
  };
  return in.bytes == 2 ? has_rows(in.wide) && has_rows(in.thin) : in.gpu.fast_f64;
}

void plan_stream(const Inputs& in, SkinnyArguments& args) {
  SkinnyStream& s = args.stream;
  s.skewed = std::min(widest_copy(in.wide), widest_copy(in.thin)) == 2;
  const bool tall = in.wide.k * in.bytes <= max_tall_line_bytes && in.wide.lines > max_lines(in);
  tall ? plan_tall(in, args) : plan_long(in, args);
  s.stores = choose_stores(in, args);
  s.blocks = static_cast<int>(std::min<Index>(args.shares, in.gpu.multiprocessors));
  s.threads = stream_producers +
              (in.gpu.lanes << (s.wide_subgroups_log + s.thin_subgroups_log + s.k_subgroups_log));
  s.sums_start = stream_stages * s.stage_bytes;
  s.sums_pitch = (engine_side << s.thin_subgroups_log) + 1;
  const int sums = (engine_side << (s.wide_subgroups_log + s.k_subgroups_log)) * s.sums_pitch;
  s.shared_bytes = s.sums_start + (s.stores == SkinnyStores::totals ? sums * sum_bytes(in) : 0);
  args.cycles = static_cast<float>(estimate_cycles(in, args));
}

}  // namespace matloom::gpu
