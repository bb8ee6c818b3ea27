#include "cpu/contraction/slices.hpp"

#include <algorithm>
#include <cstdlib>

#include "cpu/costs.hpp"

namespace matloom::cpu {
namespace {

/// The roles of a matrix's rows and columns.
std::pair<Role, Role> matrix_roles(Side side) {
  return {side.lacks == Role::row ? Role::sum : Role::row,
          side.lacks == Role::col ? Role::sum : Role::col};
}

/// A type of this size whose bits a `Converter` only copies.
DType raw_type(int bytes) {
  using enum DType;
  return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : bytes == 8 ? u64 : c128;
}

StoreAxis moved(const StoreAxis& at, const StoreAxis& axis, Index steps) {
  return {0, at.sums + steps * axis.sums, at.c + steps * axis.c, at.bias + steps * axis.bias};
}

void prefetch(const std::byte* first, Index bytes) {
  for (Index done = 0; done < bytes; done += cache_line) __builtin_prefetch(first + done, 0, 2);
  __builtin_prefetch(first + bytes - 1, 0, 2);
}

}  // namespace

Dense::Dense(const BoxAxes& box, Side side, Index element_bytes) {
  const auto [rows, cols] = matrix_roles(side);
  row = box_extent(box, cols);
  if (row * element_bytes >= 4 * cache_line) row = odd_lines(row * element_bytes) / element_bytes;
  item = box_extent(box, rows) * row;
  bytes = box_extent(box, Role::item) * item * element_bytes;
}

Slices::Slices(const BoxAxes& box, Side side, const Dense& dense) {
  std::array<Index, 4> next{dense.item, 1, 1, 1};
  next[static_cast<int>(matrix_roles(side).first)] = dense.row;
  for (auto axis = box.rbegin(); axis != box.rend(); ++axis) {
    if (axis->box == 1 || axis->role == side.lacks) continue;
    Index& stride = next[static_cast<int>(axis->role)];
    const StoreAxis x{axis->box, stride, *axis.*side.stride,
                      side.lacks == Role::sum ? axis->bias : 0};
    stride *= axis->box;
    StoreAxis* const last = others_.empty() ? nullptr : &others_.back();
    if (last != nullptr && x.sums == last->sums * last->extent && x.c == last->c * last->extent &&
        x.bias == last->bias * last->extent) {
      last->extent *= x.extent;
    } else {
      others_.push_back(x);
    }
  }
  const auto take_first = [&] {
    const StoreAxis first = others_.front();
    others_.erase(others_.begin());
    return first;
  };
  if (!others_.empty()) inner_ = take_first();
  std::ranges::sort(others_, {}, [](const StoreAxis& x) { return std::abs(x.c); });
  if (!others_.empty()) second_ = take_first();
}

template <class Visit>
void Slices::for_each(const std::byte* operand, Index element_bytes, Visit visit) const {
  const bool along_inner = std::abs(inner_.c) == 1;
  const StoreAxis &run = along_inner ? inner_ : second_, &across = along_inner ? second_ : inner_;
  const Index run_bytes = run.extent * element_bytes;
  // The hardware finds long runs by itself. Short ones are moved in bands, each of which asks for
  // the next, so that memory is busy while the core is.
  const bool prefetches = run.c == 1 && run_bytes <= KiB;
  const Index band = prefetches ? round_up(ceil_div(4 * KiB, run_bytes), 16) : across.extent;
  Index places[max_rank] = {};
  for (StoreAxis at{}, next{};; at = next) {
    std::size_t axis = 0;
    for (; axis < others_.size(); ++axis) {
      const StoreAxis& x = others_[axis];
      const bool wraps = ++places[axis] == x.extent;
      next = moved(next, x, wraps ? 1 - x.extent : 1);
      if (!wraps) break;
      places[axis] = 0;
    }
    for (Index done = 0; done < across.extent; done += band) {
      const bool is_last = done + band >= across.extent;
      const Index ahead = is_last ? next.c : at.c + (done + band) * across.c;
      const Index runs = std::min(band, across.extent - (is_last ? 0 : done + band));
      for (Index i = 0; prefetches && i < runs; ++i)
        prefetch(operand + (ahead + i * across.c) * element_bytes, run_bytes);
      const Index count = std::min(band, across.extent - done);
      visit(moved(at, across, done), along_inner ? count : run.extent,
            along_inner ? run.extent : count);
    }
    if (axis == others_.size()) return;
  }
}

void Slices::gather(const Isa& isa, const std::byte* from, DType type, std::byte* to) const {
  const int size = size_of(type);
  const Converter copy(isa, raw_type(size), raw_type(size));
  const bool turns = size >= 4 && inner_.c != 1 && second_.c == 1;
  for_each(from, size, [&](const StoreAxis& at, Index rows, Index cols) {
    const std::byte* const source = from + at.c * size;
    std::byte* const target = to + at.sums * size;
    if (turns)
      return transposer(isa, size)(source, inner_.c * size, target, second_.sums * size, cols,
                                   rows);
    for (Index i = 0; i < rows; ++i)
      copy(source + i * second_.c * size, inner_.c, target + i * second_.sums * size, 1, cols);
  });
}

void Slices::store(const Isa& isa, const std::byte* sums, DType sum, Problem p) const {
  p.c.row = second_.c;
  p.c.col = inner_.c;
  p.epilogue.bias.row = second_.bias;
  p.epilogue.bias.col = inner_.bias;
  const Store writer(isa, p, sum);
  for_each(p.c.data, size_of(p.c.type), [&](const StoreAxis& at, Index rows, Index cols) {
    writer.write_whole(sums + at.sums * size_of(sum), second_.sums, {p.c.shifted(at.c), at.bias},
                       {0, 0, rows, cols});
  });
}

}  // namespace matloom::cpu
