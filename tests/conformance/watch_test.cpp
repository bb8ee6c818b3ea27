// Following and stopping a product on the CPU.
#include "cpu/watch.hpp"

#include <algorithm>

#include "cpu/copy.hpp"
#include "matloom/matloom.hpp"
#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

std::vector<double> looks;
const Target* watched_target = nullptr;

/// Takes the thread's scratch and its matrix engine, as a signal handler might.
bool multiply_meanwhile(double done) {
  looks.push_back(done);
  constexpr Index n = 70;
  const Array a = ones(bf16, {n, n}), b = ones(bf16, {n, n}), c(f32, {n, n});
  watched_target->run(*watched_target->variant(2, tiny_l2_bytes).backend, {a, b, c});
  EXPECT_TRUE(all_are(c, n));
  return false;
}

bool stop_at_once(double done) {
  looks.push_back(done);
  return true;
}

void expect_undisturbed(const Target& target, const Call& call) {
  watched_target = &target;
  for (const Variant& variant : target.variants()) {
    target.run(*variant.backend, call);
    const std::vector<std::byte> unwatched = call.c.bits();
    std::ranges::fill(call.c.memory, std::byte{0xff});
    const cpu::Watch watch(multiply_meanwhile, {});
    looks.clear();
    target.run(*variant.backend, call);
    ASSERT_TRUE(call.c.bits() == unwatched) << variant.name;
    ASSERT_TRUE(std::ranges::is_sorted(looks));
    if (target.explain(*variant.backend, call).summary.text.ends_with(" 1 thread")) {
      ASSERT_FALSE(looks.empty()) << variant.name;
      EXPECT_GT(looks.back(), 0.5);
      EXPECT_LE(looks.back(), 1);
    }
  }
}

/// The whole of `call` would take hours.
void expect_stopped(const Target& target, const Call& call) {
  for (const Variant& variant : target.variants()) {
    const cpu::Watch watch(stop_at_once, std::chrono::milliseconds(1));
    looks.clear();
    EXPECT_THROW(target.run(*variant.backend, call), cpu::Interrupted) << variant.name;
    ASSERT_EQ(looks.size(), 1);
    EXPECT_LT(looks[0], 0.01);
  }
}

Array repeated(DType type, const Dims& shape) {
  return Array(type, {1}, {1}, Place::inside)
      .with({1})
      .view(shape, strides_for(shape, {.repeated = ~0U}));
}

TEST_P(EveryCpuRoute, ThreadsAreNotDisturbedByAWatch) {
  for (const Types types : {Types(f32), Types(bf16, bf16, f32)}) {
    Call x = call(types, {150, 190, 400}, Strides::blas, Fill::wide);
    x.options = {};
    expect_undisturbed(target(), x);
  }
}

TEST_P(EveryCpuRoute, ThreadsStopWhenAWatchSaysSo) {
  constexpr Index long_k = Index{1} << 40;
  for (const auto& [m, n] : {std::pair<Index, Index>{1, 1}, {3, 500}, {500, 2}, {200, 300}}) {
    const auto types = pick<Types>({Types(f32), Types(c128), Types(i8, i8, i32)});
    expect_stopped(target(), {repeated(types.a, {m, long_k}), repeated(types.b, {long_k, n}),
                              Array(types.c, {m, n})});
  }
  EXPECT_TRUE(is_right(call(some_types(), {90, 80, 70}, Strides::any)));
}

TEST_P(EveryCpuIsa, ThreadsStopAmongSmallMatrices) {
  constexpr Index items = 1 << 24, n = 16;
  const Pages untouched(items * n * n * sizeof(float));
  const Array a = ones(f32, {n, n});
  Array c(f32, {1});
  c.data = untouched.bytes().data();
  c.shape = {items, n, n};
  c.strides = {n * n, n, 1};
  const Call x{a, repeated(f32, c.shape), c};
  ASSERT_NE(target().explain(backend(), x).summary.text.find("small matrices"), std::string::npos);
  const cpu::Watch watch(stop_at_once, {});
  EXPECT_THROW(run(x), cpu::Interrupted);
  EXPECT_EQ(load(f32, c.at((items - 1) * n * n)).value, 0.0);
}

TEST_P(EverySparseRoute, ThreadsOfASparseProductAreWatched) {
  if (target().is_gpu()) GTEST_SKIP() << "a product on a GPU does not hold its caller";
  std::vector<Index> lengths(2000, 40);
  lengths[3] = 30'000;
  const SparseArray s = stored_as(*this, Storage::csr, f32, 2000, 50,
                                  entries_in_rows(*this, f32, lengths, 50, Fill::wide));
  const Call x =
      times(s.operand, array(f32, {4, 50, 40}, {}, Fill::wide), Array(f32, {4, 2000, 40}));
  expect_undisturbed(target(), x);
  const cpu::Watch watch(stop_at_once, {});
  EXPECT_THROW(target().run(*target().variant(1, tiny_l2_bytes).backend, x), cpu::Interrupted);
}

TEST(Watch, StopsALongCopy) {
  constexpr Index rows = 1 << 20, cols = 1 << 10;
  const std::vector<std::byte> from(cols, std::byte{1});
  const Pages to(rows * cols);
  cpu::Machine machine = cpu::this_machine();
  machine.threads = 1;
  for (const Index outer : {Index{1}, rows / 2}) {
    const Index inner = rows / outer;
    const Copy copy{from.data(),
                    to.bytes().data(),
                    u8,
                    {{outer, 0, inner * cols}, {inner, 0, cols}, {cols, 1, 1}}};
    const cpu::Watch watch(stop_at_once, {});
    EXPECT_THROW(cpu::run_copy(copy, machine), cpu::Interrupted);
    EXPECT_EQ(to.bytes().front(), std::byte{1});
    EXPECT_EQ(to.bytes().back(), std::byte{0});
  }
}

TEST(Watch, StopsALayoutAndLeavesTheMatrixWhole) {
  constexpr Index entries = 3 << 20;
  std::vector<int> rows(entries), cols(entries);
  const std::vector<float> values(entries, 1);
  rows[0] = 1;
  static const SparseMatrix* matrix = nullptr;
  static constexpr auto times_one = [] {
    const Array c(f32, {2});
    matmul(*matrix, ones(f32, {1}), c);
    return c.values();
  };
  const SparseMatrix unsorted(CooView{2, 1, entries, rows.data(), cols.data(), values.data()});
  matrix = &unsorted;
  {
    const auto meddle = [](double done) {
      EXPECT_EQ(done, 0);
      EXPECT_THROW(times_one(), Error);  // rather than waiting for its own thread
      return true;
    };
    const cpu::Watch watch(meddle, {});
    EXPECT_THROW(times_one(), cpu::Interrupted);
  }
  EXPECT_EQ(times_one(), (Values{entries - 1, 1}));
}

}  // namespace
}  // namespace matloom::test
