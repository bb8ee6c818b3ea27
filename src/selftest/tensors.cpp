#include "selftest/tensors.hpp"

#include <cstring>
#include <numeric>

namespace matloom::test {
namespace {

/// Gives `to` the elements of `from`, both in row-major order.
void assign(const Array& to, const Array& from) {
  const std::vector<Index> places = offsets_of(from.shape, from.strides);
  std::size_t next = 0;
  for (const Index offset : offsets_of(to.shape, to.strides))
    std::memcpy(to.at(offset), from.at(places[next++]), size_of(to.dtype));
}

}  // namespace

Array shuffled(Maker& maker, const Dims& shape, const std::function<Array(const Dims&)>& make) {
  Dims order = shape, stored = shape, strides = shape;
  std::iota(order.begin(), order.end(), 0);
  for (int i = order.size() - 1; i > 0; --i)
    std::swap(order[i], order[static_cast<int>(maker.between(0, i))]);
  for (int i = 0; i < order.size(); ++i) stored[i] = shape[static_cast<int>(order[i])];
  const Array x = make(stored);
  for (int i = 0; i < order.size(); ++i) strides[static_cast<int>(order[i])] = x.strides[i];
  return x.view(shape, strides);
}

Call contraction_call(Maker& maker, Types types, TensorSizes sizes, Strides strides, Fill fill) {
  const auto [l, m, n, p, q, a, b, c] = sizes;
  const Index k = a * b * c;
  const Dims result{l, m, p, n, q};
  Call call = maker.call(types, {l, m, 1, n, k}, {l, 1, p, k, q}, result, Strides::row_major, fill);
  // An odd number of columns rules out `swiglu`.
  if (q % 2 != 0 && maker.one_in(2)) maker.make_layer(call, strides, fill);
  call.c = shuffled(maker, result, [&](const Dims& shape) {
    return maker.result(types.c, shape, maker.layout(strides, false), call.options, fill);
  });
  const auto tensor = [&](const Array& matrices, const Dims& shape) {
    Array x = shuffled(maker, shape, [&](const Dims& stored) {
      return maker.array(matrices.dtype, stored, maker.layout(strides, true));
    });
    assign(x, matrices);
    assign(matrices, x);  // which may repeat its elements
    x.conjugate = matrices.conjugate;
    return x;
  };
  call.given = Given{tensor(call.a, {l, m, n, a, b, c}),
                     tensor(call.b, {l, p, a, b, c, q}),
                     call.c,
                     call.bias,
                     {},
                     {},
                     {},
                     "lmnabc,lpabcq->lmpnq"};
  return call;
}

}  // namespace matloom::test
