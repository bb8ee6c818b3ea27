// Calls whose operands are packed, scaled, fp8 or in groups. Each has plain operands too, with the
// same product, by which it is judged. Their numbers are small integers, so no sum is rounded.
#pragma once

#include "selftest/maker.hpp"

namespace matloom::test {

struct Encodings {
  bool packs = false;    ///< B is packed, and perhaps quantised
  bool narrows = false;  ///< operands may be fp8 or bytes, and may have scales
  Index groups = -1;     ///< if it is not negative, the product is grouped
  /// If set, the operands are such as a matrix engine takes: A has this type, B is quantised or of
  /// the same kind, and no scale changes with each step of K.
  std::optional<DType> input{};
  bool bare = false;  ///< the epilogue is at most a row as the bias
  /// B is quantised, and `Precision::int8` may round A, whose values that leaves as they are.
  bool rounds = false;
};

/// `type` is the result's, and is real or complex.
Call encoded_call(Maker& maker, DType type, Sizes sizes, Encodings encodings, Strides strides,
                  const Dims& batch = {});

}  // namespace matloom::test
