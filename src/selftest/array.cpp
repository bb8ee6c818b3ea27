#include "selftest/array.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace matloom::test {
namespace {

constexpr Index guard_bytes = 256;  // the widest row of a register tile

std::uint64_t poison_for(DType type) {
  switch (type) {
    case DType::f16: return 0x7c01'7c01'7c01'7c01;
    case DType::bf16: return 0x7f81'7f81'7f81'7f81;
    case DType::f32:
    case DType::c64: return 0x7f81'0001'7f81'0001;
    case DType::f64:
    case DType::c128: return 0x7ff1'0000'0000'0001;
    default: return 0xa5a5'a5a5'a5a5'a5a5;
  }
}

bool has_bit(unsigned mask, int bit) { return bit < 32 && (mask >> bit & 1U) != 0; }

}  // namespace

Dims strides_for(const Dims& shape, const Layout& layout) {
  const int rank = shape.size();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank >= 2) {
    if (layout.column_major) std::swap(order[rank - 2], order[rank - 1]);
    std::rotate(order.begin(), order.begin() + layout.rotate % rank, order.end());
  }
  Dims strides = shape;
  Index step = layout.step;
  for (int i = rank - 1; i >= 0; --i) {
    const int axis = order[i];
    strides[axis] = 0;
    if (has_bit(layout.repeated, rank - 1 - axis)) continue;
    strides[axis] = has_bit(layout.reversed, rank - 1 - axis) ? -step : step;
    step = round_up(step * std::max<Index>(shape[axis], 1) + layout.pad, layout.align);
  }
  return strides;
}

std::vector<Index> offsets_of(const Dims& shape, const Dims& strides) {
  std::vector<Index> offsets{0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<Index> longer;
    longer.reserve(offsets.size() * shape[axis]);
    for (const Index offset : offsets) {
      for (Index i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Array::Array(DType type, const Dims& extents, const Dims& steps, Place place)
    : Output(nullptr, type, extents, steps) {
  const Index size = size_of(type);
  Index below = 0;
  Index above = 0;
  if (std::ranges::find(shape, 0) == shape.end()) {
    above = size;
    for (int axis = 0; axis < shape.size(); ++axis) {
      (strides[axis] < 0 ? below : above) += (shape[axis] - 1) * std::abs(strides[axis]) * size;
    }
  }
  const Index bytes = round_up(below + above + 2 * guard_bytes, 64);
  pages = Pages::borrow(bytes);
  memory = place == Place::back ? pages->bytes().last(bytes) : pages->bytes().first(bytes);
  const std::uint64_t poison = poison_for(type);
  for (Index i = 0; i < bytes; i += sizeof poison) std::memcpy(&memory[i], &poison, sizeof poison);
  data = memory.data() + (place == Place::front ? below
                          : place == Place::back
                              ? bytes - above
                              : below + guard_bytes + (place == Place::inside ? size : 0));
}

Array Array::view(const Dims& extents, const Dims& steps, Index offset) const {
  Array other = *this;
  other.data = at(offset);
  other.shape = extents;
  other.strides = steps;
  return other;
}

Array Array::with(const std::vector<Number>& numbers) const {
  std::size_t next = 0;
  for (const Index offset : offsets_of(shape, strides)) {
    store(dtype, at(offset), numbers[next]);
    if (++next == numbers.size()) next = 0;
  }
  return *this;
}

Values Array::values() const {
  Values all;
  for (const Index offset : offsets_of(shape, strides)) {
    all.push_back(load(dtype, at(offset)).value);
  }
  return all;
}

std::vector<std::byte> Array::bits() const {
  std::vector<std::byte> all;
  for (const Index offset : offsets_of(shape, strides)) {
    all.insert(all.end(), at(offset), at(offset + 1));
  }
  return all;
}

}  // namespace matloom::test
