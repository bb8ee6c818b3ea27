// A product to be tested.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "matloom/options.hpp"
#include "matloom/sparse.hpp"
#include "selftest/array.hpp"

namespace matloom::test {

struct Types {
  DType a;
  DType b;
  DType c;

  constexpr Types(DType all) : a(all), b(all), c(all) {}
  constexpr Types(DType left, DType right, DType result) : a(left), b(right), c(result) {}
};

/// The arrays of a call whose operands are not plain; see encoded.hpp and tensors.hpp.
struct Given {
  Array a;
  Array b;
  Array c;
  std::optional<Array> bias;
  std::optional<Array> scale_a;
  std::optional<Array> scale_b;
  std::optional<Array> offsets;  ///< of a grouped product
  std::string subscripts{};      ///< of a contraction
};

struct Call {
  Array a;
  Array b;
  Array c;
  Options options{};
  /// No sum is rounded before it is stored to C, so there is one right answer.
  bool exact = true;
  /// On a GPU, alpha and beta are given as pointers to its memory.
  bool scalars_on_device = false;
  /// What the library is given in place of `a` or `b`, which then holds the same matrix.
  std::optional<SparseOperand> sparse_a{};
  std::optional<SparseOperand> sparse_b{};
  std::shared_ptr<detail::PreparedSparse> prepared{};  ///< what either of them borrows
  std::optional<Array> bias{};                         ///< becomes `Options::bias`
  std::optional<Given> given{};  ///< what the library gets in place of all these arrays
};

}  // namespace matloom::test
