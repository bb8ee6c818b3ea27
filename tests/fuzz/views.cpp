#include <algorithm>
#include <set>

#include "fuzz/target.hpp"
#include "runtime/dispatch.hpp"
#include "selftest/compare.hpp"
#include "selftest/maker.hpp"

namespace matloom::fuzz {
namespace {

struct Shapes {
  Dims a, b, c;
};

/// Shapes that multiply, unless an extent is negative.
template <class Extent>
Shapes shapes(Choices& choose, Extent extent) {
  Shapes x;
  for (int axes = choose.between(0, 2); axes > 0; --axes) {
    x.c.push_back(extent());
    x.a.push_back(choose.one_in(3) ? 1 : x.c.back());
    x.b.push_back(choose.one_in(3) ? 1 : x.c.back());
  }
  const Index m = extent(), n = choose.one_in(4) ? m : extent(), k = extent();
  return {test::join(x.a, {m, k}), test::join(x.b, {k, n}), test::join(x.c, {m, n})};
}

Options options(Choices& choose) {
  Options options{.alpha = choose.pick({1, 1, -2, 0}), .beta = choose.pick({0, 1, 3})};
  options.batch_invariant = choose.one_in(4);
  if (choose.one_in(8)) options.triangle = choose.pick({Triangle::lower, Triangle::upper});
  return options;
}

bool fits_63_bits(const Operand& x) {
  long double bytes = size_of(x.dtype), reach = 1;
  for (int axis = 0; axis < x.shape.size(); ++axis) {
    bytes *= x.shape[axis];
    reach += (x.shape[axis] - 1.0L) * std::abs(static_cast<long double>(x.strides[axis]));
  }
  return bytes == 0 || std::max(bytes, reach * size_of(x.dtype)) < 0x1p63L;
}

}  // namespace

void plan_wild_views(Choices& choose) {
  const auto view = [&](const Dims& shape, DType type) {
    Dims strides = detail::row_major_strides(shape);
    if (choose.one_in(3)) std::swap(strides[strides.size() - 2], strides[strides.size() - 1]);
    for (Index& stride : strides) stride = choose.one_in(4) ? choose.wild() : stride;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is read there
    void* const data = reinterpret_cast<void*>((std::uintptr_t{1} << 57) +
                                               (std::uintptr_t{16} << choose.between(0, 50)));
    return Output(data, type, shape, strides);
  };
  const auto any_type = [&] { return static_cast<DType>(choose.between(0, dtype_count - 1)); };
  const Shapes shape = shapes(choose, [&] { return choose.wild(); });
  const Output a = view(shape.a, any_type());
  const Output b =
      choose.one_in(8) ? transposed(a) : view(shape.b, choose.one_in(4) ? any_type() : a.dtype);
  const Output c = view(shape.c, choose.one_in(4) ? any_type() : a.dtype);
  const Options settings = options(choose);
  const auto backend = choose.backend(false);  // a forced route ignores the workspace bound
  try {
    Explanation plan;
    if (choose.one_in(4)) {
      SparseOperand s;
      s.format = choose.pick({SparseOperand::Format::coo, SparseOperand::Format::csr});
      s.dtype = a.dtype;
      s.rows = a.shape[a.shape.size() - 2];
      s.cols = a.shape.back();
      s.entries = choose.wild();
      s.row_data = s.col_indices = s.values = a.data;
      s.transpose = choose.one_in(2);
      if (s.transpose) std::swap(s.rows, s.cols);
      plan = explain(*backend, make_problem(s, b, c, settings));
    } else {
      plan = explain(*backend, make_problem(a, b, c, settings));
      require(fits_63_bits(a), "A is too large for\n" + plan.describe());
      require(plan.summary.text.ends_with("copied first") ||
                  plan.summary.workspace_bytes <= (32 * 16 + 64) << 20,
              "too much workspace for\n" + plan.describe());
    }
    require(fits_63_bits(b) && fits_63_bits(c), "B or C is too large for\n" + plan.describe());
  } catch (const Error&) {
    return;
  }
}

void multiply_tangled_views(Choices& choose) {
  constexpr int most_extent = 6, most_stride = 40, reach = 4 * most_extent * most_stride;
  const DType type =
      choose.pick({DType::f32, DType::f64, DType::c64, DType::i8, DType::i64, DType::bf16});
  const test::Array buffer = test::Array(type, {2 * reach + 256}).with({1, -2, 0, 3, -1, 2, 1});
  const auto view = [&](const Dims& shape) {
    Dims strides = detail::row_major_strides(shape);
    for (Index& stride : strides) {
      if (stride > most_stride || choose.one_in(3))
        stride = choose.between(-most_stride, most_stride);
    }
    return buffer.view(shape, strides, reach + choose.between(0, 255));
  };
  const Shapes shape =
      shapes(choose, [&] { return choose.between(1, most_extent + 1) % (most_extent + 1); });
  const test::Call call{view(shape.a), view(shape.b), view(shape.c), options(choose)};
  const std::vector<Index> offsets = test::offsets_of(call.c.shape, call.c.strides);
  const bool tangled = std::set(offsets.begin(), offsets.end()).size() < offsets.size();
  const bool misshapen =
      call.options.triangle != Triangle::full && shape.c[shape.c.size() - 2] != shape.c.back();
  Problem problem;
  try {
    problem = make_problem(call.a, call.b, call.c, call.options);
  } catch (const Error& error) {
    return require(tangled || misshapen, error.what() + ("\n" + describe(call)));
  }
  require(!tangled && !misshapen, "accepted " + describe(call));
  const test::Judge judge(call);
  dispatch(*choose.backend(), problem);
  const std::string fault = judge.find_fault();
  require(fault.empty(), fault + "\n" + describe(call));
}

}  // namespace matloom::fuzz
