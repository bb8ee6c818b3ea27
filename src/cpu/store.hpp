// From sums to C, where the kernels cannot write C themselves: another type, strides other than one
// along N, a triangle, or a mirror image.
#pragma once

#include "core/problem.hpp"
#include "cpu/convert.hpp"
#include "cpu/isa.hpp"
#include "cpu/strands.hpp"

namespace matloom::cpu {

/// alpha and beta for kernels that sum in `sum`.
Scaling scaling_of(const Scalar& alpha, const Scalar& beta, DType sum);

/// Whether kernels that sum in `sum` can update C where it lies.
bool writes_in_place(const Problem& problem, DType sum);

/// Rows and columns of a product.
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

/// Computes `C = alpha * sums + beta * C` in the problem's arithmetic and rounds it to C's type.
class Store {
 public:
  Store(const Isa& isa, const Problem& problem, DType sum);

  /// `block` pairs the strides of the sums with those of C.
  void write(const std::byte* sums, std::byte* c, const Block& block, bool conjugate = false) const;

  /// Writes what the problem computes of a region, whose first sum is at `sums`, to the matrix at
  /// `c`; and its mirror image if the product is symmetric.
  void write(const std::byte* sums, Index sums_row, const Matrix& c, const Region& region) const;

  /// Only the mirror image, which leaves out the diagonal.
  void mirror(const std::byte* sums, Index sums_row, const Matrix& c, const Region& region) const;

  /// Takes the sums as they are from now on.
  void drop_scaling();

 private:
  void write_line(const std::byte* sums, std::byte* c, const Copy::Axis& line,
                  bool conjugate) const;
  void write_part(const std::byte* sums, Index sums_row, const Matrix& c, const Region& region,
                  bool mirrored) const;

  const Isa* isa_;
  DType sum_;
  DType wide_;  ///< alpha and beta apply in this type
  DType result_;
  Triangle triangle_;
  Symmetry symmetry_;
  Scaling scaling_;
  Converter direct_;
};

/// Adds `parts - 1` later lines of `count` sums, `stride` bytes apart, to the first, in order.
void add_in_order(DType sum, std::byte* first, Index stride, Index parts, Index count);

/// `C = beta * C`: the whole of a product whose K is 0.
void scale_result(const Isa& isa, const Problem& problem, int threads);

}  // namespace matloom::cpu
