// Products of two sparse matrices, sampled products, and matrices that share a pattern.
#include <map>

#include "matloom/matloom.hpp"
#include "runtime/sparse_results.hpp"
#include "selftest/compare.hpp"
#include "selftest/mirror.hpp"
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// A matrix's entries by row and column, with duplicates added.
using Cells = std::map<std::pair<Index, Index>, std::complex<double>>;

/// In the stored order.
std::vector<std::pair<Index, Index>> places_in(const SparseArray& x) {
  const Values rows = x.row_data.values(), cols = x.col_indices.values();
  const SparseOperand& s = x.operand;
  const auto index = [&](std::complex<double> y) { return static_cast<Index>(y.real()) - s.base; };
  std::vector<std::pair<Index, Index>> places;
  for (Index entry = 0, row = 0; entry < s.entries; ++entry) {
    if (s.format == SparseOperand::Format::coo) row = index(rows[entry]);
    while (s.format == SparseOperand::Format::csr && index(rows[row + 1]) <= entry) ++row;
    const Index col = index(cols[entry]);
    places.push_back(s.transpose ? std::pair(col, row) : std::pair(row, col));
  }
  return places;
}

Cells cells_of(const SparseArray& x) {
  const Values values = x.values.values();
  Cells cells;
  for (Index entry = 0; const auto& place : places_in(x)) {
    cells[place] += x.operand.conjugate ? std::conj(values[entry]) : values[entry];
    ++entry;
  }
  return cells;
}

Cells product_of(const Cells& a, const Cells& b) {
  Cells c;
  for (const auto& [place, x] : a) {
    const auto [row, k] = place;
    for (auto y = b.lower_bound({k, 0}); y != b.end() && y->first.first == k; ++y)
      c[{row, y->first.second}] += x * y->second;
  }
  return c;
}

/// Each is a whole number that a double holds.
Values rounded_to(DType type, const Values& exact) {
  std::vector<Number> numbers;
  for (const std::complex<double> x : exact) {
    if (kind_of(type) == Kind::complex) {
      numbers.emplace_back(x);
    } else if (kind_of(type) == Kind::real) {
      numbers.emplace_back(x.real());
    } else {
      numbers.emplace_back(static_cast<Index>(x.real()));
    }
  }
  return exact.empty() ? exact : Array(type, {std::ssize(exact)}).with(numbers).values();
}

class SparseResults : public OnTarget {
 protected:
  struct Csr {
    Array starts, cols, values;
  };

  /// Rows of the given lengths, whose columns lie in bands of `reach`.
  SparseArray banded(DType type, const std::vector<Index>& lengths, Index cols, Index reach,
                     Fill fill = Fill::small) {
    std::vector<Entry> entries = entries_in_rows(*this, type, lengths, std::min(reach, cols), fill);
    const Index rows = std::ssize(lengths), room = cols - std::min(reach, cols);
    for (Entry& entry : entries) entry.col += room / rows * entry.row;
    SparseArray x = stored_as(
        *this, cols > 1 << 20 ? pick({Storage::csr, Storage::shuffled_coo}) : pick(every_storage),
        type, rows, cols, std::move(entries));
    x.operand.conjugate = one_in(3);
    return x;
  }

  std::vector<Index> lengths(Index rows, Index usual, Index longest) {
    std::vector<Index> all(rows);
    for (Index& length : all) length = between(0, one_in(12) ? longest : usual);
    return all;
  }

  SparseOperand placed(Mirror& gpu, const SparseArray& x) {
    SparseOperand s = target().is_gpu() ? gpu.upload(x.operand) : x.operand;
    if (target().handling == Handling::trusted) s.trusted = may_be_trusted(x.operand);
    if (target().handling != Handling::prepared) return s;
    return prepared_.emplace_back(backend().prepare(s, nullptr))->operand();
  }
  static Operand placed(Mirror& gpu, const Array& x) {
    return target().is_gpu() ? gpu.upload(x) : Operand(x);
  }

  Csr multiply(const Backend& with, const SparseArray& a, const SparseArray& b, DType type,
               const Options& options = {}) {
    Mirror gpu(target().platform, target().device);
    const PairProblem problem = make_problem(placed(gpu, a), placed(gpu, b), type, options);
    const auto counted = count_entries(with, problem);
    const DType index = index_type_of(problem, counted->entries());
    Csr c{Array(index, {problem.dense.m + 1}), Array(index, {counted->entries()}),
          Array(type, {counted->entries()})};
    const auto data = [&](const Array& x) { return const_cast<void*>(placed(gpu, x).data); };
    counted->fill({index, data(c.starts), data(c.cols), data(c.values)});
    if (target().is_gpu()) gpu.download();
    return c;
  }

