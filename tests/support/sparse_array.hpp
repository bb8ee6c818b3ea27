// A sparse operand that owns its arrays, each flush against an inaccessible page.
#pragma once

#include <vector>

#include "matloom/sparse.hpp"
#include "support/maker.hpp"

namespace matloom::test {

struct Entry {
  Index row;
  Index col;
  Number value;
};

struct SparseForm {
  SparseOperand::Format format = SparseOperand::Format::coo;
  DType index_type = DType::i32;
  int base = 0;
};

struct SparseArray {
  /// Keeps the order of `entries`; for CSR, their order within each row.
  SparseArray(DType type, Index rows, Index cols, std::vector<Entry> entries, SparseForm form = {});

  /// The same matrix, with duplicates added in the widest type of their kind.
  [[nodiscard]] Array dense() const;

  /// The contents of all three arrays.
  [[nodiscard]] std::vector<std::byte> bits() const;

  Array row_data;
  Array col_indices;
  Array values;
  SparseOperand operand;

 private:
  std::vector<Entry> entries_;
};

/// Random entries, duplicates among them, in a random form. Some rows are empty and some crowded.
SparseArray random_sparse(Maker& maker, DType type, Index rows, Index cols, Index count,
                          Fill fill = Fill::small);

}  // namespace matloom::test
