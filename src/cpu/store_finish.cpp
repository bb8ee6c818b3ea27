// The part of the store that adds a bias and applies an activation.
#include <array>
#include <cstring>
#include <utility>

#include "cpu/store.hpp"
#include "cpu/store_arithmetic.hpp"

namespace matloom::cpu {
namespace {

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

}  // namespace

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

}  // namespace matloom::cpu
