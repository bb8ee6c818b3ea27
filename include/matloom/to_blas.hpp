// From three views to the one column-major `gemm` that computes their product, or to the reason
// why there is none. It needs only this header, and works in constant expressions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "matloom/view.hpp"

namespace matloom {

/// The arguments of a column-major `?gemm`, or with `batch` of its strided-batch form, but for
/// alpha and beta. Sizes have 64 bits: the caller checks that its BLAS takes them.
struct BlasCall {
  DType dtype = DType::f32;  ///< `f32`, `f64`, `c64` or `c128`
  char trans_a = 'N';        ///< 'N', 'T' or 'C'
  char trans_b = 'N';
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  const void* a = nullptr;
  std::int64_t lda = 1;
  const void* b = nullptr;
  std::int64_t ldb = 1;
  void* c = nullptr;
  std::int64_t ldc = 1;
  std::int64_t batch = 1;
  std::int64_t stride_a = 0;  ///< elements from one item to the next; 0 for a shared operand
  std::int64_t stride_b = 0;
  std::int64_t stride_c = 0;
  bool swapped = false;  ///< the call computes C^T = B^T @ A^T, so `a` is B's memory and `b` is A's

  friend constexpr bool operator==(const BlasCall&, const BlasCall&) = default;
};

namespace detail {

constexpr bool blas_has(DType type) {
  return type == DType::f32 || type == DType::f64 || type == DType::c64 || type == DType::c128;
}

struct BlasAxis {
  std::int64_t extent = 1;
  std::int64_t stride = 0;
};

/// The axis `from_end` places from the end. One that is absent has extent 1.
constexpr BlasAxis axis_of(const Operand& x, int from_end) {
  const int at = x.shape.size() - from_end;
  return at < 0 || x.shape[at] == 1 ? BlasAxis{} : BlasAxis{x.shape[at], x.strides[at]};
}

struct BlasMatrix {
  BlasAxis rows;
  BlasAxis cols;
  bool conjugate = false;

  [[nodiscard]] constexpr BlasMatrix transposed() const { return {cols, rows, conjugate}; }

  /// The leading dimension as a column-major matrix, or 0 if it is not one.
  [[nodiscard]] constexpr std::int64_t leading() const {
    if (rows.extent == 0 || cols.extent == 0) return std::max<std::int64_t>(rows.extent, 1);
    if (rows.extent > 1 && rows.stride != 1) return 0;
    if (cols.extent == 1) return rows.extent;
    return cols.stride >= rows.extent ? cols.stride : 0;
  }
  [[nodiscard]] constexpr bool maps() const {
    return leading() != 0 || transposed().leading() != 0;
  }

