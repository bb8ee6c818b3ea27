// What passes between the kernels, which are templates and touch tiles, and the code that feeds and
// judges them, which is compiled once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "matloom/tile/common.hpp"
#include "matloom/tile/table.hpp"

namespace matloom::test {

/// The memory of one load or store.
struct Access {
  std::byte* block;  ///< all that is allocated, guard bands included
  int bytes;
  int origin;  ///< of the first element, in bytes
  std::ptrdiff_t stride;
  bool bounded;
  std::ptrdiff_t rows, columns;
};

enum class Step : std::uint8_t {
  mad,
  mad_in_place,
  convert,
  fill_zero,
  fill,
  apply,
  apply_at,
  apply_const,
  packed,
  construct,
  assign,
};

/// The arguments of one run of a kernel.
struct Job {
  static constexpr int most = 7;
  Step step;
  Access at[most];
};

struct TileInfo {
  TileType type;
  int rows, columns;
  Layout layout;
  int packed_size;
};

/// One instance of a kernel of kernels.hpp, which says what its tiles and accesses are.
struct Check {
  enum class Kind : std::uint8_t { product, conversion, elementwise };

  Kind kind;
  Arch arch;
  TileInfo tiles[4];
  void (*run)(const Job&);
};
using Checks = std::vector<Check>;

/// Runs each kernel with every kind of stride, alignment and bound, and reports to GoogleTest.
void verify(const Checks& checks);

/// What the elementwise kernel does, in numbers that every type holds.
inline constexpr int fill_value = 7;
MATLOOM_HOST_DEVICE constexpr int mark(int row, int column) { return (row * 37 + column) % 101; }

}  // namespace matloom::test
