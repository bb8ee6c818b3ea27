// OpenBLAS's argument checks, the BLAS's quick returns, and the products that the calls mean.
#include "blas/products.hpp"

#include <algorithm>
#include <exception>
#include <optional>

#include "blas/matrix.hpp"
#include "matloom/matloom.hpp"

namespace matloom::blas {
namespace {

bool is_layout(char letter) { return letter == 'C' || letter == 'R'; }
bool is_trans(char letter) { return letter == 'N' || transposes(letter) || conjugates(letter); }

struct Operands {
  Matrix a;
  Matrix b;
  Matrix c;
};

Operands operands(const Gemm& x, Index k) {
  return {{x.type, x.a, x.layout, x.trans_a, x.m, k},
          {x.type, x.b, x.layout, x.trans_b, k, x.n},
          {x.type, x.c, x.layout, 'N', x.m, x.n}};
}

Operands operands(const RankK& x, Index k) {
  const char mirror = x.hermitian ? 'C' : 'T';
  const bool plain = !transposes(x.trans);
  return {{x.type, x.a, x.layout, plain ? 'N' : mirror, x.n, k},
          {x.type, x.a, x.layout, plain ? mirror : 'N', k, x.n},
          {x.type, x.c, x.layout, 'N', x.n, x.n}};
}

/// Unlike the reference BLAS, OpenBLAS lets the leading dimension of an empty matrix be 0 here.
std::optional<Position> first_illegal(Routine, const Gemm& x) {
  if (!is_layout(x.layout)) return Position{1, 0};
  const auto [a, b, c] = operands(x, x.k);
  struct Side {
    const Matrix& matrix;
    int trans, size, ld;  ///< positions in the CBLAS list
    Index extent;
  };
  const Side sides[] = {{a, 2, 4, 9, x.m}, {b, 3, 5, x.batch ? 12 : 11, x.n}};
  // A row-major call stands for the Fortran call with A and B exchanged.
  const Side &first = sides[x.layout == 'C' ? 0 : 1], &second = sides[x.layout == 'C' ? 1 : 0];
  if (!is_trans(first.matrix.trans)) return Position{first.trans, 1};
  if (!is_trans(second.matrix.trans)) return Position{second.trans, 2};
  if (first.extent < 0) return Position{first.size, 3};
  if (second.extent < 0) return Position{second.size, 4};
  if (x.k < 0) return Position{6, 5};
  if (first.matrix.stored.ld < first.matrix.length()) return Position{first.ld, 8};
  if (second.matrix.stored.ld < second.matrix.length()) return Position{second.ld, 10};
  if (c.stored.ld < c.length()) return Position{x.batch ? 16 : 14, 13};
  if (x.batch.value_or(1) < 0) return Position{18, 17};
  return std::nullopt;
}

std::optional<Position> first_illegal(Routine routine, const RankK& x) {
  const Operands matrices = operands(x, x.k);
  const bool real = x.type == DType::f32 || x.type == DType::f64;
  const bool known = real ? transposes(x.trans) || (routine.cblas && x.trans == 'R')
                          : x.trans == (x.hermitian ? 'C' : 'T');
  const auto fits = [](const Matrix& m) { return m.stored.ld >= std::max<Index>(1, m.length()); };
  if (!is_layout(x.layout)) return Position{1, 0};
  if (x.uplo != 'U' && x.uplo != 'L') return Position{2, 1};
  if (x.trans != 'N' && !known) return Position{3, 2};
  if (x.n < 0) return Position{4, 3};
  if (x.k < 0) return Position{5, 4};
  if (!fits(matrices.a)) return Position{8, 7};
  if (!fits(matrices.c)) return Position{11, 10};
  return std::nullopt;
}

void compute(const Gemm& x, const Operands& matrices) {
  const auto& [a, b, c] = matrices;
  const Index items = x.batch.value_or(1);
  const Options options{.alpha = x.alpha, .beta = x.beta};
  if (a.is_aligned() && b.is_aligned() && c.is_aligned() && c.items_are_apart(items))
    return matmul(a.view(items), b.view(items), c.view(items), options);
  for (Index i = 0; i < items; ++i) {
    const Aligned left(a.item(i)), right(b.item(i)), result(c.item(i));
    matmul(left.matrix().view(), right.matrix().view(), result.matrix().view(), options);
    result.write_back();
  }
}

template <class Real>
void make_diagonal_real(const Matrix& c) {
  auto* elements = static_cast<std::complex<Real>*>(const_cast<void*>(c.stored.data));
  for (Index i = 0; i < c.rows; ++i) elements[i * (c.stored.ld + 1)].imag(0);
}

void compute(const RankK& x, const Operands& matrices) {
  const Triangle triangle = x.uplo == 'U' ? Triangle::upper : Triangle::lower;
  const Aligned a(matrices.a), result(matrices.c, triangle);
  Matrix b = matrices.b;
  b.stored = a.matrix().stored;
  const Matrix& c = result.matrix();
  matmul(a.matrix().view(), b.view(), c.view(),
         {.alpha = x.alpha, .beta = x.beta, .triangle = triangle});
  // herk ignores the imaginary components of C's diagonal, and sets them to zero. Its beta is real,
  // so they have not affected the real components and can be cleared afterwards.
  if (x.hermitian)
    x.type == DType::c64 ? make_diagonal_real<float>(c) : make_diagonal_real<double>(c);
  result.write_back();
}

template <class Call>
void check_and_compute(Routine routine, const Call& call) {
  if (const auto position = first_illegal(routine, call)) return report_illegal(routine, *position);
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