  /// BLAS conjugates only what it also transposes.
  constexpr bool as_input(char& trans, std::int64_t& ld) const {
    const bool plain = !conjugate && leading() != 0;
    trans = plain ? 'N' : conjugate ? 'C' : 'T';
    ld = plain ? leading() : transposed().leading();
    return ld != 0;
  }
};

/// Sets the batch of a call whose matrices are set, or says why it cannot.
constexpr std::string_view map_batch(const Operand& a, const Operand& b, const Operand& c,
                                     int matrix_rank, BlasCall& call) {
  struct Axis {
    std::int64_t extent, a, b, c;
  };
  InlineVector<Axis> axes;
  const int depths =
      std::max({a.shape.size() - 2, b.shape.size() - 2, c.shape.size() - matrix_rank});
  for (int depth = 1; depth <= depths; ++depth) {
    const BlasAxis x = axis_of(a, 2 + depth);
    const BlasAxis y = axis_of(b, 2 + depth);
    const BlasAxis z = axis_of(c, matrix_rank + depth);
    if ((x.extent != 1 && x.extent != z.extent) || (y.extent != 1 && y.extent != z.extent)) {
      return "the batch extents of A and B do not broadcast to C's";
    }
    if (z.extent == 0) call.batch = 0;
    if (z.extent > 1)
      axes.push_back({z.extent, call.k == 0 ? 0 : x.stride, call.k == 0 ? 0 : y.stride, z.stride});
  }
  if (axes.empty() || call.batch == 0 || call.m == 0 || call.n == 0) return {};

  std::sort(axes.begin(), axes.end(), [](const Axis& x, const Axis& y) { return x.c < y.c; });
  const Axis first = axes[0];
  if (first.a < 0 || first.b < 0 || first.c < 0) return "a batch stride is negative";
  for (const Axis& axis : axes) {
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer % call.batch == 0 && outer / call.batch == inner;
    };
    if (!continues(axis.a, first.a) || !continues(axis.b, first.b) || !continues(axis.c, first.c)) {
      return "the batch axes do not merge into one";
    }
    if (axis.extent > std::numeric_limits<std::int64_t>::max() / call.batch) {
      return "the batch is too large";
    }
    call.batch *= axis.extent;
  }
  // Either whole matrices follow each other, or every item's columns lie within one of C's.
  if (first.c < call.m || ((first.c - call.m) / call.ldc < call.n - 1 &&
                           (call.ldc - call.m) / first.c < call.batch - 1)) {
    return "the items of C's batch may overlap";
  }
  call.stride_a = call.swapped ? first.b : first.a;
  call.stride_b = call.swapped ? first.a : first.b;
  call.stride_c = first.c;
  return {};
}

/// Fills in `call`, or says why it cannot.
constexpr std::string_view map_to_blas(const Operand& a, const Operand& b, const Output& c,
                                       BlasCall& call) {
  if (a.dtype != c.dtype || b.dtype != c.dtype) return "A, B and C are not of one type";
  if (!blas_has(c.dtype)) return "BLAS has only f32, f64, c64 and c128";
  if (a.device != c.device || b.device != c.device) return "A, B and C are not on one device";
  for (const Operand* x : {&a, &b, static_cast<const Operand*>(&c)}) {
    if (x->encoding.bits != 0) return "an operand is packed";
    if (x->shape.size() != x->strides.size()) return "an operand has not one stride for each axis";
    for (const std::int64_t extent : x->shape) {
      if (extent < 0) return "an extent is negative";
    }
  }

  const bool complex = c.dtype == DType::c64 || c.dtype == DType::c128;
  const bool has_rows = a.shape.size() > 1;
  const bool has_cols = b.shape.size() > 1;
  const int matrix_rank = (has_rows ? 1 : 0) + (has_cols ? 1 : 0);
  const BlasMatrix x{axis_of(a, 2), axis_of(a, 1), complex && a.conjugate};
  const BlasMatrix y{axis_of(b, has_cols ? 2 : 1), has_cols ? axis_of(b, 1) : BlasAxis{},
                     complex && b.conjugate};
  const BlasMatrix z{has_rows ? axis_of(c, matrix_rank) : BlasAxis{},
                     has_cols ? axis_of(c, 1) : BlasAxis{}};
  const int rank = std::max({a.shape.size(), b.shape.size(), 2}) - 2 + matrix_rank;
  if (a.shape.empty() || b.shape.empty() || c.shape.size() < rank ||
      x.cols.extent != y.rows.extent || x.rows.extent != z.rows.extent ||
      y.cols.extent != z.cols.extent) {
    return "the shapes of A, B and C do not fit together";
  }
  if (complex && c.conjugate) return "C is a conjugated view";
  if (!x.maps()) return "A needs one stride of 1 and another that steps over that axis";
  if (!y.maps()) return "B needs one stride of 1 and another that steps over that axis";
  if (!z.maps()) return "C needs one stride of 1 and another that steps over that axis";

  for (const bool swapped : {false, true}) {
    const BlasMatrix left = swapped ? y.transposed() : x;
    const BlasMatrix right = swapped ? x.transposed() : y;
    call = {.dtype = c.dtype,
            .m = left.rows.extent,
            .n = right.cols.extent,
            .k = left.cols.extent,
            .a = swapped ? b.data : a.data,
            .b = swapped ? a.data : b.data,
            .c = const_cast<void*>(c.data),
            .ldc = (swapped ? z.transposed() : z).leading(),
            .swapped = swapped};
    if (call.ldc != 0 && left.as_input(call.trans_a, call.lda) &&
        right.as_input(call.trans_b, call.ldb)) {
      return map_batch(a, b, c, matrix_rank, call);
    }
  }
  return "a conjugated operand has C's order, and BLAS conjugates only what it transposes";
}

}  // namespace detail

/// The call that computes `a @ b` into `c` where they lie. Addresses are not compared: the caller
/// sees to it that C overlaps neither input.
constexpr std::optional<BlasCall> to_blas(const Operand& a, const Operand& b, const Output& c) {
  BlasCall call;
  if (!detail::map_to_blas(a, b, c, call).empty()) return std::nullopt;
  return call;
}

/// Why `to_blas` gives no call, in words for people. Empty if it gives one.
constexpr std::string_view why_no_blas(const Operand& a, const Operand& b, const Output& c) {
  BlasCall call;
  return detail::map_to_blas(a, b, c, call);
}

}  // namespace matloom
