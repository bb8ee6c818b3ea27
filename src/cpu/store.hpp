// The store of the CPU back end, which applies a problem's `Epilogue` to sums and writes them to C.
//
// Going through it costs a buffer and a second pass. So a planner may let its kernels write C
// themselves, but only where the predicates here say that the result is the same.
#pragma once

#include <algorithm>
#include <array>

#include "core/problem.hpp"
#include "cpu/convert.hpp"
#include "cpu/isa.hpp"
#include "cpu/strands.hpp"

namespace matloom::cpu {

/// Whether kernels that sum in `sum` can apply the whole epilogue, given `scaling_of`.
inline bool kernels_can_apply(const Epilogue& epilogue, DType sum) {
  return epilogue.is_linear() && same_bits(epilogue.output, sum);
}

/// Whether they can also reach C where it lies.
inline bool writes_in_place(const Problem& p, DType sum) {
  return p.c.col == 1 && kernels_can_apply(p.epilogue, sum);
}

/// Whether they can at least apply alpha and beta there, and leave the bias and the activation to a
/// store that follows while C's block is in the cache. See `Store::skip_scaling`.
inline bool scales_in_place(const Problem& p, DType sum) {
  const bool finishes =
      kind_of(sum) == Kind::real && p.epilogue.output == sum && !p.epilogue.has_gate();
  return writes_in_place(p, sum) || (p.c.col == 1 && finishes);
}

/// Whether the upper triangle of a symmetric product can be copied from the finished lower one. It
/// cannot if C's old values take part, or if conjugating would also change alpha.
inline bool mirrors_from_c(const Epilogue& epilogue) {
  return epilogue.only_scales() && epilogue.alpha.value().imag() == 0;
}

/// Whether the epilogue treats the two components of a complex number apart, and alike.
inline bool has_real_factors(const Epilogue& epilogue) {
  return epilogue.is_linear() && epilogue.alpha.value().imag() == 0 &&
         epilogue.beta.value().imag() == 0;
}

/// For kernels that write C.
Scaling scaling_of(const Epilogue& epilogue, DType sum);

/// For kernels whose sums go to scratch.
inline constexpr Scaling unscaled{{}, {}, true, Scaling::Update::overwrite};

/// A rectangle of C, numbered by the rows and columns of the whole problem.
struct Region {
  Index row;
  Index col;
  Index rows;
  Index cols;
};

struct Span {
  Index first;
  Index last;  ///< one past the end; not above `first` in an empty span
};

/// The triangle whose sums are computed: of a symmetric product, the lower one.
inline Triangle computed_triangle(const Problem& p) {
  return p.symmetry == Symmetry::none ? p.epilogue.triangle : Triangle::lower;
}

/// The columns of the region in which any of its rows is inside the triangle.
inline Span columns_touched(Triangle triangle, const Region& r) {
  return {triangle == Triangle::upper ? std::max(r.col, r.row) : r.col,
          triangle == Triangle::lower ? std::min(r.col + r.cols, r.row + r.rows) : r.col + r.cols};
}

/// One item of the batch, as the store sees it.
struct Destination {
  Matrix c;    ///< its whole matrix
  Index bias;  ///< elements from the first item's bias to its own
};

inline Destination destination_of(const Problem& p, const BatchOffset& item) {
  return {p.c.shifted(item.c), item.bias};
}

/// An axis along which the store walks, with its strides in elements.
struct StoreAxis {
  Index extent;
  Index sums;
  Index c;
  Index bias;
};

/// In every call, `sums` is the first sum of `region`, and the others follow row by row,
/// `sums_row` elements apart. With a gate, the sums and the destination are those of the gates.
class Store {
 public:
  /// For sums of the type `sum`. A gate's factor lies `to_factor` elements after it.
  Store(const Isa& isa, const Problem& problem, DType sum, Index to_factor = 0);

  /// Writes the elements of the region that lie in the computed triangle, and their mirror image if
  /// the product is symmetric.
  void write(const std::byte* sums, Index sums_row, const Destination& to,
             const Region& region) const;

  /// Writes only the mirror image, which leaves out the diagonal.
  void mirror(const std::byte* sums, Index sums_row, const Destination& to,
              const Region& region) const;

  /// Writes the whole region, whatever the triangle, in each of several batch items.
  void write_whole(const std::byte* sums, Index sums_row, const Destination& to,
                   const Region& region, const StoreAxis& items = {1, 0, 0, 0}) const;

  /// From now on the sums are elements of C that have had alpha and beta.
  void skip_scaling() { scaling_ = unscaled; }

  /// Writes a region whose sums are all zero.
  void write_zeros(const Destination& to, const Region& region) const;

 private:
  /// Where sums are read from. Strides count elements.
  struct Source {
    const std::byte* first;
    Index row;
    Index col;
    bool conjugate = false;
  };
  struct Room;
  class Finisher;

  void write_triangle(const std::byte* sums, Index sums_row, const Destination& to,
                      const Region& region, bool mirrored) const;
  /// Every element of C passes through here.
  void write_rectangle(const Source& sums, const Destination& to, const Region& region,
                       const StoreAxis& items = {1, 0, 0, 0}) const;
  /// For an epilogue with a bias or an activation.
  void write_finished(const Source& sums, std::byte* c, Index bias,
                      std::array<StoreAxis, 3> axes) const;
  /// For sums that are consecutive along `inner`, and a C that is consecutive along `outer`.
  void write_turned(const std::byte* sums, std::byte* c, const Copy::Axis& outer,
                    const Copy::Axis& inner, bool conjugate) const;
  void write_strands(const std::byte* sums, std::byte* c, const Block& axes, bool conjugate) const;
  [[nodiscard]] bool only_rounds(bool conjugate) const;
  void write_strand(const std::byte* sums, std::byte* c, const Copy::Axis& strand,
                    bool conjugate) const;
  /// Puts `alpha * sum + beta * C` for a strand that fits the room into it, in the wide type.
  void scale_into(Room& room, const std::byte* sums, const std::byte* c, const Copy::Axis& strand,
                  bool conjugate) const;

  const Isa* isa_;
  DType sum_;
  DType wide_;    ///< the type in which the epilogue is computed
  DType scaled_;  ///< `wide_`, or its components' type
  DType output_;
  Triangle triangle_;
  Symmetry symmetry_;
  Activation activation_;
  Scaling scaling_;
  Converter direct_;  ///< for an epilogue that only rounds
  Matrix bias_;
  Index to_factor_;
  Index to_factors_bias_;
};

/// Adds `parts - 1` later arrays of `count` sums, `stride` bytes apart, to the first, in order.
void add_in_order(DType sum, std::byte* first, Index stride, Index parts, Index count);

/// The whole of a product whose K is 0: applies the epilogue to sums of zero.
void scale_result(const Isa& isa, const Problem& problem, int threads);

/// `Backend::store`.
void store_sums(const Isa& isa, const Problem& problem, int threads);

}  // namespace matloom::cpu
