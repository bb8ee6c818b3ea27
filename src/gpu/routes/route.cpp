#include "gpu/routes/route.hpp"

#include <limits>

#include "core/fail.hpp"

namespace matloom::gpu {
namespace {

bool is_byte(const Matrix& x) { return size_of(x.cast) == 1; }

DType unsigned_type(int bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::u8 : DType::u16;
  return bytes == 4 ? DType::u32 : DType::u64;
}

}  // namespace

bool rounds_bytes(const Problem& p) {
  return p.arithmetic == DType::f32 && is_byte(p.a) && is_byte(p.b);
}

DType sum_type(const Problem& p) {
  if (has_integer_parts(p)) return DType::u32;
  if (kind_of(p.arithmetic) >= Kind::real) return p.arithmetic;
  // A bool is a count of true terms, which must not wrap to zero.
  const bool long_count =
      p.arithmetic == DType::boolean && p.k > std::numeric_limits<std::int32_t>::max();
  return size_of(p.arithmetic) == 8 || long_count ? DType::u64 : DType::u32;
}

DType format_of(const Problem& p) {
  const DType sum = sum_type(p);
  if (sum == DType::u32) {
    return is_byte(p.a) && is_byte(p.b) ? DType::u8 : unsigned_type(size_of(p.arithmetic));
  }
  for (const DType half : {DType::bf16, DType::f16}) {
    if (sum == DType::f32 && holds(half, p.a.cast) && holds(half, p.b.cast)) return half;
  }
  return sum;
}

bool Input::matrices_start_on(int bytes) const {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0 &&
         std::ranges::all_of(batch, [&](const BatchAxis& axis) {
           return axis.*batch_stride * size_of(type) % bytes == 0;
         });
}

bool Input::runs_along_k(int bytes) const {
  return k_stride == 1 && (lines == 1 || line_stride * size_of(type) % bytes == 0) &&
         matrices_start_on(bytes);
}

bool Input::runs_across(int bytes) const {
  return line_stride == 1 && (k == 1 || k_stride * size_of(type) % bytes == 0) &&
         matrices_start_on(bytes);
}

Index Input::span() const {
  const auto reach = [](Index extent, Index stride) {
    return std::max<Index>((extent - 1) * stride, 0);
  };
  Index last = reach(lines, line_stride) + reach(k, k_stride);
  for (const BatchAxis& axis : batch) last += reach(axis.extent, axis.*batch_stride);
  return (last + 1) * size_of(type);
}

Input input_a(const Problem& p) {
  return {p.a.data, p.a.type, p.m, p.k, p.a.row, p.a.col, p.batch, &BatchAxis::a};
}

Input input_b(const Problem& p) {
  return {p.b.data, p.b.type, p.n, p.k, p.b.col, p.b.row, p.batch, &BatchAxis::b};
}

DeviceProblem device_problem(const Problem& p) {
  DeviceProblem whole;
  whole.m = p.m;
  whole.n = p.n;
  whole.k = p.k;
  whole.a = {p.a.row, p.a.col};
  whole.b = {p.b.row, p.b.col};
  whole.conjugate_a = p.a.conjugate;
  whole.conjugate_b = p.b.conjugate;
  whole.c = result_of(p);
  whole.parts.length = p.k;
  for (int i = p.batch.size() - 1; i >= 0; --i) whole.batch.push(walk_axis(p.batch[i]));
  return whole;
}

DeviceProblem device_problem(const Problem& p, Index parts, Index step, Index chain) {
  DeviceProblem cut = device_problem(p);
  const bool integers = has_integer_parts(p);
  const bool single = p.arithmetic == DType::f32 || p.arithmetic == DType::c64;
  const Index longest = integers ? longest_byte_sum : single ? chain : any_chain;
  parts = std::max(keeps_order(p) ? 1 : parts, (p.k - 1) / round_down(longest, step) + 1);
  if (!integers && (parts <= 1 || p.k <= step)) return cut;
  if (parts > std::numeric_limits<int>::max()) {
    fail(Error::Kind::memory, "the partial sums of a K of ", p.k, " would not fit any memory");
  }
  const Index length = round_up(ceil_div(p.k, parts), step);
  // The workspace holds dense matrices: those of one part for the whole batch, then the next's.
  Index elements = p.m * p.n;
  for (int i = 0; i < cut.batch.rank; ++i) {
    cut.batch.axes[i].c = elements;
    elements *= cut.batch.axes[i].extent;
  }
  cut.parts = {static_cast<int>(ceil_div(p.k, length)), length, elements};
  cut.c = {sum_type(p), sum_type(p), Symmetry::none, cut.c.side, {p.n, 1}};
  return cut;
}

std::string describe(const Parts& parts) {
  return parts.count > 1 ? text(", K in ", parts.count, " parts") : "";
}

}  // namespace matloom::gpu
