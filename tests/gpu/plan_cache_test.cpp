// The cache of plans, over a back end that only counts.
#include "runtime/plan_cache.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <thread>
#include <vector>

namespace matloom {
namespace {

class Counter final : public Backend {
 public:
  [[nodiscard]] std::unique_ptr<BackendPlan> prepare(const Problem& problem) const override {
    ++planned;
    return std::make_unique<Kept>(*this, problem.m);
  }

  void multiply(const Problem&) const override { FAIL(); }
  void multiply(const SparseProblem&) const override { FAIL(); }
  [[nodiscard]] std::unique_ptr<CountedProduct> count(const PairProblem&) const override {
    return nullptr;
  }
  void multiply_pair(const PairProblem&) const override { FAIL(); }
  void sample(const SampledProblem&) const override { FAIL(); }
  [[nodiscard]] PlanSummary summary(const SparseProblem&) const override { return {}; }
  [[nodiscard]] std::shared_ptr<detail::PreparedSparse> prepare(const SparseOperand&,
                                                                void*) const override {
    return nullptr;
  }
  [[nodiscard]] Buffer allocate(std::size_t, Device, void*) const override { return nullptr; }
  void decode(const Problem&) const override {}
  void store(const Problem&) const override { FAIL(); }
  void copy(const Copy&, Device, void*) const override { FAIL(); }
  [[nodiscard]] std::string describe() const override { return ""; }

  mutable std::atomic<int> planned = 0;
  mutable std::atomic<std::size_t> alive = 0;
  std::function<void(const Problem&)> on_run = [](const Problem&) {};

 private:
  struct Kept final : BackendPlan {
    Kept(const Counter& counter, Index m) : counter(counter), m(m) { ++counter.alive; }
    ~Kept() override { --counter.alive; }
    void run(const Problem& problem) const override {
      counter.on_run(problem);
      EXPECT_EQ(problem.m, m);
    }
    [[nodiscard]] PlanSummary summary() const override { return {}; }

    const Counter& counter;
    Index m;
  };
};

class KeptPlans : public testing::Test {
 protected:
  Problem problem(Index m = 4) {
    const auto operand = [&](int number, Index rows) {
      return Operand{memory_ + number * plan_alignment, DType::f32, {2, rows, 4}, {4 * rows, 4, 1}};
    };
    return make_problem(operand(0, m), operand(1, 4), operand(2, m), {.alpha = 2, .beta = 2});
  }

  alignas(plan_alignment) std::byte memory_[4 * plan_alignment] = {};
  Counter backend_;
  PlanCache cache_{backend_};
};

TEST_F(KeptPlans, ServeOtherAddressesScalarsAndStreams) {
  Problem p = problem();
  cache_.multiply(p);
  p.c.data += plan_alignment;
  p.epilogue.alpha = 3;
  p.stream = &p;
  const std::byte* written = nullptr;
  backend_.on_run = [&](const Problem& given) { written = given.c.data; };
  cache_.multiply(p);
  EXPECT_EQ(backend_.planned, 1);
  EXPECT_EQ(written, p.c.data);
}

TEST_F(KeptPlans, DifferInAllThatAPlannerReads) {
  const float scalar = 2;
  std::vector<Problem> others;
  const auto other = [&]() -> Problem& { return others.emplace_back(problem()); };
  for (const auto size : {&Problem::m, &Problem::n, &Problem::k}) ++(other().*size);
  for (const auto operand : {&Problem::a, &Problem::b, &Problem::c}) {
    (other().*operand).data += plan_alignment / 2;
    ++(other().*operand).row;
    ++(other().*operand).col;
    (other().*operand).type = DType::f16;
    (other().*operand).cast = DType::f16;
    (other().*operand).conjugate = true;
  }
  for (const auto field : {&BatchAxis::extent, &BatchAxis::a, &BatchAxis::b, &BatchAxis::c}) {
    ++(other().batch[0].*field);
  }
  for (const Scalar x :
       {Scalar(0), Scalar(1), Scalar(std::complex(2., 1.)), Scalar::on_device(&scalar)}) {
    other().epilogue.alpha = x;
    other().epilogue.beta = x;
  }
  other().b.data = problem().a.data;
  other().arithmetic = DType::f64;
  other().symmetry = Symmetry::symmetric;
  other().epilogue.triangle = Triangle::lower;
  other().precision = Precision::tf32;
  other().batch_invariant = true;
  other().transposed = true;
  other().device = Device::cuda(1);
  int planned = 1;
  for (const Problem& p : others) {
    cache_.multiply(problem());
    cache_.multiply(p);
    ASSERT_EQ(backend_.planned, ++planned);
  }
}

TEST_F(KeptPlans, AreBoundedWhateverTheThreadsDo) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (Index m = 2; m < 3000; ++m) cache_.multiply(problem(m));
    });
  }
  threads.clear();
  EXPECT_GT(backend_.alive, PlanCache::sets);
  EXPECT_LE(backend_.alive, PlanCache::sets * PlanCache::ways);
}

// A child that is forked during another thread's product finds the same.
TEST_F(KeptPlans, OneThatIsInUseIsNotWaitedFor) {
  int depth = 0;
  backend_.on_run = [&](const Problem& p) {
    if (++depth == 1) cache_.multiply(p);
  };
  cache_.multiply(problem());
  EXPECT_EQ(depth, 2);
  EXPECT_EQ(backend_.alive, 1U);
}

}  // namespace
}  // namespace matloom
