// A sparse operand that owns its arrays, each flush against an inaccessible page.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "matloom/sparse.hpp"
#include "selftest/maker.hpp"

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
  Place place = Place::back;
};

struct SparseArray {
  /// Keeps the order of `entries`; for CSR, their order within each row.
  SparseArray(DType type, Index rows, Index cols, std::vector<Entry> entries, SparseForm form = {});

  /// The same matrix as `operand`, with duplicates added in the widest type of their kind.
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

/// Row `r` gets `lengths[r]` entries, in random columns.
std::vector<Entry> entries_in_rows(Maker& maker, DType type, const std::vector<Index>& lengths,
                                   Index cols, Fill fill = Fill::small);

/// The ways to store a matrix that lead to different routes.
enum class Storage : std::uint8_t { csr, sorted_coo, shuffled_coo, csc, transposed_coo };
inline constexpr std::array every_storage{Storage::csr, Storage::sorted_coo, Storage::shuffled_coo,
                                          Storage::csc, Storage::transposed_coo};

/// `entries`, which are sorted by row, with a random index type, base and place.
SparseArray stored_as(Maker& maker, Storage storage, DType type, Index rows, Index cols,
                      std::vector<Entry> entries);

/// Whether the indices are valid and sorted by row.
bool may_be_trusted(const SparseOperand& s);

/// The side of a product that a sparse matrix S stands on: `S @ B`, or `A @ S.T`. Either way, a row
/// of S makes one element of C from each vector of the dense operand.
enum class Side : std::uint8_t { left, right };

/// The dense part of such a product.
struct DensePart {
  DType type;
  DType result;
  Index width;  ///< the number of vectors; if negative, the operand has one axis
  Strides strides = Strides::row_major;
  Fill fill = Fill::small;
  Dims batch{};
};

/// Random elements, scalars, layouts and conjugations around `matrix`, which the call borrows.
Call sparse_call(Maker& maker, const SparseArray& matrix, Side side, const DensePart& dense);

/// For running only: it has no dense A for the reference.
inline Call times(const SparseOperand& a, const Array& b, const Array& c,
                  const Options& options = {}) {
  return {.a = b, .b = b, .c = c, .options = options, .sparse_a = a};
}

}  // namespace matloom::test
