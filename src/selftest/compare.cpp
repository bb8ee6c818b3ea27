#include "selftest/compare.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>

#include "core/epilogue.hpp"
#include "core/fail.hpp"
#include "core/problem.hpp"

namespace matloom::test {
namespace {

std::vector<std::byte> snapshot(const Array& x) { return {x.memory.begin(), x.memory.end()}; }

bool is_same(const Array& x, const std::vector<std::byte>& image) {
  return std::memcmp(x.memory.data(), image.data(), image.size()) == 0;
}

bool is_nan(std::complex<double> x) { return std::isnan(x.real()) || std::isnan(x.imag()); }

bool is_right(DType type, const Number& got, const Expected& expected) {
  const Number rounded = convert(type, expected.number);
  if (kind_of(type) <= Kind::integer) return got.whole == rounded.whole;
  if (is_nan(rounded.value)) return is_nan(got.value);
  if (got.value == rounded.value) return true;
  const std::complex<double> error = got.value - expected.number.value;
  return std::abs(error.real()) <= expected.tolerance &&
         std::abs(error.imag()) <= expected.tolerance;
}

std::string show(DType type, const Number& x) {
  if (kind_of(type) <= Kind::integer) return text(static_cast<std::int64_t>(x.whole));
  return is_complex(type) ? text(std::setprecision(17), x.value)
                          : text(std::setprecision(17), x.value.real());
}

Dims index_of(const Array& x, Index offset) {
  const std::vector<Index> offsets = offsets_of(x.shape, x.strides);
  Index position = std::ranges::find(offsets, offset) - offsets.begin();
  Dims index = x.shape;
  for (int axis = index.size() - 1; axis >= 0; --axis) {
    index[axis] = position % x.shape[axis];
    position /= x.shape[axis];
  }
  return index;
}

std::string describe(const Array& x) {
  return text(x.conjugate ? "conjugated " : "", x.dtype, " ", x.shape, " strides ", x.strides,
              " at ", x.data);
}

std::string describe(const SparseOperand& x) {
  return text(x.conjugate ? "conjugated " : "", x.transpose ? "transposed " : "",
              x.format == SparseOperand::Format::csr ? "CSR " : "COO ", x.dtype, " ", x.rows, " x ",
              x.cols, ", ", x.entries, " entries, ", x.index_dtype, " indices from ", x.base);
}

}  // namespace

Judge::Judge(const Call& call)
    : call_(call),
      expected_(reference(call)),
      a_before_(snapshot(call.a)),
      b_before_(snapshot(call.b)),
      c_before_(snapshot(call.c)) {
  for (const Expected& x : expected_) store(call.c.dtype, call.c.at(x.offset), x.number);
  c_after_ = snapshot(call.c);
  restore();
}

void Judge::restore() const { std::ranges::copy(c_before_, call_.c.memory.begin()); }

std::string Judge::find_fault() const {
  const Array& c = call_.c;
  if (call_.a.pages != c.pages && !is_same(call_.a, a_before_)) return "A's memory was written";
  if (call_.b.pages != c.pages && !is_same(call_.b, b_before_)) return "B's memory was written";
  return is_same(c, c_after_) ? "" : find_fault_in_result();
}

std::string Judge::find_fault_in_result() const {
  const Array& c = call_.c;
  std::vector<std::byte> image = c_before_;
  for (const Expected& x : expected_) {
    const std::byte* element = c.at(x.offset);
    const auto at = element - c.memory.data();
    const std::size_t size = size_of(c.dtype);
    std::memcpy(&image[at], element, size);
    if (std::memcmp(element, &c_after_[at], size) == 0) continue;
    const Number got = load(c.dtype, element);
    if (!is_right(c.dtype, got, x)) {
      return text("C", index_of(c, x.offset), " is ", show(c.dtype, got), ", not ",
                  show(c.dtype, convert(c.dtype, x.number)), " within ", x.tolerance);
    }
  }
  if (is_same(c, image)) return "";
  const std::byte* stray = &*std::ranges::mismatch(c.memory, image).in1;
  return text("memory that is no part of the result was written, ", stray - c.at(0),
              " bytes from C's first element");
}

std::string describe(const Call& call) {
  if (const auto& given = call.given) {
    const auto line = [](const char* name, const std::optional<Array>& x) {
      return x ? text("\n", name, ": ", describe(*x)) : "";
    };
    return text(describe(Call{.a = given->a,
                              .b = given->b,
                              .c = given->c,
                              .options = call.options,
                              .bias = given->bias}),
                line("scale_a", given->scale_a), line("scale_b", given->scale_b),
                line("offsets", given->offsets));
  }
  const Options& options = call.options;
  return text(
      "A: ", call.sparse_a ? describe(*call.sparse_a) : describe(call.a),
      "\nB: ", call.sparse_b ? describe(*call.sparse_b) : describe(call.b),
      "\nC: ", describe(call.c), call.bias ? "\nbias: " + describe(*call.bias) : "", "\nalpha ",
      options.alpha.value(), ", beta ", options.beta.value(),
      call.scalars_on_device ? ", both on the device" : "",
      options.activation != Activation::none ? text(", ", name_of(options.activation)) : "",
      options.batch_invariant ? ", batch invariant" : "",
      options.precision != Precision::full ? text(", precision ", name_of(options.precision)) : "",
      options.dtype ? text(", cast to ", *options.dtype) : "",
      options.triangle == Triangle::lower ? ", lower" : "",
      options.triangle == Triangle::upper ? ", upper" : "");
}

}  // namespace matloom::test
