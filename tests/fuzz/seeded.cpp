// Runs the fuzz target on seeded bytes.
#include <algorithm>
#include <array>
#include <random>

#include "fuzz/target.hpp"

int main() {
  std::mt19937 random(2026);
  std::array<std::uint8_t, 300> bytes{};
  for (int run = 0; run < 30'000; ++run) {
    // A zero makes the tamest choice, so most calls pass their first checks.
    std::ranges::generate(bytes, [&] { return random() % 4 < run % 3U ? 0 : random(); });
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
