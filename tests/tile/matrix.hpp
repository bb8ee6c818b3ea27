// A matrix of any tile type in poisoned memory, and the arithmetic that says what it should hold.
#pragma once

#include <string>
#include <vector>

#include "check.hpp"

namespace matloom::test {

/// How a matrix lies in memory. Its stride is `direction` × (the length of a line + `gap`).
struct Placement {
  const char* name;
  int direction;
  int gap;
  int guard;  ///< elements before and after; without any, a sanitizer sees a stray read
};

/// Bounds for `load` and `store`: so many halves of the tile's extent, plus `more`.
struct Bound {
  int halves;
  std::ptrdiff_t more;
};
struct Bounds {
  const char* name;
  bool checked;
  Bound rows, columns;
};

class Matrix {
 public:
  /// Every byte starts as poison, which is a NaN in the floating-point types. Only elements within
  /// the bounds have memory.
  Matrix(const TileInfo& tile, const Placement& placement, const Bounds& bounds);

  [[nodiscard]] const TileInfo& tile() const { return tile_; }
  Access access();

  /// Outside the bounds, elements are zero and stay so. `value` must be exact in the type.
  [[nodiscard]] double get(int row, int column) const;
  void set(int row, int column, double value);

  /// Describes the first element, gap or guard that differs, or is empty. Any NaN but poison
  /// matches any other.
  [[nodiscard]] std::string difference_from(const Matrix& expected) const;

 private:
  [[nodiscard]] bool inside(int row, int column) const;
  [[nodiscard]] std::ptrdiff_t index_of(int row, int column) const;
  [[nodiscard]] double at(std::ptrdiff_t index) const;

  TileInfo tile_;
  int size_;
  Access access_{};
  std::vector<std::byte> bytes_;
};

bool is_integer(TileType type);

/// What `copy` should make of `value`, worked out without the code under test.
double converted(TileType to, TileType from, double value);

}  // namespace matloom::test
