// Tiles that compete for AMX's registers: with each other, with the library, and across threads.
// With `--hardware` the program is skipped unless they are real registers.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

#include "matloom/matloom.hpp"
#include "matloom/tile.hpp"

namespace matloom::test {
namespace {

template <class T, class S, int... sizes>
using P = TileParams<Arch::intel_cpu_spr, T, T, S, S, sizes...>;
using Halves = P<bf16, float>;
using Ragged = P<bf16, float, 5, 7, 9>;
using Bytes = P<std::int8_t, std::int32_t, 3, 16, 20>;

/// Row-major A and B of small integers, and their exact product.
template <class T, class S>
struct Numbers {
  Numbers(int m, int n, int k, int seed) : a(m * k), b(k * n), ab(m * n) {
    std::minstd_rand random(seed + 1);
    for (T& x : a) x = static_cast<T>(static_cast<float>(random() % 41) - 20);
    for (T& x : b) x = static_cast<T>(static_cast<float>(random() % 41) - 20);
    for (int i = 0; i < m * n; ++i) {
      for (int step = 0; step < k; ++step) ab[i] += a[i / n * k + step] * b[step * n + i % n];
    }
  }

  void expect_times(int count, const std::vector<S>& sums) const {
    for (std::size_t i = 0; i < ab.size(); ++i) ASSERT_EQ(sums.at(i), count * ab[i]) << "at " << i;
  }

  std::vector<T> a, b;
  std::vector<S> ab;
};

/// Three live tiles, which add their product to their sum at each step.
template <class Params>
class Summer {
  using Sum = typename Params::C::value_type;

 public:
  explicit Summer(int seed) : numbers_(Params::M, Params::N, Params::K, seed) {
    load(a_, numbers_.a.data(), Params::K);
    load(b_, numbers_.b.data(), Params::N);
    fill(c_, 0);
  }

  void step() {
    mad(c_, a_, b_, c_);
    ++steps_;
  }
  void expect_right() const {
    std::vector<Sum> sums(Params::M * Params::N);
    store(c_, sums.data(), Params::N);
    numbers_.expect_times(steps_, sums);
  }

 private:
  Numbers<typename Params::A::value_type, Sum> numbers_;
  typename Params::A a_;
  typename Params::B b_;
  typename Params::C c_;
  int steps_ = 0;
};

template <class Params>
void expect_sum_right(int seed, int steps = 3) {
  Summer<Params> summer(seed);
  for (int i = 0; i < steps; ++i) summer.step();
  summer.expect_right();
}

TEST(AmxRegisters, TilesOfAnArrayShareOneSlot) {
  // As it grows, the vector also copies and destroys tiles that are in registers.
  std::vector<Summer<Halves>> summers;
  for (int i = 0; i < 6; ++i) {
    summers.emplace_back(i);  // NOLINT(performance-inefficient-vector-operation)
    for (auto& summer : summers) summer.step();
  }
  summers.erase(summers.begin());
  for (auto& summer : summers) summer.step();
  for (const auto& summer : summers) summer.expect_right();
}

TEST(AmxRegisters, TilesOfDifferentShapesAreAliveAtOnce) {
  Summer<Halves> halves(1);
  Summer<Ragged> ragged(2);
  Summer<Bytes> bytes(3);
  std::minstd_rand random(1);
  for (int i = 0; i < 200; ++i) {
    switch (random() % 5) {
      case 0: halves.step(); break;
      case 1: ragged.step(); break;
      case 2: bytes.step(); break;
      case 3: expect_sum_right<Ragged>(i); break;
      default: halves.expect_right();
    }
  }
  halves.expect_right();
  ragged.expect_right();
  bytes.expect_right();
}

TEST(AmxRegisters, ATileOutlivesTheReshapingOfAnotherRegister) {
  const Numbers<bf16, float> numbers(Halves::M, Halves::N, Halves::K, 1);
  InSlot<Halves::C, 3> bystander;
  load(bystander, numbers.ab.data(), Halves::N);
  expect_sum_right<Ragged>(2);
  expect_sum_right<Bytes>(3);
  std::vector<float> sums(numbers.ab.size());
  store(bystander, sums.data(), Halves::N);
  numbers.expect_times(1, sums);
}

// A compiler that does not know what the instructions touch would drop or move these accesses.
TEST(AmxRegisters, LoadsAndStoresAreOrderedWithPlainAccesses) {
  constexpr int size = Halves::M * Halves::N;
  float from[size], to[size];
  Halves::C tile;
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < size; ++i) from[i] = static_cast<float>(round * size + i);
    load(tile, from, Halves::N);
    for (int i = 0; i < size; ++i) from[i] = to[i] = -1;
    store(tile, to, Halves::N);
    int wrong = 0;
    for (int i = 0; i < size; ++i) wrong += to[i] != static_cast<float>(round * size + i);
    EXPECT_EQ(wrong, 0);
  }
}

TEST(AmxRegisters, TheLibraryUsesAndRestoresThem) {
  constexpr int m = 96, n = 80, k = 128;
  const Numbers<bf16, float> numbers(m, n, k, 1);
  const auto multiply = [&] {
    std::vector<float> c(numbers.ab.size());
    matmul(View(numbers.a.data(), {m, k}), View(numbers.b.data(), {k, n}), View(c.data(), {m, n}));
    numbers.expect_times(1, c);
  };
  for (int round = 0; round < 2; ++round) {
    expect_sum_right<Halves>(round);
    multiply();
  }
  for (int round = 0; round < 2; ++round) {
    expect_sum_right<Ragged>(round);
    multiply();
  }
  Summer<Ragged> alive(0);
  for (int round = 0; round < 2; ++round) {
    alive.step();
    multiply();
  }
  alive.expect_right();
}

TEST(AmxRegisters, EachThreadHasItsOwn) {
  Summer<Halves> waiting(0);
  waiting.step();
  std::vector<std::jthread> threads(6);
  for (int i = 0; i < 6; ++i) {
    threads[i] = std::jthread([i] {
      for (int round = 0; round < 30; ++round) {
        if ((i + round) % 2 == 0) expect_sum_right<Ragged>(i + round, 20);
        expect_sum_right<Halves>(i + round, 20);
        std::this_thread::yield();
      }
    });
  }
  threads.clear();
  waiting.step();
  waiting.expect_right();
}

// The process is started anew, so nothing has asked Linux for AMX yet. qemu-user cannot do that.
#if defined(__x86_64__)
TEST(AmxRegistersDeathTest, ANewThreadIsTheFirstToUseThem) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    std::thread([] { expect_sum_right<Ragged>(1); }).join();
    expect_sum_right<Halves>(2);
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}
#endif

TEST(AmxRegisters, ACapOnTheInstructionSetTurnsThemOff) {
  const char* cap = std::getenv("MATLOOM_ISA");
  if (cap == nullptr || std::string_view(cap) != "portable") GTEST_SKIP() << "no cap is set";
  EXPECT_FALSE(Halves::on_hardware());
}

}  // namespace
}  // namespace matloom::test

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  testing::InitGoogleTest(&argc, argv);
  const bool wants_hardware = argc > 1 && std::string_view(argv[1]) == "--hardware";
  if (RUN_ALL_TESTS() != 0) return 1;
  // Asked last, so that the tests make the first use of AMX themselves.
  return wants_hardware && !matloom::test::Halves::on_hardware() ? skipped : 0;
}
