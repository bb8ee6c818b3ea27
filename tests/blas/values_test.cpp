// What netlib's testers leave out: batches, sizes above 65, NaN in what must not be read,
// misaligned arrays, and leading dimensions whose products pass 32 bits.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <random>
#include <tuple>
#include <vector>

#include "prototypes.hpp"

namespace {

constexpr double poison = std::numeric_limits<double>::quiet_NaN();

template <class T>
T narrowed(c128 x) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(x.real());
  } else {
    return T(x);
  }
}

enum class Items { padded, side_by_side, shared };

/// A batch of op(X), which has `rows` and `cols`: small whole numbers, with NaN all around them.
template <class T>
struct Matrices {
  Matrices(std::mt19937& random, int layout, int op, int batch, int rows, int cols, Items items)
      : by_columns((layout == col_major) != (op == trans || op == conj_trans)),
        conjugate(op == conj_trans || op == conj_no_trans) {
    const int length = (by_columns ? rows : cols) + 2;
    const int lines = by_columns ? cols : rows;
    ld = items == Items::side_by_side ? length * (batch + 1) : length;
    stride = items == Items::shared ? 0 : items == Items::padded ? ld * lines + 3 : length;
    memory.assign(2 * guard + stride * batch + ld * lines, narrowed<T>({poison, poison}));
    for (int item = 0; item < batch; ++item) {
      for (int i = 0; i < rows * cols; ++i) {
        const c128 x(static_cast<double>(random() % 7) - 3, static_cast<double>(random() % 7) - 3);
        at(item, i / cols, i % cols) = narrowed<T>(x);
      }
    }
  }

  T* data() { return &memory[guard]; }

  /// Moves the contents `bytes` up from their place, or back with a negative number.
  T* shift(int bytes) {
    auto* const first = reinterpret_cast<std::byte*>(data());
    std::rotate(first, bytes > 0 ? end() - bytes : first - bytes, end());
    return reinterpret_cast<T*>(first + std::max(bytes, 0));
  }
  std::byte* end() { return reinterpret_cast<std::byte*>(memory.data() + memory.size()); }

  T& at(int item, int i, int j) {
    return data()[item * stride + (by_columns ? i + j * ld : i * ld + j)];
  }
  c128 read(int item, int i, int j) {
    return conjugate ? std::conj(c128(at(item, i, j))) : c128(at(item, i, j));
  }

  /// Equal values, or the very NaN that was there.
  bool operator==(const Matrices& other) const {
    return std::ranges::equal(memory, other.memory, [](const T& x, const T& y) {
      using Bits = std::array<std::byte, sizeof x>;
      return x == y || std::bit_cast<Bits>(x) == std::bit_cast<Bits>(y);
    });
  }

  static constexpr int guard = 16;
  bool by_columns;
  bool conjugate;
  int ld;
  int stride;
  std::vector<T> memory;
};

template <class T, class Factor>
void check_batches(GemmBatch<T, Factor>* gemm) {
  const auto pass = [](const T& x) -> Factor {
    if constexpr (std::is_pointer_v<Factor>) {
      return &x;
    } else {
      return x;
    }
  };
  std::mt19937 random(1);
  const auto pick = [&]<class X>(std::initializer_list<X> x) {
    return x.begin()[random() % x.size()];
  };
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    const auto sizes = {0, 1, 2, 3, 5, 8, 19};
    const auto ops = {no_trans, trans, conj_trans, conj_no_trans};
    const auto [batch, m, n, k] =
        round == 0 ? std::tuple{2, 150, 70, 270}
                   : std::tuple{pick({0, 1, 2, 7}), pick(sizes), pick(sizes), pick(sizes)};
    const int layout = pick({row_major, col_major}), op_a = pick(ops), op_b = pick(ops);
    const T alpha = narrowed<T>(pick({c128(1), c128(2, -1), c128(round == 0 ? 1 : 0)}));
    const T beta = narrowed<T>(pick({c128(0), c128(1), c128(-3, 2)}));
    const auto any = {Items::padded, Items::side_by_side, Items::shared};
    Matrices<T> a(random, layout, op_a, batch, m, k, pick(any));
    Matrices<T> b(random, layout, op_b, batch, k, n, pick(any));
    Matrices<T> c(random, layout, no_trans, batch, m, n,
                  pick({Items::padded, Items::side_by_side}));
    Matrices<T> expected = c;
    for (int i = 0; i < batch * m * n; ++i) {
      const int item = i / n / m, row = i / n % m, col = i % n;
      c128 sum = 0;
      for (int l = 0; l < k; ++l) sum += a.read(item, row, l) * b.read(item, l, col);
      expected.at(item, row, col) = alpha * narrowed<T>(sum) + beta * c.at(item, row, col);
      if (beta == T(0)) c.at(item, row, col) = narrowed<T>(poison);
    }
    const bool read = alpha != T(0);
    const auto misalignments = {0, 0, 0, 0, 1, 2};
    const T *first_a = a.shift(pick(misalignments)), *first_b = b.shift(pick(misalignments));
    const int c_offset = pick(misalignments);
    gemm(layout, op_a, op_b, m, n, k, pass(alpha), read ? first_a : nullptr, a.ld, a.stride,
         read ? first_b : nullptr, b.ld, b.stride, pass(beta), c.shift(c_offset), c.ld, c.stride,
         batch);
    c.shift(-c_offset);
    ASSERT_TRUE(c == expected);
  }
}

