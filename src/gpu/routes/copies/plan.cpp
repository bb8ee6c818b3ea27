#include "gpu/routes/copies/plan.hpp"

#include <bit>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

/// A copy's rows are padded to start on cache lines. If that would add more than an eighth to their
/// length, they get a smaller alignment.
constexpr int line_bytes = 128;

Index times(Index x, Index y) {
  Index product = 0;
  if (__builtin_mul_overflow(x, y, &product) || product > std::numeric_limits<Index>::max() / 4) {
    fail(Error::Kind::memory, "a converted copy of an input would not fit any memory");
  }
  return product;
}

}  // namespace

CopyArguments plan_copy(const Copy& copy) {
  // A run is the bytes that are consecutive in both places. The word is the widest that divides the
  // run, every other stride and both addresses.
  const Index size = size_of(copy.type);
  int outer = copy.axes.size();
  const bool consecutive = outer > 0 && copy.axes.back().from == 1 && copy.axes.back().to == 1;
  const Index run = consecutive ? copy.axes[--outer].extent * size : size;
  auto bits = reinterpret_cast<std::uintptr_t>(copy.from) |
              reinterpret_cast<std::uintptr_t>(copy.to) | run | chunk_bytes;
  for (int i = 0; i < outer; ++i) bits |= (copy.axes[i].from | copy.axes[i].to) * size;
  const int word = 1 << std::countr_zero(bits);

  CopyArguments args{word, 0, {}};
  args.walk.push({run / word, 1, 0, 1});
  for (int i = outer - 1; i >= 0; --i) {
    const Copy::Axis& axis = copy.axes[i];
    if (axis.extent == 1) continue;
    args.walk.push({axis.extent, axis.from * size / word, 0, axis.to * size / word});
  }
  args.words = args.walk.count();
  return args;
}

RepackArguments plan_repack(Problem& p, Which which, DType type, Packing packing) {
  const bool is_a = which == Which::a;
  Matrix& x = is_a ? p.a : p.b;
  struct Axis {
    Index extent;
    Index* stride;
  };
  Axis outer = is_a ? Axis{p.m, &x.row} : Axis{p.n, &x.col};
  Axis inner{p.k, is_a ? &x.col : &x.row};

  const auto extent = [&](const Axis& axis) { return *axis.stride != 0 ? axis.extent : 1; };
  const auto is_closer = [&](const Axis& one, const Axis& other) {
    return extent(one) > 1 &&
           (extent(other) == 1 || std::abs(*one.stride) < std::abs(*other.stride));
  };
  if (packing != Packing::along_k && is_closer(outer, inner)) std::swap(outer, inner);

  const int bytes = size_of(type);
  RepackArguments args;
  args.from = x.type;
  args.cast = x.cast;
  args.to = type;
  args.rows = extent(outer);
  const bool fills = packing != Packing::loose || *inner.stride != 0;
  args.cols = fills ? inner.extent : 1;
  args.turns = is_closer(outer, inner) && 4 * std::min(args.rows, args.cols) > turned_side(bytes);
  const Input input = is_a ? input_a(p) : input_b(p);
  args.whole = x.type == type && x.cast == type && *outer.stride == 1 &&
               args.rows * bytes % chunk_bytes == 0 && *inner.stride * bytes % chunk_bytes == 0 &&
               input.matrices_start_on(chunk_bytes);
  args.source = {*outer.stride, *inner.stride};
  const Index row_bytes = times(args.cols, bytes);
  const auto unit = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(row_bytes / 8)));
  args.pitch = round_up(row_bytes, std::clamp<Index>(unit, chunk_bytes, line_bytes)) / bytes;
  if (args.rows > 1) *outer.stride = args.pitch;
  if (fills) *inner.stride = 1;

  Index elements = times(args.rows, args.pitch);
  for (int i = p.batch.size() - 1; i >= 0; --i) {
    Index& stride = is_a ? p.batch[i].a : p.batch[i].b;
    if (stride == 0) continue;
    args.walk.push({p.batch[i].extent, stride, 0, elements});
    stride = elements;
    elements = times(elements, p.batch[i].extent);
  }
  args.items = args.walk.count();
  args.bytes = times(elements, bytes);
  x.data = nullptr;
  x.type = x.cast = type;
  return args;
}

TotalArguments plan_total(const Problem& p, const Parts& parts, const Gpu& gpu) {
  int threads = 1;
  while (!keeps_order(p) && threads < 32 && 4 * threads < parts.count &&
         parts.stride * threads < gpu.busy_threads()) {
    threads *= 2;
  }
  // Computing an element's address takes longer than adding a few parts of it, so with a large C
  // each thread takes several rows.
  const bool many = parts.stride > gpu.busy_threads() && p.m >= max_total_rows;
  return {sum_type(p), has_integer_parts(p) ? DType::f64 : sum_type(p),
          threads,     many ? max_total_rows : 1,
          parts,       device_problem(p)};
}

StoreArguments plan_store(const Problem& p) {
  const Matrix& bias = p.epilogue.bias;
  StoreArguments args{.sum = sum_type(p),
                      .bias_type = bias.type,
                      .conjugate_bias = bias.conjugate,
                      .activation = p.epilogue.activation,
                      .m = p.m,
                      .n = p.n,
                      .items = p.groups ? 1 : batch_count(p.batch) / p.epilogue.items_per_result(),
                      .c = result_of(p),
                      .bias = {bias.row, bias.col},
                      .groups = groups_of(p),
                      .group_bias = p.groups ? p.batch[0].bias : 0,
                      .halves = {},
                      .batch = {}};
  for (int i = p.batch.size() - 1; i >= (p.groups ? 1 : 0); --i) {
    const WalkAxis axis{p.batch[i].extent, p.batch[i].a, p.batch[i].bias, p.batch[i].c};
    if (p.epilogue.has_gate() && i == p.batch.size() - 1) {
      args.halves = axis;
    } else {
      args.batch.push(axis);
    }
  }
  return args;
}

DecodeArguments plan_decode(const Problem& p) {
  const Scales& x = p.scale_b;
  DecodeArguments args{.from = p.b.type,
                       .cast = p.b.cast,
                       .to = p.c.type,
                       .k = p.k,
                       .n = p.n,
                       .items = batch_count(p.batch),
                       .source = {p.b.row, p.b.col},
                       .result = {p.c.row, p.c.col},
                       .packed = p.packed.value_or(PackedLayout{}),
                       .scales = {x.given,
                                  x.row_shift,
                                  x.col_shift,
                                  x.values.type,
                                  {x.values.row, x.values.col},
                                  std::bit_cast<std::uint64_t>(x.number),
                                  static_cast<float>(x.number)},
                       .batch = {}};
  const Index unit = p.packed ? size_of(p.b.type) : 1;  // a packed matrix's place is in bytes
  for (const BatchAxis& axis : p.batch) {
    args.batch.push({axis.extent, axis.b * unit, axis.scale_b, axis.c});
  }
  return args;
}

}  // namespace matloom::gpu
