// Sparse products with millions of entries, and with counts and offsets beyond 32 bits.
#include <algorithm>
#include <random>

#include "matloom/matloom.hpp"
#include "runtime_fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu::cuda {
namespace {

class GpuSparseSizes : public GpuRuntime {
 protected:
  static constexpr Index far = Index{1} << 31;

  /// Every byte is `fill`.
  static Buffer filled(std::size_t bytes, int fill) {
    Buffer memory = backend().allocate(bytes, gpu, nullptr);
    EXPECT_EQ(cudaMemset(memory.get(), fill, bytes), cudaSuccess);
    return memory;
  }

  template <class T>
  static T read(const T* from) {
    T value{};
    transfer(&value, from, sizeof value, gpu);
    return value;
  }
  template <class T>
  static void write(T* to, std::type_identity_t<T> value) {
    transfer(to, &value, sizeof value, gpu);
  }
};

// The planner's shares and pieces grow with the entries.
TEST_F(GpuSparseSizes, MillionsOfEntriesGiveTheCpusResult) {
  constexpr int side = 200'000;
  std::minstd_rand random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  std::vector<int> starts{0}, rows, cols;
  for (int row = 0; row < side; ++row) {
    const int length = row == 999 ? 1'000'000 : 150'000 / (1 + below(side)) + row / 1000 % 2 * 5;
    rows.insert(rows.end(), length, row);
    starts.push_back(static_cast<int>(rows.size()));
  }
  const Index entries = std::ssize(rows);
  std::vector<float> values(entries);
  for (float& value : values) {
    cols.push_back(below(1 + below(side)));
    value = static_cast<float>(below(5) - 2);
  }
  const OnGpu<int> gpu_starts(starts), gpu_rows(rows), gpu_cols(cols);
  const OnGpu<float> gpu_values(values);
  const SparseOperand host =
      CsrView{side, side, entries, starts.data(), cols.data(), values.data()};
  const SparseOperand csr =
      CsrView{side, side, entries, gpu_starts.data(), gpu_cols.data(), gpu_values.data(), 0, gpu};
  const SparseOperand coo =
      CooView{side, side, entries, gpu_rows.data(), gpu_cols.data(), gpu_values.data(), 0, gpu};
  const SparseMatrix prepared(csr);
  for (const Index n : {1, 8, 36}) {
    std::vector<float> b(side * n), expected(side * n);
    for (float& x : b) x = static_cast<float>(below(7) - 3);
    const OnGpu<float> gpu_b(b), c(b);
    for (const bool transpose : {false, true}) {
      const auto op = [&](const SparseOperand& s) { return transpose ? transposed(s) : s; };
      matmul(op(host), View{b.data(), {side, n}}, View{expected.data(), {side, n}});
      for (const SparseOperand* s : {&csr, &coo, &static_cast<const SparseOperand&>(prepared)}) {
        ASSERT_EQ(cudaMemset(c.data(), 0xff, side * n * sizeof(float)), cudaSuccess);
        matmul(op(*s), gpu_b.matrix(side, n), c.matrix(side, n));
        EXPECT_TRUE(c.read() == expected)
            << "N = " << n << ", transposed " << transpose << ", COO " << (s == &coo)
            << ", prepared " << (s->prepared != nullptr);
      }
    }
  }
}

TEST_F(GpuSparseSizes, StridesPass32Bits) {
  constexpr std::size_t bytes = (2 * far + 64) * sizeof(f16);
  if (free_bytes() < 2 * bytes) GTEST_SKIP() << "too little GPU memory";
  const Buffer memory = filled(bytes, 0);
  auto* const b = reinterpret_cast<f16*>(memory.get());
  const OnGpu<int> rows({0, 2, 2}), cols({2, 1, 2});
  const OnGpu<f16> values({f16(2.0F), f16(3.0F), f16(4.0F)});
  const CooView view{3, 3, 3, rows.data(), cols.data(), values.data(), 0, gpu};
  const SparseMatrix prepared(view);
  const OnGpu<f16> small(std::vector<f16>(3 * 16));
  for (const SparseOperand& s : {SparseOperand(view), SparseOperand(prepared)}) {
    for (const Index n : {1, 3, 16}) {
      const View<f16> wide{b, {3, n}, {far, 1}, gpu};
      write(b + far + n - 1, f16(5.0F));
      write(b + 2 * far + n - 1, f16(7.0F));
      matmul(s, wide, small.matrix(3, n));
      EXPECT_EQ(static_cast<float>(read(small.data() + n - 1)), 14);
      EXPECT_EQ(static_cast<float>(read(small.data() + 3 * n - 1)), 43);
      matmul(s, small.matrix(3, n), wide);
      EXPECT_EQ(static_cast<float>(read(b + far + n - 1)), 0);
      EXPECT_EQ(static_cast<float>(read(b + 2 * far + n - 1)), 4 * 43);
    }
  }
}

TEST_F(GpuSparseSizes, IndicesPass32Bits) {
  constexpr Index extent = 2 * far + 9;
  constexpr std::size_t bytes = extent * sizeof(f16);
  if (free_bytes() < 2 * bytes) GTEST_SKIP() << "too little GPU memory";
  const Buffer memory = filled(bytes, 0);
  auto* const x = reinterpret_cast<f16*>(memory.get());
  const View<f16> vector{x, {extent}, {1}, gpu};
  const OnGpu<Index> rows({1, 0, 1}), cols({extent - 1, far, 8});
  const OnGpu<f16> values({f16(2.0F), f16(3.0F), f16(4.0F)});
  const CooView view{2, extent, 3, rows.data(), cols.data(), values.data(), 0, gpu};
  const SparseMatrix prepared(view);
  for (const SparseOperand& s : {SparseOperand(view), SparseOperand(prepared)}) {
    const OnGpu<f16> pair({f16(1.0F), f16(5.0F)});
    write(x + far + 1, f16(1.0F));
    matmul(transposed(s), View{pair.data(), {2}, {1}, gpu}, vector);
    for (const auto& [at, value] :
         {std::pair<Index, float>{extent - 1, 10}, {far, 3}, {far + 1, 0}, {8, 20}}) {
      EXPECT_EQ(static_cast<float>(read(x + at)), value) << at;
    }
    matmul(s, vector, View{pair.data(), {2}, {1}, gpu});
    EXPECT_EQ(static_cast<float>(read(pair.data())), 9);
    EXPECT_EQ(static_cast<float>(read(pair.data() + 1)), 100);
  }
}

TEST_F(GpuSparseSizes, EntriesPass31Bits) {
  constexpr Index entries = far + 1001;
  if (free_bytes() < 8 * entries) GTEST_SKIP() << "too little GPU memory";
  // A diagonal matrix, whose last entry alone is in the second row.
  const Buffer index_memory = filled(entries * sizeof(int), 0);
  const Buffer value_memory = filled(entries, 1);
  auto* const indices = reinterpret_cast<int*>(index_memory.get());
  const auto* const values = reinterpret_cast<std::int8_t*>(value_memory.get());
  const CooView view{2, 2, entries, indices, indices, values, 0, gpu};
  const OnGpu<Index> b({3, 5}), c({0, 0});
  const auto multiply = [&] { matmul(view, b.matrix(2, 1), c.matrix(2, 1)); };
  write(indices + entries - 1, 2);
  EXPECT_TRUE(test::is_refused(multiply, {"entry " + std::to_string(entries - 1)}));
  write(indices + entries - 1, 1);
  multiply();
  EXPECT_EQ(c.read(), (std::vector<Index>{3 * (entries - 1), 5}));
}

}  // namespace
}  // namespace matloom::gpu::cuda
