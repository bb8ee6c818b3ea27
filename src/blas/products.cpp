// The reference BLAS's argument checks and quick returns, and the views that its arguments mean.
#include "blas/products.hpp"

#include <algorithm>
#include <exception>

#include "matloom/matloom.hpp"

namespace matloom::blas {
namespace {

using Index = std::int64_t;

bool is_layout(char letter) { return letter == 'C' || letter == 'R'; }
bool transposes(char trans) { return trans == 'T' || trans == 'C'; }
bool conjugates(char trans) { return trans == 'C' || trans == 'R'; }
bool is_trans(char letter) { return letter == 'N' || transposes(letter) || conjugates(letter); }

/// op(X), which has `rows` and `cols`.
struct Matrix {
  Stored stored;
  char layout;
  char trans;
  Index rows;
  Index cols;

  [[nodiscard]] bool column_major() const { return (layout == 'C') != transposes(trans); }
  /// How many elements are contiguous, and how many such lines there are.
  [[nodiscard]] Index length() const { return column_major() ? rows : cols; }
  [[nodiscard]] Index lines() const { return column_major() ? cols : rows; }

  [[nodiscard]] bool ld_is_legal() const { return stored.ld >= std::max<Index>(1, length()); }

  /// Whether the items follow one another, or lie side by side within the leading dimension.
  [[nodiscard]] bool items_are_apart(Index items) const {
    if (items <= 1 || rows == 0 || cols == 0) return true;
    if (stored.stride >= stored.ld * (lines() - 1) + length()) return true;
    return stored.stride >= length() && stored.ld >= stored.stride * (items - 1) + length();
  }

  [[nodiscard]] Output view(DType type, Index items = 1) const {
    Output view{const_cast<void*>(stored.data),
                type,
                {items, rows, cols},
                {stored.stride, column_major() ? 1 : stored.ld, column_major() ? stored.ld : 1}};
    view.conjugate = conjugates(trans);
    return view;
  }
};

struct Operands {
  Matrix a;
  Matrix b;
  Matrix c;
};

Operands operands(const Gemm& x, Index k) {
  return {{x.a, x.layout, x.trans_a, x.m, k},
          {x.b, x.layout, x.trans_b, k, x.n},
          {x.c, x.layout, 'N', x.m, x.n}};
}

Operands operands(const RankK& x, Index k) {
  const char mirror = x.hermitian ? 'C' : 'T';
  const bool plain = x.trans == 'N';
  return {{x.a, x.layout, plain ? 'N' : mirror, x.n, k},
          {x.a, x.layout, plain ? mirror : 'N', k, x.n},
          {x.c, x.layout, 'N', x.n, x.n}};
}

// These return a position in the CBLAS argument list, or 0 if all is legal.

int first_illegal(const Gemm& x) {
  const auto [a, b, c] = operands(x, x.k);
  if (!is_layout(x.layout)) return 1;
  if (!is_trans(x.trans_a)) return 2;
  if (!is_trans(x.trans_b)) return 3;
  if (x.m < 0) return 4;
  if (x.n < 0) return 5;
  if (x.k < 0) return 6;
  if (!a.ld_is_legal()) return 9;
  if (x.a.stride < 0) return 10;
  if (!b.ld_is_legal()) return x.batch ? 12 : 11;
  if (x.b.stride < 0) return 13;
  if (!c.ld_is_legal()) return x.batch ? 16 : 14;
  if (x.c.stride < 0 || !c.items_are_apart(x.batch.value_or(1))) return 17;
  return x.batch.value_or(1) < 0 ? 18 : 0;
}

int first_illegal(const RankK& x) {
  const Operands matrices = operands(x, x.k);
  const bool real = x.type == DType::f32 || x.type == DType::f64;
  const bool mirrors = real ? transposes(x.trans) : x.trans == (x.hermitian ? 'C' : 'T');
  if (!is_layout(x.layout)) return 1;
  if (x.uplo != 'U' && x.uplo != 'L') return 2;
  if (x.trans != 'N' && !mirrors) return 3;
  if (x.n < 0) return 4;
  if (x.k < 0) return 5;
  if (!matrices.a.ld_is_legal()) return 8;
  return matrices.c.ld_is_legal() ? 0 : 11;
}

void compute(const Gemm& x, const Operands& matrices) {
  const Index items = x.batch.value_or(1);
  matmul(matrices.a.view(x.type, items), matrices.b.view(x.type, items),
         matrices.c.view(x.type, items), {.alpha = x.alpha, .beta = x.beta});
}

template <class Real>
void make_diagonal_real(const Matrix& c) {
  auto* elements = static_cast<std::complex<Real>*>(const_cast<void*>(c.stored.data));
  for (Index i = 0; i < c.rows; ++i) elements[i * (c.stored.ld + 1)].imag(0);
}

void compute(const RankK& x, const Operands& matrices) {
  matmul(matrices.a.view(x.type), matrices.b.view(x.type), matrices.c.view(x.type),
         {.alpha = x.alpha,
          .beta = x.beta,
          .triangle = x.uplo == 'U' ? Triangle::upper : Triangle::lower});
  if (!x.hermitian) return;
  // herk's beta is real, so the imaginary parts that came in have not reached the real ones.
  x.type == DType::c64 ? make_diagonal_real<float>(matrices.c)
                       : make_diagonal_real<double>(matrices.c);
}

template <class Call>
void check_and_compute(Routine routine, const Call& call) {
  if (const int position = first_illegal(call)) return report_illegal(routine, position);
  // With alpha zero, A and B may be null pointers, which only an empty view may hold.
  const Index k = call.alpha == 0.0 ? 0 : call.k;
  const Operands matrices = operands(call, k);
  if (matrices.c.rows == 0 || matrices.c.cols == 0 || (k == 0 && call.beta == 1.0)) return;
  try {
    compute(call, matrices);
  } catch (const std::exception& error) {
    abort_with(routine, error.what());
  }
}

}  // namespace

void run(Routine routine, const Gemm& call) { check_and_compute(routine, call); }
void run(Routine routine, const RankK& call) { check_and_compute(routine, call); }

}  // namespace matloom::blas
