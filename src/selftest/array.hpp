// An operand that owns its memory. Whatever is not an element is poisoned: with signalling NaNs for
// floating-point types, so that reading it spoils a result and rewriting it changes its bits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/integers.hpp"
#include "matloom/view.hpp"
#include "selftest/number.hpp"
#include "selftest/pages.hpp"

namespace matloom::test {

/// A recipe for strides. In the masks, bit 0 is the last axis.
struct Layout {
  bool column_major = false;
  Index pad = 0;          ///< unused elements after each axis
  Index step = 1;         ///< the smallest stride
  unsigned reversed = 0;  ///< mask of negative strides
  unsigned repeated = 0;  ///< mask of zero strides
  int rotate = 0;         ///< how many of the outermost axes become the innermost in memory
  Index align = 1;        ///< every stride but the smallest is a multiple of this
};

Dims strides_for(const Dims& shape, const Layout& layout);

/// Each element's offset, in row-major order.
std::vector<Index> offsets_of(const Dims& shape, const Dims& strides);

enum class Place : std::uint8_t {
  front,   ///< the lowest element follows an inaccessible page
  back,    ///< the highest element precedes one
  inside,  ///< between guard bands, one element past a cache line's start
  banded,  ///< between guard bands, with the lowest element at a cache line's start
};

using Values = std::vector<std::complex<double>>;

/// Copies share their memory.
struct Array : Output {
  /// The elements start out poisoned too.
  Array(DType type, const Dims& extents, const Dims& steps, Place place = Place::back);
  Array(DType type, const Dims& extents) : Array(type, extents, strides_for(extents, {})) {}

  /// Another view of the same memory, starting `offset` elements after this one.
  [[nodiscard]] Array view(const Dims& extents, const Dims& steps, Index offset = 0) const;

  [[nodiscard]] std::byte* at(Index offset) const {
    return static_cast<std::byte*>(const_cast<void*>(data)) + offset * size_of(dtype);
  }

  /// Sets the elements in row-major order, repeating `numbers` as often as needed.
  Array with(const std::vector<Number>& numbers) const;  // NOLINT(modernize-use-nodiscard)

  /// The elements in row-major order.
  [[nodiscard]] Values values() const;
  [[nodiscard]] std::vector<std::byte> bits() const;

  std::span<std::byte> memory;  ///< elements, gaps and guard bands
  std::shared_ptr<Pages> pages;
};

inline Array ones(DType type, const Dims& shape) { return Array(type, shape).with({1}); }

}  // namespace matloom::test
