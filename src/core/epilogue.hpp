// What happens to a sum on its way into C. One store applies it on CPUs (cpu/store.hpp) and one on
// GPUs (gpu/device/store.hpp). Planners that have a shorter way for a simple epilogue ask the
// predicates here, so that they notice whatever is added to it.
#pragma once

#include "matloom/options.hpp"

namespace matloom {

inline bool is_zero(const Scalar& scalar) { return scalar.value() == 0.0; }
inline bool is_one(const Scalar& scalar) { return scalar.value() == 1.0; }

/// C = alpha * sum + beta * C, rounded once to `output`, for the elements in `triangle`.
struct Epilogue {
  Scalar alpha = 1;
  Scalar beta = 0;
  DType output = DType::f32;  ///< the type of C's elements
  Triangle triangle = Triangle::full;

  /// Whether an element of C is alpha times its sum plus beta times its old value, and nothing
  /// else. Only then may code other than a store write C: a BLAS, or a kernel that adds each block
  /// of K to it.
  [[nodiscard]] bool is_linear() const { return true; }
  /// Whether all elements are treated alike, so that rows and columns may be renumbered.
  [[nodiscard]] bool is_uniform() const { return triangle == Triangle::full; }
  /// Whether the sums are not needed, so that A and B must not be read.
  [[nodiscard]] bool ignores_sums() const { return is_zero(alpha); }
  /// Whether an element of C stays as it is if it gets no terms.
  [[nodiscard]] bool only_accumulates() const { return is_linear() && is_one(beta); }
  /// Whether an element of C is just alpha times its sum. A beta on a device counts as not zero.
  [[nodiscard]] bool only_scales() const { return is_linear() && is_zero(beta); }
  /// Whether a sum is only rounded.
  [[nodiscard]] bool is_identity() const { return only_scales() && is_one(alpha); }

  /// Makes it the epilogue of C's transpose.
  void transpose() {
    if (triangle == Triangle::full) return;
    triangle = triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
  }
};

}  // namespace matloom
