#include "cpu/store.hpp"

#include <cstring>

#include "cpu/executor.hpp"

namespace matloom::cpu {
namespace {

/// Elements scaled at a time; two such lines of c128 stay well inside the L1 cache.
constexpr Index piece = 256;

/// Rows of a region that are clipped to a triangle at a time. Beside them lies a rectangle.
constexpr Index strip = 16;

/// Calls `visit` with the type behind one of the six that sums are held in.
template <class Visitor>
void visit_sum(DType type, Visitor visit) {
  switch (type) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::c64: return visit(std::complex<float>{});
    case DType::c128: return visit(std::complex<double>{});
    case DType::i32: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

void encode(const Scalar& scalar, DType type, std::byte* to) {
  visit_sum(type, [&]<class T>(T value) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(scalar.integer().value_or(0));
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(scalar.value().real());
    } else {
      value = T(scalar.value());
    }
    std::memcpy(to, &value, sizeof value);
  });
}

template <class T>
T times(T x, T by) {
  return x * by;
}

/// Rounds as the kernels do, and like them keeps the parts apart for a real factor.
template <class T>
std::complex<T> times(std::complex<T> x, std::complex<T> by) {
  if (by.imag() == 0) return x * by.real();
  return {x.real() * by.real() - x.imag() * by.imag(), x.imag() * by.real() + x.real() * by.imag()};
}

template <class T>
void combine(T* sums, const T* old, Index count, const Scaling& scaling, bool conjugate) {
  T alpha;
  T beta;
  std::memcpy(&alpha, scaling.alpha, sizeof alpha);
  std::memcpy(&beta, scaling.beta, sizeof beta);
  if constexpr (is_complex(dtype_of<T>)) {
    for (Index i = 0; conjugate && i < count; ++i) sums[i] = std::conj(sums[i]);
  }
  if (!scaling.unit_alpha) {
    for (Index i = 0; i < count; ++i) sums[i] = times(sums[i], alpha);
  }
  if (scaling.update != Scaling::Update::overwrite) {
    for (Index i = 0; i < count; ++i) sums[i] += times(old[i], beta);
  }
}

bool is_plain(const Scaling& scaling) {
  return scaling.unit_alpha && scaling.update == Scaling::Update::overwrite;
}

DType wide_type(DType arithmetic) {
  return kind_of(arithmetic) <= Kind::integer ? DType::i64 : arithmetic;
}

/// For a bool result any scalar but zero is true.
Scalar factor(const Problem& p, const Scalar& scalar) {
  return p.arithmetic == DType::boolean && !is_zero(scalar) ? Scalar(1) : scalar;
}

}  // namespace

Scaling scaling_of(const Scalar& alpha, const Scalar& beta, DType sum) {
  using enum Scaling::Update;
  Scaling scaling{{},
                  {},
                  is_one(alpha),
                  is_zero(beta)  ? overwrite
                  : is_one(beta) ? add
                                 : scale_and_add};
  if (is_plain(scaling)) return scaling;
  encode(alpha, sum, scaling.alpha);
  encode(beta, sum, scaling.beta);
  return scaling;
}

bool writes_in_place(const Problem& p, DType sum) {
  return p.c.col == 1 && same_bits(p.c.type, sum);
}

Store::Store(const Isa& isa, const Problem& p, DType sum)
    : isa_(&isa),
      sum_(sum),
      wide_(wide_type(p.arithmetic)),
      result_(p.c.type),
      triangle_(computed_triangle(p)),
      symmetry_(p.symmetry),
      scaling_(scaling_of(p.k == 0 ? Scalar(1) : factor(p, p.epilogue.alpha),
                          factor(p, p.epilogue.beta), wide_)),
      direct_(isa, sum, result_) {}

void Store::drop_scaling() { scaling_ = scaling_of(1, 0, wide_); }

void Store::write_line(const std::byte* sums, std::byte* c, const Copy::Axis& line,
                       bool conjugate) const {
  const Converter widen_sums(*isa_, sum_, wide_);
  const Converter widen_old(*isa_, result_, wide_);
  const Converter narrow(*isa_, wide_, result_);
  alignas(cache_line) std::byte values[piece * 16];
  alignas(cache_line) std::byte old[piece * 16];
  for (Index done = 0; done < line.extent; done += piece) {
    const Index count = std::min(piece, line.extent - done);
    std::byte* to = c + done * line.to * size_of(result_);
    widen_sums(sums + done * line.from * size_of(sum_), line.from, values, 1, count);
    if (scaling_.update != Scaling::Update::overwrite) widen_old(to, line.to, old, 1, count);
    visit_sum(wide_, [&]<class T>(T) {
      combine(reinterpret_cast<T*>(values), reinterpret_cast<T*>(old), count, scaling_, conjugate);
    });
    narrow(values, 1, to, line.to, count);
  }
}

