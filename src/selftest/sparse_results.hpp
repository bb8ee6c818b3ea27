// Cases of sparse times sparse and of sampled products, for `matloom selftest` and the tests.
#pragma once

#include <map>
#include <string>

#include "selftest/mirror.hpp"
#include "selftest/sparse_array.hpp"
#include "selftest/target.hpp"

namespace matloom::test {

/// The row and column of each entry, in the stored order.
std::vector<std::pair<Index, Index>> places_in(const SparseArray& x);

/// A check returns what was wrong, or nothing. Its `round` chooses what the case is about.
class ResultChecks {
 public:
  struct Csr {
    Array starts, cols, values;
  };

  /// `rows_of_any_shape` has so many kinds of case.
  static constexpr int shapes = 9;

  ResultChecks(Maker& maker, const Target& target, const Backend& backend)
      : maker_(maker), target_(target), backend_(backend) {}

  std::string rows_of_any_shape(int round);
  std::string into_dense(int round);
  std::string sampled_from_dense(int round);
  std::string sampled_from_sparse(int round);
  std::string product(const SparseArray& a, const SparseArray& b, DType type, Index alpha = 1);

  /// Rows of the given lengths, whose columns lie in bands of `reach`.
  SparseArray banded(DType type, const std::vector<Index>& lengths, Index cols, Index reach,
                     Fill fill = Fill::small);
  std::vector<Index> lengths(Index rows, Index usual, Index longest);
  Csr multiply(const SparseArray& a, const SparseArray& b, DType type, const Options& options = {});
  Operand placed(Mirror& gpu, const Array& x) const;

 private:
  /// A matrix's entries by row and column, with duplicates added.
  using Cells = std::map<std::pair<Index, Index>, std::complex<double>>;

  static Cells cells_of(const SparseArray& x);
  static Cells product_of(const Cells& a, const Cells& b);
  SparseOperand placed(Mirror& gpu, const SparseArray& x);
  Types any_types();
  template <class Run>
  std::string samples(const Cells& product, const SparseArray& pattern, DType type, Run run);

  Maker& maker_;
  const Target& target_;
  const Backend& backend_;
  std::vector<std::shared_ptr<detail::PreparedSparse>> prepared_;
};

}  // namespace matloom::test
