// The ways in which an operand may differ from plain strided elements: packed, and scaled.
#pragma once

#include <optional>

#include "core/matrix.hpp"
#include "matloom/options.hpp"

namespace matloom {

using detail::Encoding;

/// Where the parts of a packed K x N matrix lie.
///
/// It is cut into panels of 16 columns. A panel has rows of a word for each column, and a word of
/// 32 bits holds neighbours along K, the first in its lowest bits. If it is quantised, each group's
/// row of scales and row of offsets follow. A weight is then `scale * (q - zero) + offset`, for the
/// unsigned `q` in its bits. Whatever lies beyond K or N is zero.
///
/// A quantised matrix to which such panels would add over 15% is *compact*: one panel of N columns.
struct PackedLayout {
  static constexpr Index panel_cols = 16;
  static constexpr Index row_bytes = 64;

  PackedLayout() = default;
  PackedLayout(const Encoding& given, Index rows, Index cols);

  Encoding encoding;
  Index k;
  Index n;
  Index groups;
  bool is_compact;
  Index width;      ///< the columns of a panel
  Index scales_at;  ///< bytes from the start of a panel
  Index offsets_at;
  Index group_bytes;  ///< from one group's scales to the next's
  Index panel_bytes;
  Index matrix_bytes;
};

/// For an operand that has an encoding.
PackedLayout layout_of(const Operand& packed);

/// The layout of a `PackedMatrix` of this type, shape and encoding, without its data. Without an
/// encoding it is strided, with each column on cache lines of its own.
Operand packed_view(DType type, const Dims& shape, const Encoding& encoding, Device device);
Index packed_bytes(const Operand& view);

/// What each element of an operand is multiplied by.
struct Scales {
  /// How many rows or columns a block has.
  static constexpr int block_shift = 7;

  bool given = false;
  /// Element (i, j) has the scale at (i >> row_shift, j >> col_shift).
  std::uint8_t row_shift = 0;
  std::uint8_t col_shift = 0;
  double number = 1;  ///< serves if `values` has no data
  /// Its stride along an axis of extent 1 is 0.
  Matrix values{nullptr, 0, 0, DType::f32, DType::f32, false};

  [[nodiscard]] Scales transposed() const {
    return {given, col_shift, row_shift, number, values.transposed()};
  }
};

/// Checks the scale of an operand whose matrices are `rows` x `cols`, in a product whose batch has
/// this shape.
Scales read_scales(const char* name, const Scale& scale, Index rows, Index cols, const Dims& batch,
                   const Operand& c);

}  // namespace matloom