void Store::write(const std::byte* sums, std::byte* c, const Block& block, bool conjugate) const {
  const bool plain = is_plain(scaling_) && !conjugate;
  const Index size = size_of(sum_);
  const auto& [items, rows, cols] = block;
  if (plain && same_bits(sum_, result_) && items.extent == 1 && cols.from == 1 && rows.to == 1 &&
      rows.extent > 1 && cols.extent > 1) {
    return transposer(*isa_, size)(sums, rows.from * size, c, cols.to * size, rows.extent,
                                   cols.extent);
  }
  for_each_line(block, [&](Index from, Index to, const Copy::Axis& line) {
    const std::byte* first = sums + from * size;
    std::byte* target = c + to * size_of(result_);
    plain ? direct_(first, line.from, target, line.to, line.extent)
          : write_line(first, target, line, conjugate);
  });
}

void Store::write_part(const std::byte* sums, Index sums_row, const Matrix& c, const Region& region,
                       bool mirrored) const {
  const Matrix to = mirrored ? c.transposed() : c;
  const auto put = [&](Index row, Index rows, Span span) {
    if (span.first >= span.last) return;
    write(sums + ((row - region.row) * sums_row + span.first - region.col) * size_of(sum_),
          to.at(row, span.first),
          {{{1, 0, 0}, {rows, sums_row, to.row}, {span.last - span.first, 1, to.col}}},
          mirrored && symmetry_ == Symmetry::hermitian);
  };
  if (triangle_ == Triangle::full)
    return put(region.row, region.rows, {region.col, region.col + region.cols});

  const auto columns_of = [&](Index row) {
    return columns_touched(triangle_, {mirrored ? row - 1 : row, region.col, 1, region.cols});
  };
  for (Index row = region.row; row < region.row + region.rows; row += strip) {
    const Index rows = std::min(strip, region.row + region.rows - row);
    const Span common = columns_of(triangle_ == Triangle::lower ? row : row + rows - 1);
    put(row, rows, common);
    for (Index i = row; i < row + rows; ++i) {
      const Span own = columns_of(i);
      put(i, 1,
          triangle_ == Triangle::lower ? Span{std::max(common.last, own.first), own.last}
                                       : Span{own.first, std::min(common.first, own.last)});
    }
  }
}

void Store::write(const std::byte* sums, Index sums_row, const Matrix& c,
                  const Region& region) const {
  write_part(sums, sums_row, c, region, false);
  if (symmetry_ != Symmetry::none) mirror(sums, sums_row, c, region);
}

void Store::mirror(const std::byte* sums, Index sums_row, const Matrix& c,
                   const Region& region) const {
  write_part(sums, sums_row, c, region, true);
}

void add_in_order(DType sum, std::byte* first, Index stride, Index parts, Index count) {
  visit_sum(sum, [&]<class T>(T) {
    auto* total = reinterpret_cast<T*>(first);
    for (Index part = 1; part < parts; ++part) {
      const auto* line = reinterpret_cast<const T*>(first + part * stride);
      for (Index i = 0; i < count; ++i) total[i] += line[i];
    }
  });
}

void scale_result(const Isa& isa, const Problem& p, int threads) {
  if (is_one(p.epilogue.beta)) return;
  const Store store(isa, p, wide_type(p.arithmetic));
  static constexpr std::byte zero[16] = {};
  constexpr Index task_elements = 1 << 16;
  const Index task_rows = ceil_div(task_elements, p.n);
  const Index rows = batch_count(p.batch) * p.m;
  parallel_for({threads, ceil_div(rows, task_rows), 0}, [&](Index task, std::byte*) {
    for (Index row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) {
      const Span span = columns_touched(p.epilogue.triangle, {row % p.m, 0, 1, p.n});
      const Matrix c = p.c.shifted(batch_offset(p.batch, row / p.m).c);
      store.write(zero, c.at(row % p.m, span.first),
                  {{{1, 0, 0}, {1, 0, 0}, {span.last - span.first, 0, c.col}}});
    }
  });
}

}  // namespace matloom::cpu
