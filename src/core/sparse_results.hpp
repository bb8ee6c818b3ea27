// The canonical forms of a product of two sparse matrices, and of a product that is computed only
// at the entries of a pattern.
#pragma once

#include <optional>

#include "core/fail.hpp"
#include "core/problem.hpp"

namespace matloom {

/// `dense` has all but the matrices, whose indices are unchecked. Its A and B have only their
/// types, and so has a C that is sparse. Its K is 0 if alpha is, and the sums then do not count.
struct PairProblem {
  SparseOperand a;
  SparseOperand b;
  Problem dense;
};

/// Where a sparse result goes. Indices start at 0.
struct CsrArrays {
  DType index_type;
  void* row_starts;
  void* col_indices;
  void* values;
};

/// A product of two sparse matrices whose entries have been counted. It borrows their arrays.
class CountedProduct {
 public:
  virtual ~CountedProduct() = default;
  [[nodiscard]] virtual Index entries() const = 0;
  /// Each row's columns rise.
  virtual void fill(const CsrArrays& to) const = 0;
};

/// C is a row, with an element for each of the pattern's entries. The pattern is not transposed,
/// and its values are not read. A back end gets a dense A and B only if they run along K, and
/// without gaps between their lines unless they have the type of the sums.
struct SampledProblem {
  std::optional<SparseOperand> a;  ///< both or neither
  std::optional<SparseOperand> b;
  SparseOperand pattern;
  Problem dense;
};

/// For a sparse result of this type.
PairProblem make_problem(const SparseOperand& a, const SparseOperand& b, DType result,
                         const Options& options);
PairProblem make_problem(const SparseOperand& a, const SparseOperand& b, const Operand& c,
                         const Options& options);
SampledProblem make_problem(const Operand& a, const Operand& b, const SparseOperand& pattern,
                            const Operand& values, const Options& options);
SampledProblem make_problem(const SparseOperand& a, const SparseOperand& b,
                            const SparseOperand& pattern, const Operand& values,
                            const Options& options);

/// With the extents of a C that is a row of so many entries.
inline Problem as_row(Problem p, Index entries) {
  p.m = 1;
  p.n = entries;
  return p;
}

std::string describe(const PairProblem& problem);
std::string describe(const SampledProblem& problem);

/// Whether A and B are one matrix, read in one way.
bool is_square_of_one(const PairProblem& problem);

/// The type in which values are read and summed: the arithmetic type, or u32 or u64.
DType sum_type_of_entries(const Problem& problem);

/// i32 if both operands have that, and it suffices.
DType index_type_of(const PairProblem& problem, Index entries);

/// The least that a result of so many entries takes.
double result_bytes(const PairProblem& problem, double entries);

[[noreturn]] void refuse_size(const PairProblem& problem, double least_entries);

/// Calls `check`, and says in any refusal which operand it is about.
template <class Check>
auto naming(const char* operand, Check check) try {
  return check();
} catch (const Error& error) {
  if (error.kind() != Error::Kind::value) throw;
  refuse(operand, ": ", error.what());
}

}  // namespace matloom
