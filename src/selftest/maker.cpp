#include "selftest/maker.hpp"

#include <cmath>

namespace matloom::test {

Dims join(Dims batch, const Dims& matrix) {
  for (const Index extent : matrix) batch.push_back(extent);
  return batch;
}

Number Maker::number(DType type, Fill fill) {
  const DTypeFacts& facts = facts_of(type);
  if (facts.kind == Kind::boolean) return one_in(true_odds_) ? 1 : 0;
  const std::uint64_t bits = random_();
  if (fill == Fill::small) {
    const int real = static_cast<int>(bits % 7) - (facts.is_signed ? 3 : 0);
    const int imag = static_cast<int>((bits >> 32) % 7) - 3;
    return is_complex(type) ? Number(std::complex<double>(real, imag)) : Number(real);
  }
  if (facts.kind == Kind::integer) {
    const std::uint64_t largest = ~std::uint64_t{0} >> (64 - facts.digits);
    return convert(type, pick({bits, bits, largest, largest + 1}));
  }
  const auto fraction = [](std::uint64_t x) { return static_cast<double>(x >> 11) * 0x1p-52 - 1; };
  return std::complex<double>(fraction(bits), is_complex(type) ? fraction(random_()) : 0);
}

Layout Maker::layout(Strides strides, bool input) {
  Layout layout;
  if (strides == Strides::row_major) return layout;
  layout.column_major = one_in(2);
  layout.pad = pick({0, 0, 1, 5});
  if (aligns_ && one_in(2)) layout.align = line_alignment;
  if (strides == Strides::blas) return layout;
  layout.step = pick({1, 1, 2, 3});
  if (one_in(2)) layout.reversed = between(0, 31);
  if (input && one_in(5)) layout.repeated = between(0, 31);
  if (one_in(4)) layout.rotate = static_cast<int>(between(1, 3));
  return layout;
}

Options Maker::scalars(DType c) {
  const auto other = [&]() -> Scalar {
    if (is_complex(c) && one_in(2)) return std::complex<double>(pick({0.0, 1.0, 2.0}), -1.5);
    if (kind_of(c) >= Kind::real && one_in(2)) return pick({0.5, -1.25});
    return c == DType::boolean ? pick({1, 2, 256}) : pick({-1, 2, -3});
  };
  Options options;
  options.alpha = one_in(24) ? 0 : one_in(2) ? 1 : other();
  options.beta = one_in(2) ? 0 : one_in(2) ? 1 : other();
  return options;
}

Place Maker::place(const Layout& layout) {
  if (bands_) return layout.align > 1 || one_in(2) ? Place::banded : Place::inside;
  if (layout.align > 1) return Place::front;
  return pick({Place::front, Place::back, Place::back, Place::inside});
}

Array Maker::array(DType type, const Dims& shape, const Layout& layout, Fill fill) {
  Array array(type, shape, strides_for(shape, layout), place(layout));
  for (const Index offset : offsets_of(shape, array.strides)) {
    store(type, array.at(offset), number(type, fill));
  }
  return array;
}

Array Maker::result(DType type, const Dims& shape, const Layout& layout, const Options& options,
                    Fill fill) {
  if (options.beta.value() != 0.0) return array(type, shape, layout, fill);
  return {type, shape, strides_for(shape, layout), place(layout)};
}

Call Maker::call(Types types, const Dims& a, const Dims& b, const Dims& c, Strides strides,
                 Fill fill) {
  true_odds_ = 2 + static_cast<Index>(std::sqrt(a.back()));
  const Options options = scalars(types.c);
  Call call{array(types.a, a, layout(strides, true), fill),
            array(types.b, b, layout(strides, true), fill),
            result(types.c, c, layout(strides, false), options, fill), options,
            fill == Fill::small || kind_of(types.c) <= Kind::integer};
  call.a.conjugate = one_in(3);
  call.b.conjugate = one_in(3);
  return call;
}

Call Maker::call(Types types, Sizes sizes, Strides strides, Fill fill, const Dims& batch) {
  const auto [m, n, k] = sizes;
  return call(types, join(batch, {m, k}), join(batch, {k, n}), join(batch, {m, n}), strides, fill);
}

void Maker::make_layer(Call& call, Strides strides, Fill fill) {
  using enum Activation;
  Options& options = call.options;
  const DType type = call.c.dtype;
  const bool can_gate =
      call.b.shape.size() > 1 && call.b.shape.back() % 2 == 0 && options.triangle == Triangle::full;
  if (kind_of(type) == Kind::real) {
    options.activation = can_gate && one_in(2) ? swiglu : pick({none, relu, gelu, gelu_tanh, silu});
  }
  const Dims product = call.c.shape;
  if (options.activation == swiglu) {
    Dims shape = product;
    shape.back() /= 2;
    options.beta = 0;
    call.c = result(type, shape, layout(strides, false), options, fill);
  }
  if (options.activation != none && one_in(4)) return;

  // Most biases are a row.
  const Index rank = one_in(2) ? std::min(product.size(), 1) : between(0, product.size());
  Dims shape(product.end() - rank, product.end());
  for (Index& extent : shape) extent = one_in(5) ? 1 : extent;
  DType own = type;
  // A double would be refused by a GPU that has none.
  const auto other = static_cast<DType>(between(0, dtype_count - 1));
  if (kind_of(other) <= kind_of(type) && other != DType::f64 && other != DType::c128 && one_in(2))
    own = other;
  call.bias =
      array(own, shape, layout(strides, true), kind_of(own) == kind_of(type) ? fill : Fill::small);
  call.bias->conjugate = one_in(3);
}

}  // namespace matloom::test
