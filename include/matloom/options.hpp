// Everything about a product other than its three operands.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "matloom/error.hpp"
#include "matloom/types.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// alpha or beta: an integer, a real or a complex number, or a pointer to one in GPU memory.
class Scalar {
 public:
  template <std::integral T>
  constexpr Scalar(T value)
      : value_(static_cast<double>(value)), integer_(static_cast<std::int64_t>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : Scalar(std::complex<double>(static_cast<double>(value))) {}
  template <std::floating_point T>
  constexpr Scalar(std::complex<T> value) : value_(value) {
    const double real = value_.real();
    if (value_.imag() == 0 && real >= -0x1p63 && real < 0x1p63 &&
        static_cast<double>(static_cast<std::int64_t>(real)) == real) {
      integer_ = static_cast<std::int64_t>(real);
    }
  }

  /// A value that the kernel reads when it runs, from the operands' GPU. `T` must be the type in
  /// which the product is summed.
  template <Element T>
  static constexpr Scalar on_device(const T* pointer) {
    if (pointer == nullptr) throw Error(Error::Kind::value, "the pointer to alpha or beta is null");
    Scalar scalar{0.5};  // neither 0 nor 1, so nothing on the host takes a short cut
    scalar.pointer_ = pointer;
    scalar.pointee_ = dtype_of<T>;
    return scalar;
  }

  /// The value of a host scalar.
  [[nodiscard]] constexpr std::complex<double> value() const { return value_; }
  /// The exact value, modulo 2^64, of a host scalar that is a whole number.
  [[nodiscard]] constexpr std::optional<std::int64_t> integer() const { return integer_; }
  /// Null for a host scalar.
  [[nodiscard]] constexpr const void* pointer() const { return pointer_; }
  [[nodiscard]] constexpr DType pointee() const { return pointee_; }

 private:
  std::complex<double> value_;
  std::optional<std::int64_t> integer_;
  const void* pointer_ = nullptr;
  DType pointee_ = DType::f64;
};

/// The part of a square C that is read and written. Both triangles include the diagonal.
enum class Triangle : std::uint8_t { full, lower, upper };

/// What a product may trade for speed: `tf32` and `split` are for f32 on a GPU, and `int8` rounds A
/// to bytes beside a quantised B on a CPU. Where a mode does not apply the full path runs, and the
/// plan shows which does.
enum class Precision : std::uint8_t { full, tf32, split, int8 };

/// A function of each element of a real result. `swiglu` takes the first half of the product's
/// columns as gates and the second as their factors, and gives `silu(gate) * factor`, so C has half
/// the columns.
enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu, swiglu };

namespace detail {
/// True if `T` was deduced from an rvalue that owns its memory. Eigen's dense and sparse types own
/// memory if they are their own `PlainObject`, which maps, blocks and transposes are not.
template <class T>
concept EigenTemporary = std::is_base_of_v<typename T::PlainObject, T>;
}  // namespace detail

/// A borrowed dense array, or none.
struct OptionalArray : std::optional<Operand> {
  constexpr OptionalArray() noexcept : optional(std::nullopt) {}
  constexpr OptionalArray(std::nullopt_t /*none*/) noexcept : OptionalArray() {}
  template <std::convertible_to<Operand> Array>
  constexpr OptionalArray(const Array& array) : optional(std::in_place, array) {}
  /// A temporary Eigen matrix could be freed before its options are used: give it a name.
  template <detail::EigenTemporary Array>
  OptionalArray(Array&& array) = delete;  // NOLINT(bugprone-forwarding-reference-overload)
};

/// What an operand's elements are multiplied by: nothing, a number, or a borrowed real array on the
/// operand's device. An array has no axes, or at least two. Along each of the last two its extent
/// is 1, the operand's, or the number of the operand's blocks of 128.
struct Scale {
  constexpr Scale() noexcept : number(std::nullopt) {}
  constexpr Scale(double value) noexcept : number(value) {}
  template <std::convertible_to<Operand> Array>
  constexpr Scale(const Array& values) : array(values) {}
  template <detail::EigenTemporary Array>
  Scale(Array&& values) = delete;  // NOLINT(bugprone-forwarding-reference-overload)

  constexpr explicit operator bool() const { return number || array; }

  std::optional<double> number;
  OptionalArray array;
};

/// C = activation(alpha * (scale_a * A) @ (scale_b * B) + beta * C + bias), in the type of the sums
/// and rounded once.
struct Options {
  /// Whose kernels multiply: matloom's, or those of the system's BLAS, which is loaded on first
  /// use.
  enum class Backend : std::uint8_t { native, vendor };

  Scalar alpha = 1;  ///< 0 never reads A or B
  Scalar beta = 0;   ///< 0 never reads C
  /// Casts each element of A and B to this type as it is read.
  std::optional<DType> dtype{};
  Triangle triangle = Triangle::full;
  Precision precision = Precision::full;
  /// A row of C gets the same bits whatever M, the batch size and the row's position are.
  bool batch_invariant = false;
  /// The `cudaStream_t`, `hipStream_t` or `sycl::queue*` on which a device's product is ordered.
  /// A SYCL queue that is out of order does not order it after the caller's own commands.
  void* stream = nullptr;
  Backend backend = Backend::native;
  OptionalArray bias{};  ///< on the operands' device, with a shape that broadcasts to the product's
  Activation activation = Activation::none;
  Scale scale_a{};
  Scale scale_b{};
};

}  // namespace matloom
