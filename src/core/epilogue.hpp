// What happens to a sum on its way into C. One store applies it on CPUs (cpu/store.hpp) and one on
// GPUs (gpu/device/store.hpp). Planners that have a shorter way for a simple epilogue ask the
// predicates here, so that they notice whatever is added to it.
#pragma once

#include <tuple>

#include "core/matrix.hpp"
#include "matloom/options.hpp"

namespace matloom {

inline bool is_zero(const Scalar& scalar) { return scalar.value() == 0.0; }
inline bool is_one(const Scalar& scalar) { return scalar.value() == 1.0; }

/// In the order of `Activation`.
inline constexpr const char* activation_names[] = {"none",      "relu", "gelu",
                                                   "gelu_tanh", "silu", "swiglu"};

inline const char* name_of(Activation x) { return activation_names[static_cast<int>(x)]; }

/// C = activation(alpha * sum + beta * C + bias), rounded once to `output`, for the elements in
/// `triangle`.
struct Epilogue {
  Scalar alpha = 1;
  Scalar beta = 0;
  DType output = DType::f32;  ///< the type of C's elements
  Triangle triangle = Triangle::full;
  Activation activation = Activation::none;
  /// Without data if there is none. Its stride along an axis of extent 1 is 0.
  Matrix bias{nullptr, 0, 0, DType::f32, DType::f32, false};

  [[nodiscard]] bool has_bias() const { return bias.data != nullptr; }
  /// Whether an element of C comes from two sums, a gate and its factor. See `Problem`.
  [[nodiscard]] bool has_gate() const { return activation == Activation::swiglu; }
  /// How many items of the batch make one matrix of C.
  [[nodiscard]] Index items_per_result() const { return has_gate() ? 2 : 1; }

  /// Whether an element of C is alpha times its sum plus beta times its old value, and nothing
  /// else. Only then may code other than a store write C: a BLAS, or a kernel that adds each block
  /// of K to it.
  [[nodiscard]] bool is_linear() const { return !has_bias() && activation == Activation::none; }
  /// Whether all elements are treated alike, so that rows and columns may be renumbered.
  [[nodiscard]] bool is_uniform() const { return triangle == Triangle::full && !has_bias(); }
  /// Whether the sums are not needed, so that A and B must not be read.
  [[nodiscard]] bool ignores_sums() const { return is_zero(alpha); }
  /// Whether an element of C stays as it is if it gets no terms.
  [[nodiscard]] bool only_accumulates() const { return is_linear() && is_one(beta); }
  /// Whether an element of C is just alpha times its sum. A beta on a device counts as not zero.
  [[nodiscard]] bool only_scales() const { return is_linear() && is_zero(beta); }
  /// The same, by an alpha that the host knows, and that is not zero even as a float.
  [[nodiscard]] bool scales_by_constant() const {
    return only_scales() && alpha.pointer() == nullptr &&
           static_cast<float>(std::abs(alpha.value())) != 0;
  }
  /// Whether a sum is only rounded.
  [[nodiscard]] bool is_identity() const { return only_scales() && is_one(alpha); }

  /// All that a planner may read of it. Epilogues that agree in this can share a plan.
  [[nodiscard]] auto traits() const {
    const auto of = [](const Scalar& x) {
      return std::tuple(is_zero(x), is_one(x), x.value().imag() == 0, x.pointer() == nullptr);
    };
    return std::tuple(of(alpha), of(beta), output, triangle, activation, has_bias());
  }

  /// Calls `visit(name, pointer, type)` for all that a kernel reads from the device's memory.
  template <class Visit>
  void for_each_pointer(Visit visit) const {
    if (alpha.pointer() != nullptr) visit("alpha", alpha.pointer(), alpha.pointee());
    if (beta.pointer() != nullptr) visit("beta", beta.pointer(), beta.pointee());
    if (has_bias()) visit("the bias", bias.data, bias.type);
  }

  /// Makes it the epilogue of C's transpose.
  void transpose() {
    bias = bias.transposed();
    if (triangle == Triangle::full) return;
    triangle = triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
  }
};

}  // namespace matloom
