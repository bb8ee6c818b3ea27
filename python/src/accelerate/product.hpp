// A product that a host library was asked for, as the cost model and the report see it.
#pragma once

#include <cstdint>

#include "core/dtype.hpp"
#include "core/integers.hpp"

namespace matloom::python::accelerate {

enum class Host : std::uint8_t { numpy, scipy, torch };

/// How A is stored. A sparse operand on the right counts as A, of the transposed product.
enum class Storage : std::uint8_t {
  dense,
  by_row,     ///< CSR, or COO that is known to be sorted
  by_column,  ///< CSC
  listed,     ///< COO in any order
};

struct Product {
  Host host;
  const char* call;  ///< such as "torch.addmm"
  DType type = DType::f32;
  Device device{};
  Index batch = 1, m = -1, n = 0, k = 0;  ///< `m` is negative if the operands were not read
  Storage storage = Storage::dense;
  Index entries = 0;         ///< of a sparse A
  bool a_by_column = false;  ///< A's columns are consecutive, and not its rows
  bool b_by_column = false;  ///< the same for B
  bool suits_blas = true;    ///< each matrix has consecutive rows or columns
  bool adds = false;         ///< a third operand is added
  int threads = 1;           ///< that the host may use, and so may we
  bool host_spins = false;   ///< the host's threads keep the cores for long after each of its calls
  void* stream = nullptr;

  /// Sets the three facts about strides, once the sizes are set.
  void note_strides(Index a_row, Index a_col, Index b_row, Index b_col) {
    const auto lies_by_row = [](Index rows, Index cols, Index row, Index col) {
      return (cols == 1 || col == 1) && (rows == 1 || row >= cols);
    };
    const bool a_by_row = lies_by_row(m, k, a_row, a_col),
               b_by_row = lies_by_row(k, n, b_row, b_col);
    a_by_column = !a_by_row && lies_by_row(k, m, a_col, a_row);
    b_by_column = !b_by_row && lies_by_row(n, k, b_col, b_row);
    suits_blas = (a_by_row || a_by_column) && (b_by_row || b_by_column);
  }
};

/// Who runs a product, and why.
struct Verdict {
  bool ours;
  const char* reason;
};

}  // namespace matloom::python::accelerate
