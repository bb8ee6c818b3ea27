#include "cpu/store.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "cpu/executor.hpp"
#include "cpu/isa/simd_generic.hpp"
#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

/// The bytes that are finished at a time. A few such arrays stay inside the L1 cache.
constexpr Index room_bytes = 4096;

/// A triangle is written in bands of this many rows. Most of a band is then one rectangle, which is
/// quicker to write than its rows one by one.
constexpr Index band = 16;

/// A rectangle with a shorter side would fill too little of a transpose's vectors to repay it.
constexpr Index least_turned_side = 4;

/// The store is compiled once for all CPUs, so it uses the vectors that every CPU has.
struct Baseline : Generic<Baseline> {};

template <class T>
struct MathOf {
  using type = Plain<Baseline, T>;
};
template <class T>
struct MathOf<std::complex<T>> {
  using type = Complex<Baseline, T>;
};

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

/// Sets the first `bytes` of `x` to `alpha * x + beta * y`. Both arrays must have room to be padded
/// to whole vectors. `scaling` is a copy, so that the compiler knows that no store changes it.
template <class T>
void scale(std::byte* x, std::byte* y, Index bytes, const Scaling scaling) {
  using Math = typename MathOf<T>::type;
  using V = typename Math::V;
  // Stale bytes in the spare lanes could raise floating-point flags.
  store(x + bytes, V{});
  store(y + bytes, V{});
  Index at = 0;
  const auto scale_vectors = [&]<int Count>(V(&&vectors)[Count]) {
    constexpr Index size = sizeof(V);
    for (; at + (Count - 1) * size < bytes; at += Count * size) {
      MATLOOM_UNROLL
      for (int i = 0; i < Count; ++i) vectors[i] = load<V>(x + at + i * size);
      apply<Math>(vectors, scaling, [&](int i) { return load<V>(y + at + i * size); });
      MATLOOM_UNROLL
      for (int i = 0; i < Count; ++i) store(x + at + i * size, vectors[i]);
    }
  };
  scale_vectors({V{}, V{}, V{}, V{}});
  scale_vectors({V{}});
}

void conjugate_all(DType type, std::byte* numbers, Index count) {
  visit_sum(type, [&]<class T>(T) {
    if constexpr (is_complex(dtype_of<T>)) {
      auto* const values = reinterpret_cast<T*>(numbers);
      for (Index i = 0; i < count; ++i) values[i] = std::conj(values[i]);
    }
  });
}

