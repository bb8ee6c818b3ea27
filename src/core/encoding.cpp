#include "core/encoding.hpp"

#include "core/checks.hpp"
#include "core/fail.hpp"

namespace matloom {

PackedLayout::PackedLayout(const Encoding& given, Index rows, Index cols)
    : encoding(given), k(rows), n(cols), groups(given.group == 0 ? 0 : ceil_div(k, given.group)) {
  // The bytes of one column. A matrix engine reads 16 rows of bf16 pairs at a time.
  const Index words = 4 * round_up(ceil_div(k, 32 / given.bits), given.bits == 16 ? 16 : 1);
  const Index of_group = Index{given.has_offsets ? 2 : 1} * size_of(given.scales);
  const Index factors = groups * of_group;
  // Kernels read several panels side by side. Were those a power of two apart, they would crowd
  // into one set of the cache.
  const Index lines = ceil_div((words + factors) * panel_cols, row_bytes);
  panel_bytes = (lines % 16 == 0 && lines != 0 ? lines + 1 : lines) * row_bytes;
  matrix_bytes = ceil_div(n, panel_cols) * panel_bytes;
  const Index compact_bytes = round_up(n * (words + factors), 4);
  is_compact = groups != 0 && compact_bytes < matrix_bytes &&
               100 * matrix_bytes > 115 * (k * n * given.bits / 8 + n * factors);
  if (is_compact) matrix_bytes = panel_bytes = compact_bytes;
  width = is_compact ? n : panel_cols;
  scales_at = width * words;
  offsets_at = scales_at + width * size_of(given.scales);
  group_bytes = width * of_group;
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
  if (view.encoding.bits == 0)
    return items * view.strides.back() * view.shape.back() * size_of(view.dtype);
  const PackedLayout layout = layout_of(view);
  // A CPU reads a whole vector at the end of the last row of scales too.
  const Index beyond = round_up(layout.width, PackedLayout::panel_cols) - layout.width;
  return items * layout.matrix_bytes + (items == 0 ? 0 : 4 * beyond);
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
