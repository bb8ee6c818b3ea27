// What must not change the bits of a sparse product: threads, addresses and, with
// `batch_invariant`, the other rows.
#include <cstring>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Many short rows, with some that are cut into pieces among them.
std::vector<Index> mixed_lengths(Maker& maker, Index rows) {
  std::vector<Index> lengths(rows);
  for (Index& length : lengths) length = maker.between(0, 30);
  for (const Index length : {300, 5000, 20000}) lengths[maker.between(0, rows - 1)] = length;
  return lengths;
}

SparseArray mixed_matrix(Maker& maker, Storage storage, DType type, Index rows, Index cols) {
  return stored_as(maker, storage, type, rows, cols,
                   entries_in_rows(maker, type, mixed_lengths(maker, rows), cols, Fill::wide));
}

/// Makes `to`, a vector, hold the same elements as `from`.
void copy_vector(const Array& from, const Array& to) {
  for (Index i = 0; i < from.shape[0]; ++i) {
    std::memcpy(to.at(i * to.strides[0]), from.at(i * from.strides[0]), size_of(from.dtype));
  }
}

/// Row `row` of the last matrix in a batch.
Array last_matrix_row(const Array& x, Index row) {
  const int rank = x.shape.size();
  const Index start = rank == 3 ? (x.shape[0] - 1) * x.strides[0] : 0;
  return x.view({x.shape.back()}, {x.strides.back()}, start + row * x.strides[rank - 2]);
}

TEST_P(EverySparseRoute, SparseThreadsKeepTheBitsOfCutRows) {
  for (const Storage storage : every_storage) {
    const DType type = pick({f32, f32, f64, c64});
    const SparseArray s = mixed_matrix(*this, storage, type, 6000, 100);
    for (const Index n : {1, 19}) {
      const Array c = array(type, {6000, n}, {.column_major = one_in(3)}, Fill::wide);
      ASSERT_TRUE(ignores_thread_count(times(s.operand, array(type, {100, n}, {}, Fill::wide), c,
                                             {.alpha = 0.3, .beta = pick({0.0, 0.7})})));
    }
  }
}

TEST_P(EverySparseRoute, MisalignedOperandsKeepTheSparseBits) {
  constexpr Index rows = 40;
  constexpr Index k = 30;
  // Alignment helps choose a GPU's route.
  const Options options{.alpha = 0.3, .batch_invariant = target().is_gpu()};
  for (const DType type : {f32, f64}) {
    const SparseArray s = mixed_matrix(*this, Storage::csr, type, rows, k);
    const Index line = 64 / size_of(type);
    for (const Index n : {Index{1}, line / 2, line, 2 * line, 8 * line, 3 * line + 1}) {
      const Array values = array(type, {k * n}, {}, Fill::wide);
      const Array b_room(type, {k * n + line}, {1}, Place::front);
      std::vector<std::byte> aligned;
      Call product = target().handled(backend(), times(s.operand, values, values, options));
      for (const auto& [b_shift, c_shift] :
           {std::pair<Index, Index>{0, 0}, {0, 1}, {1, 0}, {4, 4}, {line - 1, line / 2}}) {
        copy_vector(values, b_room.view({k * n}, {1}, b_shift));
        const Array c_room(type, {rows * n + line}, {1}, Place::front);
        product.b = b_room.view({k, n}, {n, 1}, b_shift);
        product.c = c_room.view({rows, n}, {n, 1}, c_shift);
        std::vector<std::byte> expected(c_room.memory.begin(), c_room.memory.end());
        run(product);
        if (aligned.empty()) aligned = product.c.bits();
        std::memcpy(&expected[c_shift * size_of(type)], aligned.data(), aligned.size());
        ASSERT_EQ(std::memcmp(c_room.memory.data(), expected.data(), expected.size()), 0)
            << "N = " << n << ", B shifted by " << b_shift << " and C by " << c_shift;
      }
    }
  }
}

TEST_P(EverySparseRoute, ASparseRowKeepsItsBitsAmongOthers) {
  constexpr Index k = 90;
  for (const Index length : {3, 21, 200, 700, 20000}) {
    const DType type = pick({f32, f32, f64, c64});
    const Storage storage = pick({Storage::csr, Storage::sorted_coo, Storage::csc});
    const std::vector<Entry> own = entries_in_rows(*this, type, {length}, k, Fill::wide);
    for (const Index n : {1, 19}) {
      const Array b = array(type, {k, n}, {}, Fill::wide);
      std::vector<std::byte> alone;
      for (const Index rows : {1, 2, 40, 700}) {
        const Index at = between(0, rows - 1);
        std::vector<Index> lengths = mixed_lengths(*this, rows);
        lengths[at] = length;
        std::vector<Entry> entries = entries_in_rows(*this, type, lengths, k, Fill::wide);
        Index next = 0;
        for (Entry& entry : entries) {
          if (entry.row != at) continue;
          entry = own[next++];
          entry.row = at;
        }
        const SparseArray s = stored_as(*this, storage, type, rows, k, std::move(entries));
        const Dims shape{rows == 40 ? 3 : 1, rows, n};
        const Array c(type, shape, strides_for(shape, {.column_major = rows == 2}));
        run(times(s.operand, b.view({shape[0], k, n}, {0, n, 1}), c,
                  {.alpha = 0.3, .batch_invariant = true}));
        if (rows == 1) alone = c.bits();
        ASSERT_TRUE(last_matrix_row(c, at).bits() == alone)
            << length << " entries in row " << at << " of " << rows << ", N = " << n;
      }
    }
  }
}

TEST_P(EverySparseRoute, ADenseRowTimesSparseKeepsItsBitsAmongOthers) {
  constexpr Index k = 90;
  constexpr Index n = 50;
  for (const DType type : {f32, f64, c64}) {
    const SparseArray s = mixed_matrix(*this, pick(every_storage), type, n, k);
    const Array own = array(type, {k}, {}, Fill::wide);
    Call product{own, own, Array(type, {n}), {.alpha = 0.3, .batch_invariant = true}};
    product.sparse_b = transposed(s.operand);
    product = target().handled(backend(), product);
    run(product);
    const std::vector<std::byte> alone = product.c.bits();
    for (const Index m : {1, 2, 5, 16, 33, 300}) {
      const Dims batch = m == 5 ? Dims{3} : Dims{};
      const Index at = between(0, m - 1);
      product.a = array(type, join(batch, {m, k}), layout(Strides::blas, true), Fill::wide);
      product.c = result(type, join(batch, {m, n}), layout(Strides::blas, false), {});
      copy_vector(own, last_matrix_row(product.a, at));
      run(product);
      ASSERT_TRUE(last_matrix_row(product.c, at).bits() == alone) << "row " << at << " of " << m;
    }
  }
}

}  // namespace
}  // namespace matloom::test