/// Moves the axis to the end along which strands are quickest to write: C's most consecutive one,
/// unless that is short. Short rows that follow each other and share their bias become one strand.
/// Their length is then returned, and otherwise 0.
Index choose_strand(std::array<StoreAxis, 3>& axes) {
  auto& [outer, middle, inner] = axes;
  if (middle.extent > 1 && std::abs(middle.c) < std::abs(inner.c)) std::swap(middle, inner);
  constexpr Index longest_period = 128;
  const Index period = inner.extent;
  for (StoreAxis* axis : {&middle, &outer}) {
    if (period <= longest_period && axis->bias == 0 && axis->sums == inner.extent * inner.sums &&
        axis->c == inner.extent * inner.c) {
      inner.extent *= std::exchange(axis->extent, 1);
    }
  }
  if (inner.extent != period) return period;
  for (StoreAxis* axis : {&middle, &outer}) {
    if (inner.extent < short_strand && axis->extent > inner.extent) std::swap(*axis, inner);
  }
  return 0;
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

/// Numbers of the wide type, and the vector that `scale` adds after them.
struct Store::Room {
  alignas(cache_line) std::byte bytes[room_bytes + Baseline::bytes];
};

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

/// Writes strands for an epilogue with a bias or an activation. Whatever has the wide type and is
/// consecutive is used where it lies, and the rest passes through a room.
class Store::Finisher {
 public:
  /// If `period` is not 0, the bias repeats after so many elements of a strand.
  Finisher(const Store& store, const StoreAxis& strand, Index period, bool conjugate)
      : store_(store),
        strand_(strand),
        period_(period),
        wide_(store.wide_),
        conjugate_(conjugate),
        is_real_(kind_of(wide_) == Kind::real),
        widen_sums_(*store.isa_, store.sum_, wide_),
        widen_bias_(*store.isa_, store.bias_.type, wide_),
        narrow_(*store.isa_, wide_, store.output_) {}

  /// `bias` counts elements from the first item's.
  void write(const std::byte* sums, std::byte* c, Index bias) {
    const Index fits = room_bytes / size_of(wide_),
                most = period_ == 0 ? fits : round_down(fits, period_);
    for (Index done = 0; done < strand_.extent; done += most) {
      count_ = std::min(most, strand_.extent - done);
      const std::byte* from = sums + done * strand_.sums * size_of(store_.sum_);
      std::byte* to = c + done * strand_.c * size_of(store_.output_);
      const bool in_place = is_real_ && store_.output_ == wide_ && strand_.c == 1;
      const Index at = period_ == 0 ? bias + done * strand_.bias : bias;
      is_real_ ? activate(from, to, at, in_place ? to : values_.bytes) : add_bias(from, to, at);
      if (!in_place) narrow_(values_.bytes, 1, to, strand_.c, count_);
    }
  }

 private:
  /// A converted bias is kept, since the next row is likely to have the same.
  struct KeptBias {
    Room room;
    const std::byte* source = nullptr;
    Index count = 0;
  };

  void activate(const std::byte* sums, const std::byte* c, Index bias, std::byte* to) {
    const VectorKernels& vector = *store_.isa_->vector;
    const Activate* const kernels = wide_ == DType::f32 ? vector.activate_f32 : vector.activate_f64;
    const Index bytes = count_ * size_of(wide_);
    Activation activation = store_.activation_;
    const std::byte* factors = nullptr;
    if (activation == Activation::swiglu) {
      activation = Activation::silu;
      factors = scaled(factors_, sums + store_.to_factor_ * size_of(store_.sum_), c);
      if (const std::byte* terms = read_bias(factors_bias_, bias + store_.to_factors_bias_)) {
        kernels[static_cast<int>(Activation::none)](
            {factors, terms, nullptr, factors_.bytes, bytes});
        factors = factors_.bytes;
      }
    }
    kernels[static_cast<int>(activation)](
        {scaled(values_, sums, c), read_bias(bias_, bias), factors, to, bytes});
  }

  /// For integers and complex numbers, which have no activation.
  void add_bias(const std::byte* sums, const std::byte* c, Index bias) {
    store_.scale_into(values_, sums, c, {count_, strand_.sums, strand_.c}, conjugate_);
    read_bias(bias_, bias);
    visit_sum(component_of(wide_), [&]<class T>(T) {
      scale<T>(values_.bytes, bias_.room.bytes, count_ * size_of(wide_),
               {{}, {}, true, Scaling::Update::add});
    });
  }

  const std::byte* scaled(Room& room, const std::byte* sums, const std::byte* c) const {
    if (!is_plain(store_.scaling_)) {
      store_.scale_into(room, sums, c, {count_, strand_.sums, strand_.c}, false);
      return room.bytes;
    }
    if (store_.sum_ == wide_ && strand_.sums == 1) return sums;
    widen_sums_(sums, strand_.sums, room.bytes, 1, count_);
    return room.bytes;
  }

  /// Null if there is no bias.
  const std::byte* read_bias(KeptBias& kept, Index at) const {
    const Matrix& bias = store_.bias_;
    if (bias.data == nullptr) return nullptr;
    const std::byte* const first = bias.shifted(at).data;
    if (is_real_ && bias.type == wide_ && strand_.bias == 1 && period_ == 0) return first;
    std::byte* const terms = kept.room.bytes;
    if (first == kept.source && count_ == kept.count) return terms;
    const Index distinct = period_ == 0 ? count_ : period_, bytes = count_ * size_of(wide_);
    widen_bias_(first, strand_.bias, terms, 1, distinct);
    if (bias.conjugate) conjugate_all(wide_, terms, distinct);
    for (Index filled = distinct * size_of(wide_); filled < bytes; filled *= 2) {
      std::memcpy(terms + filled, terms, std::min(filled, bytes - filled));
    }
    kept.source = first;
    kept.count = count_;
    return terms;
  }

  Room values_, factors_;
  KeptBias bias_, factors_bias_;
  const Store& store_;
  StoreAxis strand_;
  Index period_;
  Index count_ = 0;  ///< of the elements at hand
  DType wide_;
  bool conjugate_;
  bool is_real_;
  Converter widen_sums_, widen_bias_, narrow_;
};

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

void Store::write_finished(const Source& sums, std::byte* c, Index bias,
                           std::array<StoreAxis, 3> axes) const {
  const Index period = choose_strand(axes);
  const auto& [outer, middle, inner] = axes;
  Finisher finisher(*this, inner, period, sums.conjugate);
  for (Index i = 0; i < outer.extent; ++i) {
    for (Index j = 0; j < middle.extent; ++j) {
      finisher.write(sums.first + (i * outer.sums + j * middle.sums) * size_of(sum_),
                     c + (i * outer.c + j * middle.c) * size_of(output_),
                     bias + i * outer.bias + j * middle.bias);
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
