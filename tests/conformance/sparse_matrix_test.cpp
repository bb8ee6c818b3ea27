// The life of a prepared matrix: what it owns and shares, new values, and its first products.
#include <algorithm>
#include <array>
#include <latch>
#include <thread>

#include "matloom/matloom.hpp"
#include "selftest/compare.hpp"
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Its transpose has long rows too.
SparseArray lopsided(Maker& maker, Storage storage, DType type) {
  std::vector<Index> lengths(60);
  for (Index& length : lengths) length = maker.between(0, 20);
  lengths[17] = 3000;
  return stored_as(maker, storage, type, 60, 9, entries_in_rows(maker, type, lengths, 9));
}

/// A product with `state` or its transpose, for a reference that reads the values of `source`.
Call prepared_call(Maker& maker, SparseArray source, const detail::PreparedSparse& state,
                   bool transpose, const DensePart& dense) {
  source.operand.transpose ^= transpose;
  Call call = sparse_call(maker, source, Side::left, dense);
  SparseOperand operand = state.operand();
  operand.transpose = source.operand.transpose;
  operand.conjugate = call.a.conjugate;
  call.sparse_a = operand;
  return call;
}

TEST_P(EveryPreparedRoute, NewValuesReachEveryLayout) {
  for (int i = 0; i < 30; ++i) {
    const DType type = pick({f32, f32, f64, c64, DType::bf16, i8});
    const SparseArray source = lopsided(*this, every_storage[i % every_storage.size()], type);
    const auto state = target().prepare(backend(), source.operand);
    // Each layout is made by the first product that needs it, which may come before or after.
    for (int step = 0; step < 16; ++step) {
      if (one_in(3)) {
        const Array fresh = array(type, source.values.shape, layout(Strides::any, true));
        target().set_values(*state, fresh);
        for (Index e = 0; e < fresh.shape[0]; ++e) {
          store(type, source.values.at(e), load(type, fresh.at(e * fresh.strides[0])));
        }
        std::ranges::fill(fresh.memory, std::byte{0xff});
      }
      const DType other = one_in(3) ? c128 : type;
      const Call call =
          prepared_call(*this, source, *state, one_in(2), {other, other, pick({-1, 19})});
      const Judge judge(call);
      run(call);
      ASSERT_EQ(judge.find_fault(), "") << "at step " << step << "\n" << describe(call);
    }
  }
}

TEST_P(EveryPreparedRoute, ThreadsMakeTheFirstProductsAtOnce) {
  constexpr int count = 8;
  for (const Storage storage : every_storage) {
    const SparseArray source = lopsided(*this, storage, f32);
    std::vector<Call> calls;
    std::vector<Judge> judges;
    calls.reserve(count);
    for (int round = 0; round < 10; ++round) {
      const auto state = target().prepare(backend(), source.operand);
      judges.clear();
      calls.clear();
      for (int i = 0; i < count; ++i) {
        const DType type = one_in(4) ? f64 : f32;
        calls.push_back(
            prepared_call(*this, source, *state, !one_in(4), {type, type, pick({-1, 19})}));
        judges.emplace_back(calls.back());
      }
      std::latch ready(count);
      std::vector<std::thread> threads;
      threads.reserve(count);
      for (const Call& call : calls) {
        threads.emplace_back([&] {
          ready.arrive_and_wait();
          run(call);
        });
      }
      for (std::thread& thread : threads) thread.join();
      for (const Judge& judge : judges) ASSERT_EQ(judge.find_fault(), "");
    }
  }
}

TEST_P(EveryPreparedRoute, APreparedMatrixNeedsNothingOfItsSource) {
  for (const Storage storage : every_storage) {
    const SparseArray source = lopsided(*this, storage, f32);
    const auto state = target().prepare(backend(), source.operand);
    std::vector<Call> calls;
    for (const bool transpose : {false, true}) {
      for (const Index n : {-1, 19}) {
        calls.push_back(prepared_call(*this, source, *state, transpose, {f32, f32, n}));
      }
    }
    for (const Array& part : {source.row_data, source.col_indices, source.values}) {
      std::ranges::fill(part.memory, std::byte{0x7f});
    }
    for (const Call& call : calls) {
      const Judge judge(call);
      run(call);
      ASSERT_EQ(judge.find_fault(), "") << describe(call);
    }
  }
}

