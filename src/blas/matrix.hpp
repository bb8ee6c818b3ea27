// The matrices that the BLAS's arguments describe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "blas/products.hpp"
#include "matloom/options.hpp"
#include "matloom/view.hpp"

namespace matloom::blas {

using Index = std::int64_t;

inline bool transposes(char trans) { return trans == 'T' || trans == 'C'; }
inline bool conjugates(char trans) { return trans == 'C' || trans == 'R'; }

/// op(X), which has `rows` and `cols`.
struct Matrix {
  DType type;
  Stored stored;
  char layout;
  char trans;
  Index rows;
  Index cols;

  [[nodiscard]] bool column_major() const { return (layout == 'C') != transposes(trans); }
  /// How many elements are contiguous, and how many such lines there are.
  [[nodiscard]] Index length() const { return column_major() ? rows : cols; }
  [[nodiscard]] Index lines() const { return column_major() ? cols : rows; }

  /// Whether the items follow one another, or lie side by side within the leading dimension.
  [[nodiscard]] bool items_are_apart(Index items) const;
  [[nodiscard]] bool is_aligned() const;
  [[nodiscard]] Matrix item(Index index) const;
  [[nodiscard]] Output view(Index items = 1) const;
};

/// `matmul` refuses a misaligned matrix, and the BLAS does not. This is the matrix itself if it is
/// aligned, and otherwise an aligned copy.
class Aligned {
 public:
  /// Only `triangle` is ever read or written.
  explicit Aligned(const Matrix& given, Triangle triangle = Triangle::full);

  [[nodiscard]] const Matrix& matrix() const { return aligned_; }
  void write_back() const;

 private:
  void copy(const Matrix& from, const Matrix& to) const;

  Matrix given_;
  Matrix aligned_;
  Triangle triangle_;
  std::unique_ptr<std::byte[]> memory_;
};

}  // namespace matloom::blas
