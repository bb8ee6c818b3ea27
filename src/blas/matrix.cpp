#include "blas/matrix.hpp"

#include <cstdlib>
#include <cstring>

#include "core/dtype.hpp"

namespace matloom::blas {
namespace {

std::byte* address(const Matrix& x, Index offset) {
  return static_cast<std::byte*>(const_cast<void*>(x.stored.data)) + offset * size_of(x.type);
}

}  // namespace

bool Matrix::items_are_apart(Index items) const {
  const Index stride = std::abs(stored.stride);
  if (items <= 1 || stride >= stored.ld * (lines() - 1) + length()) return true;
  return stride >= length() && stored.ld >= stride * (items - 1) + length();
}

bool Matrix::is_aligned() const {
  return reinterpret_cast<std::uintptr_t>(stored.data) % alignment_of(type) == 0;
}

Matrix Matrix::item(Index index) const {
  Matrix one = *this;
  if (stored.data != nullptr) one.stored.data = address(*this, index * stored.stride);
  return one;
}

Output Matrix::view(Index items) const {
  Output view{const_cast<void*>(stored.data),
              type,
              {items, rows, cols},
              {stored.stride, column_major() ? 1 : stored.ld, column_major() ? stored.ld : 1}};
  view.conjugate = conjugates(trans);
  return view;
}

Aligned::Aligned(const Matrix& given, Triangle triangle)
    : given_(given), aligned_(given), triangle_(triangle) {
  if (given.is_aligned()) return;
  memory_ =
      std::make_unique_for_overwrite<std::byte[]>(given.rows * given.cols * size_of(given.type));
  aligned_.stored = {memory_.get(), given.length()};
  copy(given_, aligned_);
}

void Aligned::write_back() const {
  if (memory_) copy(aligned_, given_);
}

void Aligned::copy(const Matrix& from, const Matrix& to) const {
  const bool from_diagonal = triangle_ == (from.column_major() ? Triangle::lower : Triangle::upper);
  for (Index line = 0; line < from.lines(); ++line) {
    const Index first = from_diagonal ? line : 0;
    const Index last = from_diagonal || triangle_ == Triangle::full ? from.length() : line + 1;
    std::memcpy(address(to, line * to.stored.ld + first),
                address(from, line * from.stored.ld + first), (last - first) * size_of(from.type));
  }
}

}  // namespace matloom::blas
