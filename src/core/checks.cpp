#include "core/checks.hpp"

#include <algorithm>
#include <complex>

#include "core/fail.hpp"
#include "core/overlap.hpp"

namespace matloom {
namespace {

/// No process can address more. The bits above leave the planners room to round and scale a size.
constexpr Index most_bytes = Index{1} << 56;

void check_dtype(const char* name, DType type) {
  if (is_fp8(type)) {
    fail(Error::Kind::type, name, " cannot be ", type,
         ": fp8 is for the A and B of a dense product");
  }
  if (static_cast<int>(type) >= dtype_count) {
    fail(Error::Kind::type, name, " has the unknown element type ", static_cast<int>(type));
  }
}

void check_pointer(const char* name, const char* part, const void* data, DType type) {
  if (data == nullptr) refuse(name, "'s ", part, " pointer is null");
  if ((reinterpret_cast<std::uintptr_t>(data) & (alignment_of(type) - 1)) != 0) {
    refuse(name, "'s ", part, " pointer ", data, " is not aligned for ", type);
  }
}

}  // namespace

void check_operand(const char* name, const Operand& operand, Forms forms) {
  const Dims& shape = operand.shape;
  if (forms == Forms::plain || !is_fp8(operand.dtype)) check_dtype(name, operand.dtype);
  if (operand.encoding.bits != 0 && (forms != Forms::packed || shape.size() < 2 ||
                                     operand.strides != detail::row_major_strides(shape))) {
    refuse(name, " is a packed matrix, which can only be the whole B of a dense product");
  }
  if (shape.size() != operand.strides.size()) {
    refuse(name, " has shape ", shape, " but strides ", operand.strides);
  }
  Index bytes = size_of(operand.dtype);
  Index reach = 1;
  bool overflow = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) refuse(name, " has a negative extent in its shape ", shape);
    if (shape[axis] <= 1) continue;
    Index span = 0;
    overflow |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
    overflow |= __builtin_mul_overflow(shape[axis] - 1, operand.strides[axis], &span);
    overflow |= span < 0 ? __builtin_sub_overflow(reach, span, &reach)
                         : __builtin_add_overflow(reach, span, &reach);
  }
  if (is_empty(shape)) return;
  if (overflow || __builtin_mul_overflow(reach, size_of(operand.dtype), &reach) ||
      std::max(bytes, reach) > most_bytes) {
    refuse(name, " is too large: shape ", shape, " with strides ", operand.strides,
           " overflows the 2^56 bytes that a process can address");
  }
  check_pointer(name, "data", operand.data, operand.dtype);
}

void check_operand(const char* name, const SparseOperand& operand) {
  check_dtype(name, operand.dtype);
  if (operand.index_dtype != DType::i32 && operand.index_dtype != DType::i64) {
    fail(Error::Kind::type, name, "'s indices must be i32 or i64");
  }
  constexpr Index largest = most_bytes / sizeof(std::complex<double>);
  for (const Index size : {operand.rows, operand.cols, operand.entries}) {
    if (size < 0 || size > largest) {
      refuse(name, " cannot be ", operand.rows, " x ", operand.cols, " with ", operand.entries,
             " entries");
    }
  }
  if (operand.base != 0 && operand.base != 1) {
    refuse(name, "'s index base is ", operand.base, ", not 0 or 1");
  }
  if (operand.format == SparseOperand::Format::csr || operand.entries > 0) {
    check_pointer(name, "row", operand.row_data, operand.index_dtype);
  }
  if (operand.entries > 0) {
    check_pointer(name, "column", operand.col_indices, operand.index_dtype);
    check_pointer(name, "value", operand.values, operand.dtype);
  }
}

Dims result_shape(const Dims& a, const Dims& b, Activation activation) {
  if (a.empty() || b.empty()) {
    refuse(a.empty() ? "A" : "B", " has no axes: an operand must be at least a vector");
  }
  const Index inner = b[std::max(b.size() - 2, 0)];
  if (a.back() != inner) {
    refuse("cannot multiply A ", a, " by B ", b, ": A has ", a.back(), " columns but B has ", inner,
           " rows");
  }
  Dims shape;
  for (int from_end = std::max(a.size(), b.size()); from_end > 2; --from_end) {
    const Index x = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const Index y = from_end <= b.size() ? b[b.size() - from_end] : 1;
    if (x != y && x != 1 && y != 1) {
      refuse("cannot multiply A ", a, " by B ", b, ": batch extents ", x, " and ", y,
             " do not broadcast");
    }
    shape.push_back(x == 1 ? y : x);
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  if (activation == Activation::swiglu) {
    if (b.size() == 1 || b.back() % 2 != 0) {
      refuse("swiglu needs an even number of columns, but B has shape ", b);
    }
    shape.back() /= 2;
  }
  return shape;
}

void check_result(const Dims& a, const Dims& b, const Operand& c, Activation activation) {
  const Dims shape = result_shape(a, b, activation);
  const int matrix_rank = (a.size() > 1 ? 1 : 0) + (b.size() > 1 ? 1 : 0);
  bool fits = c.shape.size() >= shape.size();
  for (int from_end = 1; fits && from_end <= shape.size(); ++from_end) {
    const Index extent = shape[shape.size() - from_end];
    fits = extent == c.shape[c.shape.size() - from_end] || (extent == 1 && from_end > matrix_rank);
  }
  if (!fits) {
    refuse("C has shape ", c.shape,
           activation == Activation::swiglu ? " but swiglu of A " : " but A ", a, " times B ", b,
           " has shape ", shape);
  }
  check_writable(c);
}

void check_writable(const Operand& c) {
  if (c.conjugate && is_complex(c.dtype)) refuse("C cannot be a conjugated view");
  if (!is_empty(c.shape) && may_overlap_itself(c)) {
    refuse("C overlaps itself: shape ", c.shape, " with strides ", c.strides);
  }
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](Index x, Index y) { return x == 1 || x == y; });
}

