#include "selftest/reference.hpp"

#include <cmath>
#include <numbers>

namespace matloom::test {
namespace {

using Complex = std::complex<double>;

/// An operand as a list of matrices, one for each of C's.
struct Matrices {
  std::vector<Index> starts;
  std::vector<Index> elements;  ///< offsets from a start, in row-major order
};

/// The strides with which the first `own_rank` axes of `x` broadcast to `rank` axes.
Dims broadcast_strides(const Array& x, int own_rank, int rank) {
  Dims strides;
  for (int axis = own_rank - rank; axis < own_rank; ++axis) {
    strides.push_back(axis < 0 || x.shape[axis] == 1 ? 0 : x.strides[axis]);
  }
  return strides;
}

Matrices split(const Array& x, int matrix_rank, const Dims& batch) {
  const int own_rank = x.shape.size() - matrix_rank;
  const Dims strides = broadcast_strides(x, own_rank, batch.size());
  return {offsets_of(batch, strides), offsets_of({x.shape.begin() + own_rank, x.shape.end()},
                                                 {x.strides.begin() + own_rank, x.strides.end()})};
}

template <class T>
T as(const Number& number) {
  if constexpr (std::is_same_v<T, double>) {
    return number.value.real();
  } else if constexpr (std::is_same_v<T, Complex>) {
    return number.value;
  } else {
    return number.whole;
  }
}

template <class T>
T as(const Scalar& scalar) {
  Number number = scalar.value();
  number.whole = static_cast<std::uint64_t>(scalar.integer().value_or(0));
  return as<T>(number);
}

template <class T>
std::vector<T> read(const Array& x, const Matrices& matrices, std::size_t item,
                    std::optional<DType> cast) {
  std::vector<T> matrix;
  matrix.reserve(matrices.elements.size());
  for (const Index offset : matrices.elements) {
    Number number = load(x.dtype, x.at(matrices.starts[item] + offset));
    if (cast) number = convert(*cast, number);
    if (x.conjugate) number.value = std::conj(number.value);
    matrix.push_back(as<T>(number));
  }
  return matrix;
}

template <class T>
std::vector<T> product(const std::vector<T>& a, const std::vector<T>& b, Index m, Index n,
                       Index k) {
  std::vector<T> c(m * n);
  for (Index i = 0; i < m; ++i) {
    for (Index l = 0; l < k; ++l) {
      const T x = a[i * k + l];
      for (Index j = 0; j < n; ++j) c[i * n + j] += x * b[l * n + j];
    }
  }
  return c;
}

double magnitude(double x) { return std::abs(x); }
double magnitude(Complex x) { return std::abs(x.real()) + std::abs(x.imag()); }
double magnitude(std::uint64_t /*exact*/) { return 0; }

template <class T>
std::vector<double> magnitudes(const std::vector<T>& matrix) {
  std::vector<double> sizes;
  sizes.reserve(matrix.size());
  for (const T& x : matrix) sizes.push_back(magnitude(x));
  return sizes;
}

double unit_roundoff(DType type) { return std::ldexp(1.0, -facts_of(type).digits); }

/// The error per unit of summed magnitudes: a rounding for each term and a few for the scaling, in
/// the library's arithmetic (f32 at least) and in ours. A complex term is two real ones.
double summation_error(DType c, Index k) {
  const double theirs = std::min(unit_roundoff(c), unit_roundoff(DType::f32));
  return static_cast<double>((k + 4) * (is_complex(c) ? 2 : 1)) *
         (theirs + unit_roundoff(DType::f64));
}

bool is_written(Triangle triangle, Index i, Index j) {
  return triangle == Triangle::full || (triangle == Triangle::lower ? j <= i : i <= j);
}

/// The bias with the product's shape.
Array broadcast_bias(const Call& call, Index n) {
  const Array& bias = *call.bias;
  Dims shape = call.c.shape;
  if (call.options.activation == Activation::swiglu) shape.back() = n;
  return bias.view(shape, broadcast_strides(bias, bias.shape.size(), shape.size()));
}

/// `factor` is only used for a gate. No activation's slope is above 1.2.
Expected activate(Activation activation, Expected x, const Expected& factor, DType c) {
  const double before = x.number.value.real();
  auto value = static_cast<double>(activated(activation, before));
  if (activation != Activation::relu) {
    x.tolerance = 1.2 * x.tolerance + summation_error(c, 2) * std::abs(before);
  }
  if (activation == Activation::swiglu) {
    const double by = factor.number.value.real();
    x.tolerance =
        x.tolerance * (std::abs(by) + factor.tolerance) + std::abs(value) * factor.tolerance;
    value *= by;
  }
  return {x.offset, value, x.tolerance};
}

template <class T>
std::vector<Expected> reference_in(const Call& call) {
  const Options& options = call.options;
  const int has_rows = call.a.shape.size() > 1 ? 1 : 0;
  const int has_cols = call.b.shape.size() > 1 ? 1 : 0;
  const Index m = has_rows != 0 ? call.a.shape[call.a.shape.size() - 2] : 1;
  const Index n = has_cols != 0 ? call.b.shape.back() : 1;
  const T alpha = as<T>(options.alpha);
  const T beta = as<T>(options.beta);
  const Index k = alpha == T{} ? 0 : call.a.shape.back();
  const Dims batch(call.c.shape.begin(), call.c.shape.end() - has_rows - has_cols);
  const Matrices all_a = split(call.a, 1 + has_rows, batch);
  const Matrices all_b = split(call.b, 1 + has_cols, batch);
  const Matrices all_c = split(call.c, has_rows + has_cols, batch);
  const std::optional<Array> bias =
      call.bias ? std::optional(broadcast_bias(call, n)) : std::nullopt;
  const Matrices all_bias = bias ? split(*bias, has_rows + has_cols, batch) : Matrices{};
  const Index width = options.activation == Activation::swiglu ? n / 2 : n;  // of C
  const bool exact = call.exact && options.activation <= Activation::relu;
  const double summing = summation_error(call.c.dtype, k);
  const double storing = unit_roundoff(call.c.dtype);
  const double underflow = call.c.dtype == DType::f16 ? 0x1p-25 : 0;

  std::vector<Expected> expected;
  expected.reserve(all_c.starts.size() * all_c.elements.size());
  for (std::size_t item = 0; item < all_c.starts.size(); ++item) {
    const auto a = k == 0 ? std::vector<T>{} : read<T>(call.a, all_a, item, options.dtype);
    const auto b = k == 0 ? std::vector<T>{} : read<T>(call.b, all_b, item, options.dtype);
    const auto sums = product(a, b, m, n, k);
    const auto sizes =
        exact ? std::vector<double>{} : product(magnitudes(a), magnitudes(b), m, n, k);
    const auto terms = bias ? read<T>(*bias, all_bias, item, {}) : std::vector<T>{};
    const auto before_activation = [&](Index at, Index offset) -> Expected {
      const T old = beta == T{} ? T{} : beta * as<T>(load(call.c.dtype, call.c.at(offset)));
      const T term = bias ? terms[at] : T{}, linear = alpha * sums[at] + old;
      const double size =
          exact ? 0 : magnitude(alpha) * sizes[at] + magnitude(old) + magnitude(term);
      return {offset, bias ? linear + term : linear, summing * size};
    };
    for (Index at = 0; at < m * width; ++at) {
      const Index i = at / width, j = at % width;
      if (!is_written(options.triangle, i, j)) continue;
      const Index offset = all_c.starts[item] + all_c.elements[at];
      Expected x = before_activation(i * n + j, offset);
      if (options.activation != Activation::none) {
        x = activate(options.activation, x, before_activation(i * n + j + n - width, offset),
                     call.c.dtype);
      }
      if (!exact) x.tolerance += storing * magnitude(x.number.value) + underflow;
      expected.push_back(x);
    }
  }
  return expected;
}

}  // namespace

long double activated(Activation activation, long double x) {
  using std::numbers::pi_v, std::numbers::sqrt2_v;
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return x / 2 * std::erfc(-x / sqrt2_v<long double>);
    case Activation::gelu_tanh:
      return x / (1 + std::exp(-std::sqrt(8 / pi_v<long double>) * (x + 0.044715L * x * x * x)));
    default: return x / (1 + std::exp(-x));
  }
}

std::vector<Expected> reference(const Call& call) {
  switch (kind_of(call.c.dtype)) {
    case Kind::complex: return reference_in<Complex>(call);
    case Kind::real: return reference_in<double>(call);
    default: return reference_in<std::uint64_t>(call);  // a bool is a count that is not zero
  }
}

}  // namespace matloom::test