TEST(Batches, F32) { check_batches(cblas_sgemm_batch_strided); }
TEST(Batches, F64) { check_batches(cblas_dgemm_batch_strided); }
TEST(Batches, C64) { check_batches(cblas_cgemm_batch_strided); }
TEST(Batches, C128) { check_batches(cblas_zgemm_batch_strided); }

TEST(Batches, StridesMayBeNegativeAndItemsOfCMayOverlap) {
  const double a[] = {1, 2, 3}, b[] = {1, 10, 100};
  const auto products = [&](int stride_c) {
    std::vector<double> c(3, 0);
    cblas_dgemm_batch_strided(col_major, no_trans, no_trans, 1, 1, 1, 1, &a[2], 1, -1, b, 1, 1, 1,
                              &c[2], 1, stride_c, 3);
    return c;
  };
  EXPECT_EQ(products(-1), (std::vector<double>{100, 20, 3}));
  EXPECT_EQ(products(0), (std::vector<double>{0, 0, 123}));
}

/// The other triangle, and the imaginary parts of the diagonal, hold NaN.
template <class T, class Real>
void check_rank_k(RankK<T, Real>* update, int n, int k) {
  std::mt19937 random(2);
  for (int variant = 0; variant < 48; ++variant) {
    SCOPED_TRACE(testing::Message() << "N=" << n << " K=" << k << " variant " << variant);
    const int layout = row_major + variant % 2, uplo = upper + variant / 2 % 2;
    const int op = variant / 4 % 2 == 0 ? no_trans : conj_trans;
    const Real alpha = -2, beta = std::array<Real, 3>{0, 1, 3}[variant / 8 % 3];
    Matrices<T> a(random, layout, op, 1, n, k, Items::padded);
    Matrices<T> c(random, layout, no_trans, 1, n, n, Items::padded);
    Matrices<T> expected = c;
    for (int at = 0; at < n * n; ++at) {
      const int i = at / n, j = at % n;
      T& old = c.at(0, i, j);
      if (uplo == upper ? i > j : i < j) {
        expected.at(0, i, j) = old = narrowed<T>(poison);
        continue;
      }
      c128 sum = 0;
      for (int l = 0; l < k; ++l) sum += a.read(0, i, l) * std::conj(a.read(0, j, l));
      const T result = alpha * narrowed<T>(sum) + beta * (i == j ? T(std::real(old)) : old);
      if (i == j || beta == 0) old = narrowed<T>({beta == 0 ? poison : std::real(old), poison});
      const bool quick_return = k == 0 && beta == 1;
      expected.at(0, i, j) = quick_return ? old : result;
    }
    const int offset = variant / 24;
    update(layout, uplo, op, n, k, alpha, a.shift(offset), a.ld, beta, c.shift(offset), c.ld);
    c.shift(-offset);
    ASSERT_TRUE(c == expected);
  }
}

TEST(RankK, ReadsOneTriangleAndARealDiagonal) {
  for (const auto& [n, k] : {std::pair{1, 4}, {3, 0}, {3, 1}, {4, 900}, {17, 5}, {101, 37}}) {
    check_rank_k(cblas_dsyrk, n, k);
    check_rank_k(cblas_cherk, n, k);
    check_rank_k(cblas_zherk, n, k);
  }
}

TEST(RankK, RoundingLeavesNoImaginaryDiagonal) {
  const c64 a[] = {{0.1F, 0.7F}, {1.3F, -0.3F}, {0.9F, 1.1F}, {-0.7F, 0.6F}};
  c64 c[4];
  cblas_cherk(row_major, lower, no_trans, 2, 2, 1, a, 2, 0, c, 2);
  EXPECT_FLOAT_EQ(c[0].real(), 2.28F);
  EXPECT_EQ(c[0].imag(), 0);
  EXPECT_EQ(c[3].imag(), 0);
}

TEST(RankK, OffsetsPass32Bits) {
  constexpr std::size_t ld = std::numeric_limits<int>::max();
  constexpr std::size_t bytes = (2 * ld + 3) * sizeof(c64);
  auto* c = static_cast<c64*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (c == MAP_FAILED) GTEST_SKIP() << "cannot map 32 GiB";
  const c64 a[] = {{1, 0}, {0, 2}, {3, 1}};
  c[2 * ld + 2] = {5, 7};
  cblas_cherk(col_major, upper, no_trans, 3, 1, 1, a, 3, 1, c, ld);
  EXPECT_EQ(c[2 * ld], c64(3, -1));
  EXPECT_EQ(c[2 * ld + 2], c64(15, 0));
  munmap(c, bytes);
}

TEST(Fortran, ReadsOnlyTheFirstLetterInEitherCase) {
  const double a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 10}, alpha = 1, beta = 0;
  const int m = 3, n = 1, k = 2;
  std::vector<double> c(3, poison);
  dgemm_("transpose", "No transpose", &m, &n, &k, &alpha, a, &k, b, &k, &beta, c.data(), &m);
  EXPECT_EQ(c, (std::vector<double>{21, 43, 65}));
}

}  // namespace
