#include "cpu/store.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "cpu/executor.hpp"
#include "cpu/store_arithmetic.hpp"

namespace matloom::cpu {
namespace {

/// A triangle is written in bands of this many rows. Most of a band is then one rectangle, which is
/// quicker to write than its rows one by one.
constexpr Index band = 16;

/// A rectangle with a shorter side would fill too little of a transpose's vectors to repay it.
constexpr Index least_turned_side = 4;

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

Scaling make_scaling(const Scalar& alpha, const Scalar& beta, DType type) {
  using enum Scaling::Update;
  Scaling scaling = unscaled;
  scaling.unit_alpha = is_one(alpha);
  scaling.update = is_zero(beta) ? overwrite : is_one(beta) ? add : scale_and_add;
  if (is_plain(scaling)) return scaling;
  encode(alpha, type, scaling.alpha);
  encode(beta, type, scaling.beta);
  return scaling;
}

/// The scaling that gives the same result when the sums and C's old elements change places.
Scaling exchanged(const Scaling& scaling) {
  using enum Scaling::Update;
  Scaling other{{}, {}, scaling.update == add, scaling.unit_alpha ? add : scale_and_add};
  std::memcpy(other.alpha, scaling.beta, sizeof other.alpha);
  std::memcpy(other.beta, scaling.alpha, sizeof other.beta);
  return other;
}

DType wide_type(DType arithmetic) {
  return kind_of(arithmetic) <= Kind::integer ? DType::i64 : arithmetic;
}

/// Real factors scale both components of a complex number alike, and the loop for real numbers is
/// faster.
DType scaled_type(const Epilogue& epilogue, DType wide) {
  return has_real_factors(epilogue) ? component_of(wide) : wide;
}

/// For a bool result any scalar but zero is true.
Scalar factor(const Epilogue& epilogue, const Scalar& scalar) {
  return epilogue.output == DType::boolean && !is_zero(scalar) ? Scalar(1) : scalar;
}

/// Shares all of C among threads, and calls `visit(item, region)` for whole rows of one item.
template <class Visit>
void for_each_band(const Problem& p, int threads, Visit visit) {
  constexpr Index task_elements = 1 << 16;
  const Index task_rows = ceil_div(task_elements, p.n), step = p.epilogue.items_per_result();
  const Index rows = batch_count(p.batch) / step * p.m;
  parallel_for({threads, ceil_div(rows, task_rows), 0}, [&](Index task, std::byte*) {
    const Index last = std::min(rows, (task + 1) * task_rows);
    for (Index row = task * task_rows, count = 0; row < last; row += count) {
      count = std::min(last - row, p.m - row % p.m);
      visit(batch_offset(p.batch, row / p.m * step), Region{row % p.m, 0, count, p.n});
    }
  });
}

}  // namespace

Scaling scaling_of(const Epilogue& epilogue, DType sum) {
  return make_scaling(epilogue.alpha, epilogue.beta, sum);
}

// Without terms alpha must not be used, since an infinite one would turn the zeros into NaN.
Store::Store(const Isa& isa, const Problem& p, DType sum, Index to_factor)
    : isa_(&isa),
      sum_(sum),
      wide_(wide_type(p.arithmetic)),
      scaled_(scaled_type(p.epilogue, wide_)),
      output_(p.epilogue.output),
      triangle_(computed_triangle(p)),
      symmetry_(p.symmetry),
      activation_(p.epilogue.activation),
      scaling_(make_scaling(p.k == 0 ? Scalar(1) : factor(p.epilogue, p.epilogue.alpha),
                            factor(p.epilogue, p.epilogue.beta), wide_)),
      direct_(isa, sum, output_),
      bias_(p.epilogue.bias),
      to_factor_(to_factor),
      to_factors_bias_(p.epilogue.has_gate() ? p.batch.back().bias : 0) {}

void Store::scale_into(Room& room, const std::byte* sums, const std::byte* c,
                       const Copy::Axis& strand, bool conjugate) const {
  // Where both terms are NaN, x86 keeps the first, and the one in C is preferred. This is no
  // promise, since a compiler may exchange them.
  const bool reads_c = scaling_.update != Scaling::Update::overwrite;
  const Scaling scaling = reads_c ? exchanged(scaling_) : scaling_;
  Room other;
  std::byte* const values = reads_c ? other.bytes : room.bytes;
  Converter(*isa_, sum_, wide_)(sums, strand.from, values, 1, strand.extent);
  if (reads_c) Converter(*isa_, output_, wide_)(c, strand.to, room.bytes, 1, strand.extent);
  if (conjugate) conjugate_all(wide_, values, strand.extent);
  visit_sum(scaled_, [&]<class T>(T) {
    scale<T>(room.bytes, other.bytes, strand.extent * size_of(wide_), scaling);
  });
}

void Store::write_strand(const std::byte* sums, std::byte* c, const Copy::Axis& strand,
                         bool conjugate) const {
  const Converter narrow(*isa_, wide_, output_);
  const Index most = room_bytes / size_of(wide_);
  Room room;
  for (Index done = 0; done < strand.extent; done += most) {
    const Index count = std::min(most, strand.extent - done);
    std::byte* to = c + done * strand.to * size_of(output_);
    scale_into(room, sums + done * strand.from * size_of(sum_), to, {count, strand.from, strand.to},
               conjugate);
    narrow(room.bytes, 1, to, strand.to, count);
  }
}

bool Store::only_rounds(bool conjugate) const { return is_plain(scaling_) && !conjugate; }

void Store::write_strands(const std::byte* sums, std::byte* c, const Block& axes,
                          bool conjugate) const {
  const bool direct = only_rounds(conjugate);
  const Index sum_size = size_of(sum_), output_size = size_of(output_);
  for_each_strand(axes, [&](Index from, Index to, const Copy::Axis& strand) {
    const std::byte* first = sums + from * sum_size;
    std::byte* target = c + to * output_size;
    direct ? direct_(first, strand.from, target, strand.to, strand.extent)
           : write_strand(first, target, strand, conjugate);
  });
}

// Conversions are fast only for consecutive elements, so blocks of the sums are transposed first.
void Store::write_turned(const std::byte* sums, std::byte* c, const Copy::Axis& outer,
                         const Copy::Axis& inner, bool conjugate) const {
  constexpr Index block_bytes = 8 << 10;
  alignas(cache_line) std::byte block[block_bytes];
  const Index size = size_of(sum_);
  const Index most_rows = std::min(outer.extent, block_bytes / cache_line);
  const Index most_cols = round_down(block_bytes / most_rows, cache_line) / size;
  for (Index row = 0; row < outer.extent; row += most_rows) {
    const Index rows = std::min(most_rows, outer.extent - row);
    for (Index col = 0; col < inner.extent; col += most_cols) {
      const Index cols = std::min(most_cols, inner.extent - col);
      transposer(*isa_, size)(sums + (row * outer.from + col) * size, outer.from * size, block,
                              rows * size, rows, cols);
      write_strands(block, c + (row + col * inner.to) * size_of(output_),
                    {{{1, 0, 0}, {cols, rows, inner.to}, {rows, 1, 1}}}, conjugate);
    }
  }
}

// Sum (i, j) belongs to the row `region.row + i` and the column `region.col + j`.
void Store::write_rectangle(const Source& sums, const Destination& to, const Region& region,
                            const StoreAxis& items) const {
  const Matrix& c = to.c;
  const Index size = size_of(sum_);
  std::byte* const corner = c.at(region.row, region.col);
  if (bias_.data != nullptr || activation_ != Activation::none) {
    const Index bias = to.bias + region.row * bias_.row + region.col * bias_.col;
    return write_finished(sums, corner, bias,
                          {{items,
                            {region.rows, sums.row, c.row, bias_.row},
                            {region.cols, sums.col, c.col, bias_.col}}});
  }
  // Alpha and beta are the same for all, so a strand may go on into the next row or item.
  Copy::Axis outer{region.rows, sums.row, c.row}, inner{region.cols, sums.col, c.col};
  if (inner.from != 1) std::swap(outer, inner);
  const bool crossed = items.extent == 1 && inner.from == 1 && outer.to == 1;
  const Index side = std::min(outer.extent, inner.extent);
  if (crossed && side > 1 && only_rounds(sums.conjugate) && same_bits(sum_, output_)) {
    return transposer(*isa_, size)(sums.first, outer.from * size, corner, inner.to * size,
                                   outer.extent, inner.extent);
  }
  if (crossed && side >= least_turned_side)
    return write_turned(sums.first, corner, outer, inner, sums.conjugate);
  write_strands(sums.first, corner, {{{items.extent, items.sums, items.c}, outer, inner}},
                sums.conjugate);
}

void Store::write_triangle(const std::byte* sums, Index sums_row, const Destination& to,
                           const Region& region, bool mirrored) const {
  const auto put = [&](Index row, Index rows, Span span) {
    const Index cols = span.last - span.first;
    if (cols <= 0) return;
    const std::byte* first =
        sums + ((row - region.row) * sums_row + span.first - region.col) * size_of(sum_);
    if (!mirrored) return write_rectangle({first, sums_row, 1}, to, {row, span.first, rows, cols});
    write_rectangle({first, 1, sums_row, symmetry_ == Symmetry::hermitian}, to,
                    {span.first, row, cols, rows});
  };
  if (triangle_ == Triangle::full)
    return put(region.row, region.rows, {region.col, region.col + region.cols});

  const auto columns_of = [&](Index row) {
    return columns_touched(triangle_, {mirrored ? row - 1 : row, region.col, 1, region.cols});
  };
  for (Index row = region.row; row < region.row + region.rows; row += band) {
    const Index rows = std::min(band, region.row + region.rows - row);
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

void Store::write(const std::byte* sums, Index sums_row, const Destination& to,
                  const Region& region) const {
  write_triangle(sums, sums_row, to, region, false);
  if (symmetry_ != Symmetry::none) mirror(sums, sums_row, to, region);
}

void Store::mirror(const std::byte* sums, Index sums_row, const Destination& to,
                   const Region& region) const {
  write_triangle(sums, sums_row, to, region, true);
}

void Store::write_whole(const std::byte* sums, Index sums_row, const Destination& to,
                        const Region& region, const StoreAxis& items) const {
  write_rectangle({sums, sums_row, 1}, to, region, items);
}

void Store::write_zeros(const Destination& to, const Region& region) const {
  static constexpr std::byte zero[16] = {};
  write_rectangle({zero, 0, 0}, to, region);
}

void add_in_order(DType sum, std::byte* first, Index stride, Index parts, Index count) {
  visit_sum(sum, [&]<class T>(T) {
    auto* total = reinterpret_cast<T*>(first);
    for (Index part = 1; part < parts; ++part) {
      const auto* later = reinterpret_cast<const T*>(first + part * stride);
      for (Index i = 0; i < count; ++i) total[i] += later[i];
    }
  });
}

void scale_result(const Isa& isa, const Problem& p, int threads) {
  if (p.epilogue.only_accumulates()) return;
  const Store store(isa, p, wide_type(p.arithmetic));
  for_each_band(p, threads, [&](const BatchOffset& item, const Region& region) {
    if (p.epilogue.triangle == Triangle::full)
      return store.write_zeros(destination_of(p, item), region);
    for (Index row = region.row; row < region.row + region.rows; ++row) {
      const Span span = columns_touched(p.epilogue.triangle, {row, 0, 1, p.n});
      store.write_zeros(destination_of(p, item), {row, span.first, 1, span.last - span.first});
    }
  });
}

void store_sums(const Isa& isa, const Problem& p, int threads) {
  const Store store(isa, p, p.a.type, p.epilogue.has_gate() ? p.batch.back().a : 0);
  for_each_band(p, threads, [&](const BatchOffset& item, const Region& region) {
    store.write(p.a.shifted(item.a).at(region.row, 0), p.a.row, destination_of(p, item), region);
  });
}

}  // namespace matloom::cpu