  void expect_product(const SparseArray& a, const SparseArray& b, DType type, Index alpha = 1) {
    const Csr c = multiply(backend(), a, b, type, {.alpha = alpha});
    Values starts(c.starts.shape[0]), cols, values;
    for (const auto& [place, value] : product_of(cells_of(a), cells_of(b))) {
      starts[place.first + 1] += 1;
      cols.emplace_back(static_cast<double>(place.second));
      values.push_back(static_cast<double>(alpha) * value);
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    ASSERT_EQ(c.starts.values(), starts);
    ASSERT_EQ(c.cols.values(), cols);
    ASSERT_EQ(c.values.values(), rounded_to(type, values));
  }

  /// Runs `run(gpu, values)`, and expects twice the product less the old values.
  template <class Run>
  void expect_samples(const Cells& product, const SparseArray& pattern, DType type, Run run) {
    const bool plain = one_in(2) || type == boolean;
    const Array values = array(type, {pattern.operand.entries}, {.step = plain ? 1 : 2});
    Values expected = values.values();
    for (Index entry = 0; const auto& place : places_in(pattern)) {
      const std::complex<double> sum = product.contains(place) ? product.at(place) : 0;
      expected[entry] = plain ? sum : 2.0 * sum - expected[entry];
      ++entry;
    }
    Mirror gpu(target().platform, target().device);
    const Operand there = placed(gpu, values);
    run(gpu, there, plain ? Options{} : Options{.alpha = 2, .beta = -1});
    if (target().is_gpu()) gpu.download();
    ASSERT_EQ(values.values(), rounded_to(type, expected));
  }

  Types any_types() {
    return pick<Types>({{f32, f32, f32},
                        {f64, f64, f64},
                        {c64, c64, c64},
                        {f32, c128, c128},
                        {i8, i8, i32},
                        {i16, i8, i16},
                        {i64, i64, i64},
                        {boolean, boolean, boolean},
                        {DType::f16, DType::f16, f32},
                        {DType::bf16, DType::bf16, DType::bf16}});
  }

 private:
  std::vector<std::shared_ptr<detail::PreparedSparse>> prepared_;
};

INSTANTIATE_TEST_SUITE_P(, SparseResults, testing::ValuesIn(every_sparse_route()),
                         testing::PrintToStringParamName());

TEST_P(SparseResults, EveryShapeOfRow) {
  struct Shape {
    Index m, k, n, a_usual, a_longest, b_usual, b_longest, reach;
  };
  const Shape shapes[] = {{40, 30, 50, 3, 9, 3, 9, 50},                    // short merges
                          {9, 90, 70, 80, 200, 30, 60, 70},                // crowded windows
                          {7, 60, 9000, 70, 90, 40, 300, 900},             // several windows
                          {9, 200, 3'000'000, 90, 300, 4, 40, 3'000'000},  // sorting
                          {3000, 20, 2'000'000'000, 1, 2, 2, 9, 2'000'000'000},
                          {0, 5, 5, 2, 2, 2, 2, 5},
                          {5, 5, 5, 0, 0, 2, 2, 5},
                          {1, 900, 1, 900, 900, 2, 2, 1}};
  for (int round = 0; round < target().sized(6, 2); ++round) {
    for (const Shape& x : shapes) {
      const Types types = any_types();
      SCOPED_TRACE(text(x.m, " x ", x.n, " x ", x.k, " of ", types.a, " to ", types.c));
      const SparseArray a = x.m == 0
                                ? SparseArray(types.a, 0, x.k, {})
                                : banded(types.a, lengths(x.m, x.a_usual, x.a_longest), x.k, x.k);
      expect_product(a, banded(types.b, lengths(x.k, x.b_usual, x.b_longest), x.n, x.reach),
                     types.c, types.c == boolean ? 1 : pick({1, 1, -2, 0}));
    }
  }
}

TEST_P(SparseResults, RowsTooLongForOneTaskOrOneSort) {
  if (target().is_emulated() || target().handling != Handling::borrowed) GTEST_SKIP() << "slow";
  for (const Index n : {Index{5000}, Index{1} << 30}) {
    expect_product(banded(f64, {3, 300, 0, 2}, 100, 100),
                   banded(f64, std::vector<Index>(100, 900), n, n), f64);
  }
}

TEST_P(SparseResults, TheSameBitsOnAnyThreadsAndRun) {
  const SparseArray a =
      banded(f32, lengths(target().sized(150, 12), 20, 400), 300, 300, Fill::wide);
  const SparseArray b = banded(f32, lengths(300, 20, 400), 40'000, 40'000, Fill::wide);
  const Csr first = multiply(backend(), a, b, f32);
  for (const int threads : {1, 7}) {
    const Variant other =
        target().is_gpu() ? target().gpu_variant(-1, 0) : target().variant(threads, large_l2_bytes);
    EXPECT_EQ(multiply(*other.backend, a, b, f32).values.bits(), first.values.bits());
  }
}

TEST_P(SparseResults, IntoADenseResult) {
  for (int round = 0; round < target().sized(30, 8); ++round) {
    const Types types = any_types();
    const Index m = pick({1, 13}), k = pick({1, 40}), n = pick({1, 37, 1700});
    const SparseArray a = banded(types.a, lengths(m, 9, round == 0 ? 5000 : 60), k, k);
    const SparseArray b = banded(types.b, lengths(k, 9, 90), n, n);
    const bool plain = one_in(2) || types.c == boolean;
    const Array c = array(types.c, {m, n}, plain ? Layout{} : layout(Strides::any, false));
    Values expected = c.values();
    for (std::complex<double>& x : expected) x = plain ? 0 : -x;
    for (const auto& [place, sum] : product_of(cells_of(a), cells_of(b)))
      expected[place.first * n + place.second] += plain ? sum : 2.0 * sum;
    Mirror gpu(target().platform, target().device);
    const Operand there = placed(gpu, c);
    dispatch(backend(), make_problem(placed(gpu, a), placed(gpu, b), there,
                                     plain ? Options{} : Options{.alpha = 2, .beta = -1}));
    if (target().is_gpu()) gpu.download();
    ASSERT_EQ(c.values(), rounded_to(types.c, expected)) << round;
  }
}

TEST_P(SparseResults, SampledFromDenseOperands) {
  for (int round = 0; round < target().sized(60, 14); ++round) {
    const Types types = any_types();
    const Index m = pick({1, 23}), n = pick({1, 17});
    const Index k = round == 0 ? 17'000 : pick({0, 1, 7, 16, 64, 101});
    const SparseArray pattern =
        banded(f32, lengths(round == 0 ? 1 : m, 9, round == 0 ? 9 : 300), n, n);
    const Index rows = outline(pattern.operand).shape[0];
    Array a = array(types.a, {rows, k}, layout(pick({Strides::row_major, Strides::any}), true));
    Array b = array(types.b, {k, n},
                    one_in(2) ? Layout{.column_major = true} : layout(Strides::any, true));
    const Values x = a.values(), y = b.values();
    a.conjugate = one_in(3);
    b.conjugate = one_in(3);
    Cells product;
    for (Index i = 0; i < rows * n * k; ++i) {
      const std::complex<double> left = x[i / k / n * k + i % k], right = y[i % k * n + i / k % n];
      product[{i / k / n, i / k % n}] +=
          (a.conjugate ? std::conj(left) : left) * (b.conjugate ? std::conj(right) : right);
    }
    SCOPED_TRACE(text(rows, " x ", n, " x ", k, " of ", types.a, " to ", types.c));
    expect_samples(
        product, pattern, types.c, [&](Mirror& gpu, const Operand& values, const Options& options) {
          const Operand left = placed(gpu, a), right = placed(gpu, b);
          dispatch(backend(), make_problem(left, right, placed(gpu, pattern), values, options));
        });
  }
}

TEST_P(SparseResults, SampledFromSparseOperands) {
  for (int round = 0; round < target().sized(30, 8); ++round) {
    const Types types = any_types();
    const Index m = pick({1, 23}), n = pick({1, 17}), k = pick({1, 20, 400});
    const SparseArray a = banded(types.a, lengths(m, 9, 300), k, k),
                      b = banded(types.b, lengths(k, 4, 30), n, n);
    const SparseArray pattern = banded(i8, lengths(m, 9, 30), n, n);
    expect_samples(product_of(cells_of(a), cells_of(b)), pattern, types.c,
                   [&](Mirror& gpu, const Operand& values, const Options& options) {
                     dispatch(backend(), make_problem(placed(gpu, a), placed(gpu, b),
                                                      placed(gpu, pattern), values, options));
                   });
  }
}

TEST_P(SparseResults, ALongSumOfTenthsStaysAccurate) {
  const Index k = target().sized(1'000'000, 20'000);
  std::vector<Entry> row, column;
  for (Index i = 0; i < k; ++i) {
    row.push_back({0, i, 0.1});
    column.push_back({i, 0, 1});
  }
  const Csr c = multiply(backend(), {f32, 1, k, row}, {f32, k, 1, column}, f32);
  EXPECT_NEAR(c.values.values().at(0).real() / static_cast<double>(k), 0.1, 2e-6);
}

TEST_P(SparseResults, BadIndicesAndHugeResultsAreRefused) {
  if (target().handling != Handling::borrowed) GTEST_SKIP() << "those are not checked here";
  const SparseArray good(f32, 2, 2, {{0, 1, 1}}), bad(f32, 2, 2, {{0, 0, 1}, {1, 5, 1}});
  EXPECT_TRUE(is_refused([&] { multiply(backend(), bad, good, f32); }, {"A: ", "entry 1", "5"}));
  EXPECT_TRUE(is_refused([&] { multiply(backend(), good, bad, f32); }, {"B: ", "entry 1", "5"}));
  if (target().is_emulated()) return;
  std::vector<Entry> ones;
  for (Index i = 0; i < 1'000'000; ++i) ones.push_back({i, 0, 1});
  const SparseArray column(f64, 1'000'000, 1, ones);
  SparseArray row = column;
  row.operand.transpose = true;
  EXPECT_TRUE(is_refused([&] { multiply(backend(), column, row, f64); }, {"1000000000000 entries"},
                         Error::Kind::memory));
}

TEST_P(SparseResults, MatricesThatShareAPatternKeepTheirOwnValues) {
  if (target().handling != Handling::prepared) GTEST_SKIP() << "it is for prepared matrices";
  for (const Storage storage : every_storage) {
    const std::vector<Entry> entries = entries_in_rows(*this, f32, lengths(50, 9, 2000), 9);
    std::vector<std::pair<SparseArray, std::shared_ptr<detail::PreparedSparse>>> family;
    const SparseArray first = stored_as(*this, storage, f32, 50, 9, entries);
    family.emplace_back(first, target().prepare(backend(), first.operand));
    for (int step = 0; step < 8; ++step) {
      const DType type = pick({f32, f32, c64});
      std::vector<Entry> fresh;
      const Array values = array(type, {first.operand.entries}, {.step = pick({1, 2})});
      for (Index i = 0; const auto& [row, col] : places_in(first))
        fresh.push_back({row, col, load(type, values.at(i++ * values.strides[0]))});
      Mirror gpu(target().platform, target().device);
      const auto* const data = static_cast<const std::byte*>(placed(gpu, values).data);
      family.emplace_back(
          SparseArray(type, 50, 9, fresh),
          family.back().second->with_values(data, values.strides[0], type, nullptr));
      if (one_in(2)) family.erase(family.begin() + between(0, std::ssize(family) - 1));
      const auto& [source, state] = family[between(0, std::ssize(family) - 1)];
      Call call = sparse_call(*this, source, Side::left, {c64, c64, pick({-1, 19})});
      call.sparse_a = state->operand();
      call.sparse_a->conjugate = call.a.conjugate;
      const Judge judge(call);
      run(call);
      ASSERT_EQ(judge.find_fault(), "") << "at step " << step << "\n" << describe(call);
    }
  }
}

TEST(SparseMatrix, TheProductOfTwoKeepsAnEntryThatCancels) {
  const SparseArray a(f32, 1, 2, {{0, 1, 2}, {0, 0, 1}}),
      b(f64, 2, 3, {{0, 2, 2}, {1, 2, -1}, {1, 0, 4}});
  const SparseMatrix c = sparse_matmul(a.operand, b.operand);
  ASSERT_EQ((Dims{c.rows(), c.cols(), c.entries()}), (Dims{1, 3, 2}));
  const Array values(f64, {2}), dense(f64, {1, 3});
  c.copy_values(values);
  EXPECT_EQ(values.values(), (Values{8, 0}));
  sampled_matmul(ones(f64, {1, 5}), ones(f64, {5, 3}), c, values);
  matmul(ones(f64, {1, 1}), c.with_values(values), dense);
  EXPECT_EQ(dense.values(), (Values{5, 0, 5}));
  matmul(a.operand, b.operand, dense);
  EXPECT_EQ(dense.values(), (Values{8, 0, 0}));
  const SparseArray whole(i64, 2, 1, {});
  EXPECT_TRUE(is_refused([&] { sparse_matmul(a.operand, whole.operand); }, {"f32", "i64", "dtype"},
                         Error::Kind::type));
  EXPECT_TRUE(is_refused([&] { sampled_matmul(a.operand, b.operand, b.operand, values); },
                         {"pattern", "shape"}));
}

}  // namespace
}  // namespace matloom::test