/// [[0, 2], [0, 0], [1, 3]], from arrays that are gone when it returns.
SparseMatrix example() {
  const std::vector rows{2, 0, 2};
  const std::vector cols{1, 1, 0};
  const std::vector<float> values{3, 2, 1};
  return SparseMatrix(CooView{3, 2, 3, rows.data(), cols.data(), values.data()});
}

/// The elements, in row-major order.
Values elements_of(const SparseMatrix& s) {
  const Array identity = Array(s.dtype(), {s.cols(), s.cols()}).with({0});
  identity.view({s.cols()}, {s.cols() + 1}).with({1});
  const Array c(s.dtype(), {s.rows(), s.cols()});
  matmul(s, identity, c);
  return c.values();
}

TEST(SparseMatrix, CopiesAndTransposesShareTheValues) {
  std::optional<SparseMatrix> original = example();
  SparseMatrix copy = *original;
  SparseMatrix flipped = transposed(*original);
  original.reset();
  EXPECT_EQ(elements_of(copy), (Values{0, 2, 0, 0, 1, 3}));
  EXPECT_EQ(elements_of(flipped), (Values{0, 0, 1, 2, 0, 3}));
  EXPECT_EQ((Dims{flipped.rows(), flipped.cols(), flipped.entries()}), (Dims{2, 3, 3}));

  std::array<float, 6> fresh{4, 5, 6, 7, 8, 9};
  flipped.set_values(fresh.data());
  EXPECT_EQ(elements_of(copy), (Values{0, 5, 0, 0, 6, 4}));
  copy.set_values(View{&fresh[5], {3}, {-2}});
  EXPECT_EQ(elements_of(flipped), (Values{0, 0, 5, 7, 0, 9}));
  copy.set_values(std::vector<float>{1, 2, 3});
  EXPECT_EQ(elements_of(transposed(flipped)), (Values{0, 2, 0, 0, 3, 1}));
}

TEST(SparseMatrix, OneMadeFromAnothersViewIsIndependent) {
  SparseMatrix original = example();
  const SparseMatrix flipped = transposed(original);
  SparseMatrix separate{static_cast<const SparseOperand&>(flipped)};
  original.set_values(std::vector<float>{7, 8, 9});
  EXPECT_EQ(elements_of(separate), (Values{0, 0, 1, 2, 0, 3}));
  separate.set_values(std::vector<float>{4, 5, 6});
  EXPECT_EQ(elements_of(separate), (Values{0, 0, 6, 5, 0, 4}));
  EXPECT_EQ(elements_of(original), (Values{0, 8, 0, 0, 9, 7}));
}

TEST(SparseMatrix, AConjugateAppliesToNewValuesToo) {
  using namespace std::complex_literals;
  const SparseArray source(c128, 1, 2, {{0, 1, 1.0 + 2i}});
  SparseMatrix s(conjugated(source.operand));
  EXPECT_EQ(elements_of(s), (Values{0, 1.0 - 2i}));
  s.set_values(std::vector{3i});
  EXPECT_EQ(elements_of(s), (Values{0, -3i}));
  EXPECT_EQ(elements_of(conjugated(transposed(s))), (Values{0, 3i}));
}

TEST(SparseMatrix, RefusedValuesLeaveTheOldOnes) {
  SparseMatrix s = example();
  EXPECT_TRUE(is_refused([&] { s.set_values(std::vector<float>(4)); }, {"4", "3 entries"}));
  EXPECT_TRUE(is_refused([&] { s.set_values(ones(f32, {3, 1})); }, {"shape"}));
  EXPECT_TRUE(
      is_refused([&] { s.set_values(std::vector<double>(3)); }, {"f64", "f32"}, Error::Kind::type));
  EXPECT_TRUE(is_refused([&] { s.set_values(static_cast<float*>(nullptr)); }, {"null"}));
  EXPECT_EQ(elements_of(s), (Values{0, 2, 0, 0, 1, 3}));
}

TEST(SparseMatrix, ChecksEvenATrustedView) {
  SparseArray source(f32, 2, 2, {{0, 0, 1}, {1, 5, 1}});
  source.operand.trusted = true;
  EXPECT_TRUE(is_refused([&] { return SparseMatrix(source.operand); }, {"entry 1", "5"}));

  SparseArray unsorted(f32, 2, 2, {{1, 0, 1}, {0, 1, 2}, {1, 1, 3}});
  unsorted.operand.trusted = true;
  EXPECT_EQ(elements_of(SparseMatrix(unsorted.operand)), (Values{0, 2, 1, 3}));
}

}  // namespace
}  // namespace matloom::test
