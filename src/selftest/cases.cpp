#include "selftest/cases.hpp"

namespace matloom::test {

std::vector<Types> types_of(GpuRoute route) {
  using enum DType;
  std::vector<Types> types{bf16,          f16,           {bf16, bf16, f32}, {f16, f16, f32},
                           {i8, i8, i32}, {u8, i8, i32}, {i8, u8, i32},     {u8, u8, i32}};
  if (route == GpuRoute::native) return types;
  types.insert(types.end(), {f32, f64, c64, c128});
  if (route != GpuRoute::mma) types.insert(types.end(), {boolean, i8, i16, i32, i64});
  return types;
}

Call aligned_call(Maker& maker, Types types, const BatchedSizes& shape, unsigned orders,
                  Fill fill) {
  const auto [m, n, k] = shape.sizes;
  Options options = maker.scalars(types.c);
  if (is_zero(options.alpha)) options.alpha = 1;
  const auto order = [&](unsigned bit) {
    return Layout{.column_major = (orders & bit) != 0, .align = line_alignment};
  };
  return {maker.array(types.a, join(shape.batch, {m, k}), order(1), fill),
          maker.array(types.b, join(shape.batch, {k, n}), order(2), fill),
          maker.result(types.c, join(shape.batch, {m, n}), order(4), options, fill), options,
          fill == Fill::small || kind_of(types.c) <= Kind::integer};
}

SparseArray uneven(Maker& maker, Storage storage, DType type, Index longest, Fill fill) {
  std::vector<Index> lengths(90);
  for (Index row = 2; row < 45; ++row) lengths[row] = maker.between(0, 11);
  lengths[9] = longest;
  lengths[10] = 130;
  lengths[86] = 1;
  return stored_as(maker, storage, type, std::ssize(lengths), 13,
                   entries_in_rows(maker, type, lengths, 13, fill));
}

}  // namespace matloom::test
