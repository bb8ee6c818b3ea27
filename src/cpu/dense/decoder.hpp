// Packing for operands that are not plain: a packed matrix is expanded, and scales are applied.
#pragma once

#include "cpu/dense/pack.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {

static_assert(PackedLayout::row_bytes == cache_line);

inline Code code_of(const PackedLayout& layout) {
  const int bits = layout.encoding.bits;
  return bits == 32 ? Code::f32 : bits == 16 ? Code::bf16 : bits == 8 ? Code::int8 : Code::int4;
}

/// A block of the packed matrix at `matrix`. Its first row is a multiple of 8.
Weights weights_at(const PackedLayout& layout, const std::byte* matrix, const Region& block);

/// Whether the weights keep their values when they are read, or are quantised, so that kernels may
/// read them where they lie.
inline bool reads_weights_as_stored(const Problem& p) {
  return p.b.cast == p.b.type || p.packed->groups != 0;
}

/// Multiplies numbers of `type`, in rows `row_bytes` apart, by the scales of these places. `item`
/// counts elements of the scales.
void apply_scales(const Isa& isa, const Scales& scales, Index item, const Region& places,
                  DType type, std::byte* numbers, Index row_bytes);

/// B in one item of the batch.
struct ItemOfB {
  Matrix matrix;
  Index scales;
  Index first_col;  ///< in the scales and in a packed matrix
};

/// Packs any B.
class Decoder {
 public:
  Decoder(const Isa& isa, const Format& format, const Problem& problem, bool applies_scales,
          std::byte* stage);

  /// The block's rows lie along K.
  void panels(const ItemOfB& b, const Region& block, const Panels& to) const;

  [[nodiscard]] const Packer& packer() const { return packer_; }

 private:
  void expand(const std::byte* matrix, const Region& block, const Panels& to) const;
  void expand_and_convert(const std::byte* matrix, const Region& block, const Panels& to) const;

  const Isa& isa_;
  const Format& format_;
  const Problem& p_;
  bool applies_scales_;
  Packer packer_;
};

/// `Backend::decode`.
void decode(const Isa& isa, const Problem& problem, int threads);

}  // namespace matloom::cpu
