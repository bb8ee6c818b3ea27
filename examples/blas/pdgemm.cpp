// An ordinary ScaLAPACK program: C = 2 A @ B - C on a 2 x 2 grid of MPI ranks, each of which checks
// its share of C against plain loops. The drop-in takes over the local products inside pdgemm.
#include <cstdio>
#include <vector>

// ScaLAPACK installs no header.
extern "C" {
void Cblacs_pinfo(int* rank, int* ranks);
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridinit(int* context, const char* order, int rows, int cols);
void Cblacs_gridinfo(int context, int* rows, int* cols, int* row, int* col);
void Cblacs_exit(int keep_mpi);
void pdgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
             const double* alpha, const double* a, const int* a_row, const int* a_col,
             const int* a_descriptor, const double* b, const int* b_row, const int* b_col,
             const int* b_descriptor, const double* beta, double* c, const int* c_row,
             const int* c_col, const int* c_descriptor);
}

namespace {

constexpr int side = 2;  // of the grid
constexpr int block = 64;

// Small whole numbers, so that every order of summation gives the same result.
double a_at(int i, int j) { return (3 * i + 5 * j) % 11 - 5; }
double b_at(int i, int j) { return (7 * i + 2 * j) % 13 - 6; }
double c_at(int i, int j) { return (i + 4 * j) % 7 - 3; }

/// The indices below `extent` that one row or column of the grid holds, in blocks dealt in turn.
std::vector<int> share(int extent, int position) {
  std::vector<int> indices;
  for (int i = 0; i < extent; ++i) {
    if (i / block % side == position) indices.push_back(i);
  }
  return indices;
}

struct Distributed {
  std::vector<double> local;  // column-major
  std::vector<int> descriptor;
};

template <class Element>
Distributed distribute(int context, int rows, int cols, Element element) {
  int unused = 0, row = 0, col = 0;
  Cblacs_gridinfo(context, &unused, &unused, &row, &col);
  const std::vector<int> my_rows = share(rows, row);
  Distributed matrix{
      {}, {1, context, rows, cols, block, block, 0, 0, static_cast<int>(my_rows.size())}};
  for (const int j : share(cols, col)) {
    for (const int i : my_rows) matrix.local.push_back(element(i, j));
  }
  return matrix;
}

}  // namespace

int main() {
  int rank = 0, ranks = 0, context = 0;
  Cblacs_pinfo(&rank, &ranks);
  if (ranks != side * side) {
    std::fprintf(stderr, "needs %d ranks, not %d\n", side * side, ranks);
    Cblacs_exit(0);
    return 1;
  }
  Cblacs_get(0, 0, &context);
  Cblacs_gridinit(&context, "Row-major", side, side);

  const int m = 300, n = 210, k = 170, first = 1;
  const double alpha = 2, beta = -1;
  const Distributed a = distribute(context, m, k, a_at);
  const Distributed b = distribute(context, k, n, b_at);
  Distributed c = distribute(context, m, n, c_at);
  pdgemm_("N", "N", &m, &n, &k, &alpha, a.local.data(), &first, &first, a.descriptor.data(),
          b.local.data(), &first, &first, b.descriptor.data(), &beta, c.local.data(), &first,
          &first, c.descriptor.data());

  const Distributed expected = distribute(context, m, n, [&](int i, int j) {
    double sum = 0;
    for (int l = 0; l < k; ++l) sum += a_at(i, l) * b_at(l, j);
    return alpha * sum + beta * c_at(i, j);
  });
  const bool right = c.local == expected.local;
  std::printf("rank %d: %zu elements, %s\n", rank, c.local.size(), right ? "all right" : "WRONG");
  Cblacs_exit(0);
  return right ? 0 : 1;
}
