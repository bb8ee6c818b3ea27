#include "core/encoding.hpp"

#include "core/checks.hpp"
#include "core/fail.hpp"

namespace matloom {

PackedLayout::PackedLayout(const Encoding& given, Index rows, Index cols)
    : encoding(given), k(rows), n(cols), groups(given.group == 0 ? 0 : ceil_div(k, given.group)) {
  // A matrix engine reads 16 rows of bf16 pairs at a time.
  scales_at = round_up(ceil_div(k, 32 / given.bits), given.bits == 16 ? 16 : 1) * row_bytes;
  const Index scale_bytes = groups * panel_cols * size_of(given.scales);
  offsets_at = scales_at + scale_bytes;
  // Kernels read several panels side by side. Were those a power of two apart, they would crowd
  // into one set of the cache.
  const Index lines = ceil_div(offsets_at + (given.has_offsets ? scale_bytes : 0), row_bytes);
  panel_bytes = (lines % 16 == 0 && lines != 0 ? lines + 1 : lines) * row_bytes;
  matrix_bytes = ceil_div(n, panel_cols) * panel_bytes;
}

PackedLayout layout_of(const Operand& packed) {
  return {packed.encoding, packed.shape[packed.shape.size() - 2], packed.shape.back()};
}

Operand packed_view(DType type, const Dims& shape, const Encoding& encoding, Device device) {
  Operand view{nullptr, type, shape, detail::row_major_strides(shape), device};
  view.encoding = encoding;
  if (encoding.bits != 0) return view;
  const int rank = shape.size();
  // Short columns stay close, since the padding would outweigh them.
  const Index k = shape[rank - 2], line = PackedLayout::row_bytes / size_of(type);
  const Index pitch = k < 8 * line ? k : round_up(k, line);
  view.strides[rank - 2] = 1;
  view.strides[rank - 1] = pitch;
  if (rank == 3) view.strides[0] = pitch * shape.back();
  return view;
}

Index packed_bytes(const Operand& view) {
  const Index items = view.shape.size() == 3 ? view.shape[0] : 1;
  return items * (view.encoding.bits != 0
                      ? layout_of(view).matrix_bytes
                      : view.strides.back() * view.shape.back() * size_of(view.dtype));
}

Scales read_scales(const char* name, const Scale& scale, Index rows, Index cols, const Dims& batch,
                   const Operand& c) {
  if (kind_of(c.dtype) < Kind::real) {
    fail(Error::Kind::type, name, " needs a floating-point result, not ", c.dtype);
  }
  Scales scales{.given = true, .number = scale.number.value_or(1)};
  if (!scale.array) return scales;
  const Operand& x = *scale.array;
  check_operand(name, x);
  if (x.device != c.device) refuse(name, " is on ", x.device, " but C is on ", c.device);
  if (is_complex(x.dtype)) fail(Error::Kind::type, name, " must be real, not ", x.dtype);
  scales.values = matrix_of(x, 0, 0);
  const int rank = x.shape.size();
  if (rank == 0) return scales;
  if (rank == 1) {
    refuse(name, " has the shape ", x.shape,
           ", which could stand for rows or for columns: give it two axes, or none");
  }
  const auto read_axis = [&](int axis, Index lines, const char* what, Index& stride) {
    const Index extent = x.shape[axis], blocks = ceil_div(lines, 1 << Scales::block_shift);
    if (extent != 1 && extent != lines && extent != blocks) {
      refuse(name, " has the shape ", x.shape, ", but its operand's ", lines, " ", what,
             " need 1 scale, one each, or one for each block of 128, which makes ", blocks);
    }
    stride = extent <= 1 ? 0 : x.strides[axis];
    return static_cast<std::uint8_t>(extent == 1 || extent == lines ? 0 : Scales::block_shift);
  };
  scales.row_shift = read_axis(rank - 2, rows, "rows", scales.values.row);
  scales.col_shift = read_axis(rank - 1, cols, "columns", scales.values.col);
  if (!broadcasts_to(Dims(x.shape.begin(), x.shape.end() - 2), batch)) {
    refuse(name, " has the shape ", x.shape, ", whose batch does not broadcast to the product's, ",
           batch);
  }
  return scales;
}

}  // namespace matloom
