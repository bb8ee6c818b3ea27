// Sparse products, and the life of a `SparseMatrix`, on streams, in graphs and on several threads.
#include <deque>
#include <latch>
#include <optional>

#include "matloom/matloom.hpp"
#include "runtime_fixture.hpp"
#include "streams.hpp"
#include "support/refusal.hpp"

namespace matloom::gpu::cuda {
namespace {

using test::is_refused;

class GpuSparse : public GpuRuntime {};

/// A square matrix with empty rows, and with a row and a column so long that they are cut.
struct Pattern {
  static constexpr int side = 300;
  std::vector<int> starts{0};
  std::vector<int> rows;
  std::vector<int> cols;

  Pattern() {
    for (int row = 0; row < side; ++row) {
      for (int e = 0; e < (row == 77 ? 30000 : row % 7); ++e) {
        rows.push_back(row);
        cols.push_back(e % 2 == 0 ? 5 : (row + 13 * e) % side);
      }
      starts.push_back(static_cast<int>(rows.size()));
    }
  }
};

/// Small integers, so that every order of summation gives the same sum.
std::vector<float> numbers(std::size_t count, int seed) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>((i / 3 + seed) % 7 + seed);
  return values;
}

/// The pattern on the GPU, with the values of seed 0.
struct Source {
  Pattern pattern;
  OnGpu<int> starts{pattern.starts};
  OnGpu<int> rows{pattern.rows};
  OnGpu<int> cols{pattern.cols};
  OnGpu<float> values{values_of(0)};

  [[nodiscard]] Index entries() const { return std::ssize(pattern.rows); }
  [[nodiscard]] std::vector<float> values_of(int seed) const { return numbers(entries(), seed); }
  void fill(int seed) const {
    transfer(values.data(), values_of(seed).data(), entries() * sizeof(float), gpu);
  }

  [[nodiscard]] SparseOperand coo(bool trusted = false) const {
    return CooView{Pattern::side, Pattern::side, entries(), rows.data(),
                   cols.data(),   values.data(), 0,         gpu,
                   trusted};
  }
  [[nodiscard]] SparseOperand csr(bool trusted = false) const {
    return CsrView{Pattern::side, Pattern::side, entries(), starts.data(),
                   cols.data(),   values.data(), 0,         gpu,
                   trusted};
  }
};

/// A B and a C. B is column-major if `n` is a multiple of 8, and so is copied first.
class Dense {
 public:
  Dense(const Source& source, Index n, bool transpose)
      : source_(source), n_(n), transpose_(transpose) {}

  void multiply(const SparseOperand& s, cudaStream_t stream) const {
    matmul(transpose_ ? transposed(s) : s, View{b_.data(), {side, n_}, {row_, col_}, gpu},
           c_.matrix(side, n_), {.stream = stream});
  }

  [[nodiscard]] bool is_untouched() const { return c_.read() == untouched_; }

  /// Whether C is the product of the values of `seed`. It is untouched afterwards.
  [[nodiscard]] testing::AssertionResult holds(int seed) const {
    const Pattern& pattern = source_.pattern;
    const std::vector<float> values = source_.values_of(seed);
    const std::vector<float> b = b_.read();
    std::vector<float> expected(side * n_);
    for (Index e = 0; e < source_.entries(); ++e) {
      const Index i = transpose_ ? pattern.cols[e] : pattern.rows[e];
      const Index k = transpose_ ? pattern.rows[e] : pattern.cols[e];
      for (Index j = 0; j < n_; ++j) expected[i * n_ + j] += values[e] * b[k * row_ + j * col_];
    }
    const bool right = c_.read() == expected;
    transfer(c_.data(), untouched_.data(), untouched_.size() * sizeof(float), gpu);
    return testing::AssertionResult(right)
           << "N = " << n_ << (transpose_ ? ", transposed" : "") << ", seed " << seed;
  }

