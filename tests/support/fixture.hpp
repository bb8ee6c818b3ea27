// The fixtures that run one set of cases on many targets. A test's name ends in its target's, so
// `--gtest_filter` picks an instruction set (`*/avx2_force_*`), a route (`*_force_dots`) or a GPU
// (`*/cuda_*`, `*/emulated64_*`).
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "selftest/maker.hpp"
#include "support/target.hpp"

namespace matloom::test {

/// Seeded alike for every test, so every CPU target sees the same cases.
class OnTarget : public testing::TestWithParam<Target>, public Maker {
 protected:
  void SetUp() override;
  void TearDown() override;

  static const Target& target() { return GetParam(); }
  [[nodiscard]] const Backend& backend() const { return *variants_.front().backend; }

  Types some_types() { return pick(kernel_types_); }

  /// Runs the call once.
  void run(const Call& call) const { target().run(backend(), call); }

  /// Whether every variant of the target writes the reference's values and nothing else. C is left
  /// as the last of them wrote it.
  [[nodiscard]] testing::AssertionResult is_right(const Call& call) const;

  [[nodiscard]] static testing::AssertionResult is_right(const Call& call,
                                                         const std::vector<Variant>& variants);

  /// Whether C gets the same bits with 1, 2, 3, 8 and 32 threads, for both cache sizes.
  [[nodiscard]] static testing::AssertionResult ignores_thread_count(const Call& call);

 private:
  std::vector<Variant> variants_;
  std::vector<Types> kernel_types_;
  mutable int turn_ = 0;  ///< counts the calls that were judged
};

testing::AssertionResult all_are(const Array& c, double value);

// See the lists of the same names in target.hpp.
class EveryRoute : public OnTarget {};
class EveryCpuRoute : public OnTarget {};
class EveryGpuRoute : public OnTarget {};
class EveryIsa : public OnTarget {};
class EveryCpuIsa : public OnTarget {};
class EverySparseRoute : public OnTarget {};
class EveryGpuSparseRoute : public OnTarget {};
class EveryPreparedRoute : public OnTarget {};
/// The GPU's planner, unforced.
class OnGpu : public OnTarget {};

}  // namespace matloom::test
