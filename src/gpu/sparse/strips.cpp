#include "gpu/sparse/strips.hpp"

namespace matloom::gpu {
namespace {

/// A copy of B pays if each of its rows is read this often on average. The first number is for a
/// copy that gathers a row's scattered elements, and the second for one that only aligns them.
constexpr Index reads_to_gather = 1;
constexpr Index reads_to_align = 12;

bool has_words(const Matrix& x, Index rows, const Problem& p, Index BatchAxis::*stride, int word) {
  const Input lines{x.data, x.type, rows, p.n, x.row, x.col, p.batch, stride};
  const int bytes = std::min(word * size_of(x.type), chunk_bytes);
  return word == 1 ? lines.matrices_start_on(bytes) : p.n % word == 0 && lines.runs_along_k(bytes);
}

}  // namespace

DenseSide plan_strips(const Problem& problem, Index entries, const Gpu& gpu) {
  Problem p = problem;
  p.k = entries;  // the most terms that a sum can have
  const DType for_bytes = gpu.has_f64 ? DType::f64 : DType::f32;
  const DType sum = rounds_bytes(p) ? for_bytes : sum_type(p);
  p.k = problem.k;
  const bool half = sum == DType::f32 && (p.b.cast == DType::f16 || p.b.cast == DType::bf16);
  const DType format = half ? p.b.cast : sum;
  const int chunk = chunk_bytes / size_of(format);

  DenseSide side;
  int word = p.n > 1 ? chunk : 1;
  if (p.k == 0 || entries == 0) {
    word = 1;
  } else {
    const bool readable = is_format(p.b.type, format) && is_format(p.b.cast, format) &&
                          has_words(p.b, p.k, p, &BatchAxis::b, 1);
    const Index reads = p.b.col == 1 ? reads_to_align : reads_to_gather;
    if (readable && has_words(p.b, p.k, p, &BatchAxis::b, word)) {
      // B is read as it is.
    } else if (readable && (p.b.col == 0 || p.n < chunk || entries / reads < p.k)) {
      word = 1;
    } else if (p.n == 1) {
      side.copy_b = plan_repack(p, Which::b, format, Packing::loose);
    } else {
      // The repack makes whole chunks along K. We need them along B's rows, so B is planned as the
      // A of a product whose K is our N.
      Problem rows = p;
      rows.m = p.k;
      rows.k = p.n;
      rows.a = p.b;
      for (BatchAxis& axis : rows.batch) axis.a = axis.b;
      side.copy_b = plan_repack(rows, Which::a, format, Packing::along_k);
      p.b = rows.a;
      for (int i = 0; i < p.batch.size(); ++i) p.batch[i].b = rows.batch[i].a;
    }
  }
  const bool plain_c = (is_format(p.c.type, format) || p.c.type == sum) &&
                       has_words(p.c, p.m, p, &BatchAxis::c, word);
  side.strips = {sum, format, word, ceil_div(p.n, word), plain_c, device_problem(p)};
  return side;
}

}  // namespace matloom::gpu
