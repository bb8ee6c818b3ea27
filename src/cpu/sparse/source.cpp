#include "cpu/sparse/source.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "cpu/convert.hpp"
#include "cpu/shares.hpp"

namespace matloom::cpu {

const StripKernels& kernels_for(const SparseFormat& format, Index bytes) {
  const StripKernels* widest = format.widths;
  for (const StripKernels& x : std::span(format.widths, format.count)) {
    if (x.or_less ? x.bytes >= bytes : x.bytes == bytes) return x;
    if (!x.or_less && x.bytes < bytes) widest = &x;
  }
  return *widest;
}

void LongRows::add(const CompressedRows& matrix, Index row, Index longest) {
  const Index first = matrix.start(row), length = matrix.start(row + 1) - first;
  const Index count = ceil_div(length, longest);
  rows_.push_back(row);
  starts_.push_back(std::ssize(pieces_));
  for (Index i = 0; i < count; ++i) {
    const Index from = share_start(length, i, count);
    pieces_.push_back({first + from, share_start(length, i + 1, count) - from});
  }
  entries_ += length;
}

void LongRows::finish(const CompressedRows& matrix, DType type, const Isa& isa) {
  const Index count = std::ssize(pieces_);
  if (count == 0) return;
  starts_.push_back(count);
  std::vector<std::pair<Index, Index>> by_column(count);
  for (Index i = 0; i < count; ++i) by_column[i] = {matrix.stored_col(pieces_[i].first), i};
  std::ranges::sort(by_column);
  const std::vector<Piece> by_row = pieces_;
  slots_.resize(count);
  for (Index slot = 0; slot < count; ++slot) {
    pieces_[slot] = by_row[by_column[slot].second];
    slots_[by_column[slot].second] = slot;
  }
  bunch_pieces();
  ones_ = allocate_array(count, size_of(piece_type(type)));
  constexpr std::byte one{1};
  Converter(isa, DType::u8, piece_type(type))(&one, 0, ones_.get(), 1, count);
}

/// Groups the pieces of a row that has too many for one chain into bunches. The row then adds up
/// the bunches' sums.
void LongRows::bunch_pieces() {
  constexpr Index most = longest_chain / 4, least_bunch = 256;
  Index kept = 0;
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    const Index first = std::exchange(starts_[row], kept), count = starts_[row + 1] - first;
    if (count <= most) {
      for (Index i = 0; i < count; ++i) slots_[kept++] = slots_[first + i];
      continue;
    }
    if (bunch_starts_.empty()) bunch_starts_.push_back(0);
    const Index before = std::ssize(bunch_slots_), bunches = std::min(count / least_bunch, most);
    bunch_slots_.insert(bunch_slots_.end(), slots_.begin() + first, slots_.begin() + first + count);
    for (Index i = 1; i <= bunches; ++i) {
      slots_[kept++] = partial_sums();
      bunch_starts_.push_back(before + share_start(count, i, bunches));
    }
  }
  starts_.back() = kept;
  slots_.resize(kept);
}

RowRun LongRows::bunch_sums(Index first, Index count) const {
  return {&bunch_starts_[first],
          bunch_slots_.data(),
          ones_.get(),
          0,
          count,
          std::ssize(bunch_slots_),
          0};
}

RowRun LongRows::sums(Index first, Index count) const {
  return {&starts_[first], slots_.data(), ones_.get(), 0, count, std::ssize(slots_), 0};
}

}  // namespace matloom::cpu