void check_activation(const Options& options, DType result) {
  if (options.activation > Activation::swiglu) refuse("activation is not an Activation");
  if (kind_of(result) != Kind::real) {
    fail(Error::Kind::type, name_of(options.activation),
         " needs a real floating-point result, not ", result);
  }
  if (options.activation != Activation::swiglu) return;
  if (!is_zero(options.beta))
    refuse("swiglu needs a beta of 0, since C has half the product's columns");
  if (options.triangle != Triangle::full) refuse("swiglu takes no triangle");
}

void check_bias(const Operand& bias, const Operand& c, Activation activation) {
  check_operand("the bias", bias);
  if (bias.device != c.device) refuse("the bias is on ", bias.device, " but C is on ", c.device);
  check_kind("the bias", bias.dtype, c.dtype);
  Dims product = c.shape;
  if (activation == Activation::swiglu) product.back() *= 2;
  if (!broadcasts_to(bias.shape, product)) {
    refuse("the bias has shape ", bias.shape, ", which does not broadcast to the product's shape ",
           product);
  }
}

Dims grouped_shape(const Dims& x, const Dims& w, Activation activation) {
  if (x.size() != 2 || w.size() != 3 || x[1] != w[1]) {
    refuse("a grouped product needs an x of (T, K) and a w of (G, K, N), not ", x, " and ", w);
  }
  return result_shape(x, {w[1], w[2]}, activation);
}

void check_groups(const Operand& x, const Operand& w, const Operand& offsets, const Operand& c,
                  const Options& options) {
  const Dims shape = grouped_shape(x.shape, w.shape, options.activation);
  if (c.shape != shape) refuse("C has shape ", c.shape, " but the grouped product has ", shape);
  const Index count = w.shape[0];
  check_operand("offsets", offsets);
  if (offsets.dtype != DType::i32 && offsets.dtype != DType::i64) {
    fail(Error::Kind::type, "offsets must be i32 or i64, not ", offsets.dtype);
  }
  if (offsets.shape != Dims{count}) {
    refuse("offsets has the shape ", offsets.shape, ", but must hold the ends of ", count,
           " groups");
  }
  if (offsets.device != c.device)
    refuse("offsets is on ", offsets.device, " but C is on ", c.device);
  if (!is_zero(options.beta)) refuse("a grouped product takes no beta");
  if (options.triangle != Triangle::full) refuse("a grouped product takes no triangle");
  if (!options.bias) return;
  check_operand("the bias", *options.bias);
  const Dims &bias = options.bias->shape, each{count, 1, w.shape[2]}, all{shape[0], w.shape[2]};
  if (!broadcasts_to(bias, bias.size() == 3 ? each : all)) {
    refuse("the bias has shape ", bias, ", which broadcasts neither to the product's ", all,
           " nor, with three axes, to a row for each group, ", each);
  }
}

void check_devices(Device a, Device b, Device c) {
  if (a != b || a != c) {
    refuse("operands are on different devices: A on ", a, ", B on ", b, ", C on ", c);
  }
}

void check_scalar(const char* name, const Scalar& scalar, DType arithmetic, Device device) {
  if (scalar.pointer() != nullptr) {
    if (device.kind == Device::Kind::cpu) {
      refuse(name, " points to GPU memory but the operands are on the CPU");
    }
    if (scalar.pointee() != arithmetic) {
      fail(Error::Kind::type, name, " points to ", scalar.pointee(),
           " but the product is summed in ", arithmetic);
    }
  } else if (!is_complex(arithmetic) && scalar.value().imag() != 0) {
    fail(Error::Kind::type, name, " is the complex number ", scalar.value(),
         " but the result is real");
  } else if (kind_of(arithmetic) <= Kind::integer && !scalar.integer()) {
    fail(Error::Kind::type, name, " is ", scalar.value().real(), " but a result of type ",
         arithmetic, " needs a 64-bit whole number");
  }
}

}  // namespace matloom
