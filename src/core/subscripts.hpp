// The notation of `einsum`: which axes of the operands and the result are the same index.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/integers.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// An index. The letters A to Z and a to z come first, and then the axes that "..." stands for,
/// counted from the last.
using Label = std::uint8_t;
inline constexpr int letter_count = 52;
inline constexpr int label_count = letter_count + max_rank;

/// One for each axis of an array.
using Labels = detail::InlineVector<Label>;

struct Term {
  const Dims* shape;
  Labels labels;
};

struct Subscripts {
  Labels result;
  std::array<Index, label_count> extents;  ///< an operand's own may be 1 instead
  double multiply_adds = 1;                ///< the product of those

  [[nodiscard]] Dims result_shape() const;
};

/// Fills in the labels of `terms`, which have the operands' shapes. Refuses a malformed text, and
/// extents that disagree.
Subscripts read_subscripts(std::string_view text, std::span<Term> terms);

}  // namespace matloom
