// Random matrices built from the runs of rows that strain a division of the work by entries.
#include <numeric>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

void add_run(Maker& maker, std::vector<Index>& lengths) {
  const Index power = Index{1} << maker.between(0, 11);
  switch (maker.between(0, 5)) {
    case 0: lengths.insert(lengths.end(), maker.between(1, 2 * power), 0); break;
    case 1: lengths.insert(lengths.end(), power + maker.between(-1, 1), 1); break;
    case 2: lengths.insert(lengths.end(), maker.between(1, 4), power); break;
    case 3: lengths.push_back(8 * power + maker.between(-1, 1)); break;
    case 4: {  // the next row starts at a multiple of a power of two
      const Index entries = std::reduce(lengths.begin(), lengths.end());
      lengths.push_back(round_up(entries, power) - entries);
      break;
    }
    default:
      for (Index row = maker.between(1, 200); row > 0; --row) {
        lengths.push_back(power / maker.between(1, power + 1));
      }
  }
}

TEST_P(EverySparseRoute, SparseStructures) {
  for (int i = 0; i < 120; ++i) {
    std::vector<Index> lengths;
    for (Index runs = between(1, 7); runs > 0; --runs) add_run(*this, lengths);
    const DType type = pick({f32, f32, f32, f64, c64, DType::bf16, i32});
    const Index cols = pick({1, 3, 11});  // so few that long rows are mostly duplicates
    const SparseArray s = stored_as(*this, pick(every_storage), type, std::ssize(lengths), cols,
                                    entries_in_rows(*this, type, lengths, cols));
    const DensePart dense{type, type, pick({-1, -1, 2, 4, 8, 13, 32}),
                          pick({Strides::row_major, Strides::blas})};
    Call call = sparse_call(*this, s, one_in(4) ? Side::right : Side::left, dense);
    call.options.batch_invariant = one_in(5);
    ASSERT_TRUE(is_right(call)) << "matrix " << i;
  }
}

TEST_P(EverySparseRoute, SparseProductsWithNoTerms) {
  for (const Storage storage : every_storage) {
    for (const auto& [k, length] : {std::pair<Index, Index>{0, 0}, {4, 0}, {4, 2}}) {
      const SparseArray s =
          stored_as(*this, storage, f32, 3, k, entries_in_rows(*this, f32, {length, 0, length}, k));
      for (const bool batch_invariant : {false, true}) {
        Call call = sparse_call(*this, s, Side::left, {f32, f32, pick({-1, 8})});
        call.options.alpha = length == 0 ? 2 : 0;
        call.options.batch_invariant = batch_invariant;
        ASSERT_TRUE(is_right(call));
      }
    }
  }
}

TEST_P(EverySparseRoute, LargeRunsOfEmptySparseRows) {
  constexpr Index rows = 30'000;
  for (const std::vector<Index>& filled :
       {std::vector<Index>{}, {0}, {rows - 1}, {0, rows - 1}, {12'000, 12'001, 21'000}}) {
    std::vector<Index> lengths(rows);
    for (const Index row : filled) lengths[row] = pick({1, 700});
    const std::vector<Entry> entries = entries_in_rows(*this, f32, lengths, 2);
    for (const Storage storage : {Storage::csr, pick({Storage::sorted_coo, Storage::csc})}) {
      const SparseArray s = stored_as(*this, storage, f32, rows, 2, entries);
      ASSERT_TRUE(is_right(sparse_call(*this, s, Side::left, {f32, f32, pick({-1, 4})})));
    }
  }
}

}  // namespace
}  // namespace matloom::test