 private:
  static constexpr Index side = Pattern::side;
  const Source& source_;
  Index n_;
  bool transpose_;
  Index row_ = n_ % 8 == 0 ? 1 : n_;
  Index col_ = n_ % 8 == 0 ? side : 1;
  std::vector<float> untouched_ = std::vector<float>(side * n_, -1);
  OnGpu<float> b_{numbers(side * n_, 1)};
  OnGpu<float> c_{untouched_};
};

std::deque<Dense> every_dense(const Source& source) {
  std::deque<Dense> all;
  for (const Index n : {1, 12, 16}) {
    for (const bool transpose : {false, true}) all.emplace_back(source, n, transpose);
  }
  return all;
}

// First, so that the kernels are also loaded during the capture.
TEST_F(GpuSparse, TrustedProductsAreCapturedAndReadEachReplaysValues) {
  const Source source;
  const Stream stream;
  for (const SparseOperand& s : {source.coo(true), source.csr(true)}) {
    for (const Dense& x : every_dense(source)) {
      const Graph graph(stream, [&] { x.multiply(s, stream); });
      EXPECT_TRUE(x.is_untouched());
      for (const int seed : {1, 2}) {
        source.fill(seed);
        graph.replay();
        EXPECT_TRUE(x.holds(seed));
      }
    }
  }
}

TEST_F(GpuSparse, AMatrixsFirstProductMayBeCaptured) {
  const Source source;
  const Stream stream;
  for (const Dense& x : every_dense(source)) {
    source.fill(0);
    SparseMatrix s(source.csr());
    const Graph graph(stream, [&] { x.multiply(s, stream); });
    EXPECT_TRUE(x.is_untouched());
    x.multiply(s, nullptr);  // the layout is there before the graph has run
    EXPECT_TRUE(x.holds(0));
    source.fill(3);
    s.set_values(source.values.data(), stream);
    graph.replay();
    EXPECT_TRUE(x.holds(3));
  }
}

TEST_F(GpuSparse, CapturedValuesReachOlderAndYoungerLayouts) {
  const Source source;
  const Stream stream;
  const Dense older(source, 1, false), inside(source, 12, true), younger(source, 36, false);
  SparseMatrix s(source.coo());
  older.multiply(s, nullptr);
  EXPECT_TRUE(older.holds(0));
  const Graph graph(stream, [&] {
    s.set_values(source.values.data(), stream);
    older.multiply(s, stream);
    inside.multiply(s, stream);
  });
  inside.multiply(s, nullptr);
  EXPECT_TRUE(inside.holds(0));
  for (const int seed : {1, 2, 3}) {
    source.fill(seed);
    graph.replay();
    younger.multiply(s, nullptr);
    for (const Dense* x : {&older, &inside, &younger}) EXPECT_TRUE(x->holds(seed));
  }
}

TEST_F(GpuSparse, AReusedMatrixsOldLayoutsTakeItsNewValues) {
  const Source source;
  const Stream stream, other;
  const Dense eager(source, 1, false), captured(source, 12, true), later(source, 36, false);
  const SparseMatrix pattern(source.csr());
  const auto derive = [&](int seed) {
    source.fill(seed);
    const SparseMatrix s =
        pattern.with_values(View{source.values.data(), {source.entries()}, {1}, gpu}, stream);
    stream.wait();
    return s;
  };
  for (const Dense* x : {&eager, &captured, &later}) {
    x->multiply(derive(1), stream);
    stream.wait();
    EXPECT_TRUE(x->holds(1));
  }

  SparseMatrix s = derive(2);
  eager.multiply(s, other);
  other.wait();
  EXPECT_TRUE(eager.holds(2));
  const Graph product(stream, [&] { captured.multiply(s, stream); });
  product.replay();
  EXPECT_TRUE(captured.holds(2));
  const Graph setting(stream, [&] { s.set_values(source.values.data(), stream); });
  for (const int seed : {3, 4}) {
    source.fill(seed);
    setting.replay();
    for (const Dense* x : {&eager, &captured, &later}) {
      x->multiply(s, nullptr);
      EXPECT_TRUE(x->holds(seed));
    }
  }
}

TEST_F(GpuSparse, WhatMustWaitIsRefusedDuringACaptureWhichGoesOn) {
  const Source source;
  const Stream stream;
  const Dense x(source, 12, false);
  const Graph graph(stream, [&] {
    EXPECT_TRUE(is_refused([&] { x.multiply(source.coo(), stream); }, {"captured", "trusted"}));
    EXPECT_TRUE(is_refused([&] { return SparseMatrix(source.csr(true), stream); }, {"captured"}));
    x.multiply(source.coo(true), stream);
  });
  graph.replay();
  EXPECT_TRUE(x.holds(0));
}

TEST_F(GpuSparse, AMatrixsWholeLifeLeavesAnotherThreadsCaptureAlone) {
  const Source source;
  const Stream stream, side;
  const Dense captured(source, 1, false), checked(source, 12, true), prepared(source, 16, true);
  const Graph graph(stream, [&] {
    captured.multiply(source.csr(true), stream);
    std::async(std::launch::async, [&] {
      checked.multiply(source.coo(), side);
      SparseMatrix s(source.csr(), side);
      s.set_values(source.values.data(), side);
      prepared.multiply(s, side);
    }).get();
  });
  graph.replay();
  side.wait();
  for (const Dense* x : {&captured, &checked, &prepared}) EXPECT_TRUE(x->holds(0));
}

TEST_F(GpuSparse, TrustedAndPreparedProductsFollowTheStreamAndDoNotWait) {
  const Source source;
  const Stream stream;
  const OnGpu<float> fresh(source.values_of(4));
  SparseMatrix matrix(source.coo());
  for (const SparseOperand& s : {source.coo(true), source.csr(true), SparseOperand(matrix)}) {
    for (const Dense& x : every_dense(source)) {
      source.fill(0);
      matrix.set_values(source.values.data());
      x.multiply(s, nullptr);  // loading a kernel may wait for every stream
      EXPECT_TRUE(x.holds(0));
      stream.hold_during([&] {
        EXPECT_EQ(cudaMemcpyAsync(source.values.data(), fresh.data(),
                                  source.entries() * sizeof(float), cudaMemcpyDefault, stream),
                  cudaSuccess);
        matrix.set_values(source.values.data(), stream);
        x.multiply(s, stream);
      });
      EXPECT_TRUE(x.holds(4));
    }
  }
}

TEST_F(GpuSparse, ANewLayoutWaitsForValuesThatAreStillToBeSet) {
  const Source source;
  const Stream stream;
  const OnGpu<float> fresh(source.values_of(2));
  for (const Dense& x : every_dense(source)) {
    SparseMatrix s(source.csr());
    stream.delay();
    s.set_values(fresh.data(), stream);
    x.multiply(s, stream);
    stream.wait();
    EXPECT_TRUE(x.holds(2));
  }
}

TEST_F(GpuSparse, AFirstProductDoesNotWaitForItsStreamsEarlierWork) {
  const Source source;
  const Stream stream;
  for (const Dense& x : every_dense(source)) {
    x.multiply(SparseMatrix(source.csr()), stream);  // loading a kernel may wait for every stream
    EXPECT_TRUE(x.holds(0));
    const SparseMatrix s(source.csr());
    stream.hold_during([&] { x.multiply(s, stream); });
    EXPECT_TRUE(x.holds(0));
  }
}

TEST_F(GpuSparse, OtherStreamsAndCapturesMayFollowAFirstProductAtOnce) {
  const Source source;
  const Stream stream, side;
  const Dense first(source, 1, false), beside(source, 1, false), captured(source, 1, false);
  const SparseMatrix s(source.csr());
  first.multiply(s, stream);
  beside.multiply(s, side);
  const SparseMatrix other(source.csr());
  stream.wait();
  first.multiply(other, stream);
  const Graph graph(stream, [&] { captured.multiply(other, stream); });
  graph.replay();
  side.wait();
  for (const Dense* x : {&first, &beside, &captured}) EXPECT_TRUE(x->holds(0));
}

TEST_F(GpuSparse, IndicesAreCheckedAndCopiedInTheStreamsOrder) {
  const Source source;
  const Stream stream;
  const OnGpu<int> good(source.pattern.cols);
  const std::size_t bytes = source.entries() * sizeof(int);
  const Dense x(source, 12, false);
  for (const bool prepares : {false, true, false, true}) {
    ASSERT_EQ(cudaMemsetAsync(source.cols.data(), 0x7f, bytes, stream), cudaSuccess);
    stream.delay();
    ASSERT_EQ(cudaMemcpyAsync(source.cols.data(), good.data(), bytes, cudaMemcpyDefault, stream),
              cudaSuccess);
    x.multiply(prepares ? SparseOperand(SparseMatrix(source.coo(), stream)) : source.coo(), stream);
    stream.wait();
    EXPECT_TRUE(x.holds(0));
  }
}

TEST_F(GpuSparse, AMatrixMayBeDroppedBeforeItsProductHasRun) {
  const Source source;
  const Stream stream;
  const Dense x(source, 12, true), other(source, 12, true);
  std::optional<SparseMatrix> s(source.csr());
  x.multiply(*s, nullptr);
  EXPECT_TRUE(x.holds(0));
  source.fill(5);
  stream.delay();
  x.multiply(*s, stream);
  s.emplace(source.csr());  // likely in the same memory
  other.multiply(*s, nullptr);
  stream.wait();
  EXPECT_TRUE(x.holds(0));
  EXPECT_TRUE(other.holds(5));
}

TEST_F(GpuSparse, ThreadsOnTheirOwnStreamsMakeTheTransposeAtOnce) {
  constexpr int count = 6;
  const Source source;
  std::deque<Dense> all;
  for (int i = 0; i < count; ++i) all.emplace_back(source, i % 3 == 0 ? 1 : 12, true);
  for (int round = 0; round < 5; ++round) {
    const SparseMatrix s(source.csr());
    std::latch ready(count);
    std::vector<std::future<void>> threads;
    threads.reserve(count);
    for (const Dense& x : all) {
      threads.push_back(std::async(std::launch::async, [&] {
        const Stream stream;
        ready.arrive_and_wait();
        x.multiply(s, stream);
        stream.wait();
      }));
    }
    for (std::future<void>& thread : threads) thread.get();
    for (const Dense& x : all) EXPECT_TRUE(x.holds(0));
  }
}

TEST_F(GpuSparse, TheHostsMemoryIsRefused) {
  const Source source;
  const Dense x(source, 12, false);
  for (const auto array :
       {&SparseOperand::row_data, &SparseOperand::col_indices, &SparseOperand::values}) {
    SparseOperand s = source.coo(true);
    s.*array = source.pattern.rows.data();
    EXPECT_TRUE(is_refused([&] { x.multiply(s, nullptr); }, {"sparse", "not GPU memory"}));
    EXPECT_TRUE(is_refused([&] { return SparseMatrix(s); }, {"sparse", "not GPU memory"}));
  }
  EXPECT_TRUE(x.is_untouched());
  SparseMatrix s(source.coo());
  const std::vector<float> host = source.values_of(1);
  EXPECT_TRUE(is_refused([&] { s.set_values(host); }, {"cpu", "cuda:0"}));
  EXPECT_TRUE(is_refused([&] { s.set_values(host.data()); }, {"not GPU memory"}));
  x.multiply(s, nullptr);
  EXPECT_TRUE(x.holds(0));
}

}  // namespace
}  // namespace matloom::gpu::cuda
