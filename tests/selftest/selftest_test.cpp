// The self-test passes on kernels that work, and reports each kind of fault with its input.
#include "selftest/selftest.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "broken_gpu.hpp"
#include "core/fail.hpp"
#include "cpu/isa.hpp"
#include "platforms/emulated/platform.hpp"

namespace matloom::test {
namespace {

using enum DType;

struct Outcome {
  bool passed;
  std::string report;

  /// Whether one paragraph of the report, such as a failure, has all of `words`.
  [[nodiscard]] testing::AssertionResult says(std::initializer_list<std::string> words) const {
    for (std::size_t start = 0; start < report.size();) {
      const std::size_t end = std::min(report.find("\n\n", start), report.size());
      const std::string paragraph = report.substr(start, end - start);
      const auto is_there = [&](const std::string& x) { return paragraph.find(x) != x.npos; };
      if (std::ranges::all_of(words, is_there)) return testing::AssertionSuccess();
      start = end + 1;
    }
    return testing::AssertionFailure() << report.substr(0, 3000);
  }
};

/// Runs the trials of these names, or all.
Outcome outcome_of(Subject subject, std::initializer_list<std::string> names = {}) {
  subject.timed_side = 32;
  std::vector<Trial> trials = trials_of(subject);
  if (names.size() != 0) {
    std::erase_if(trials, [&](const Trial& x) { return std::ranges::count(names, x.name) == 0; });
  }
  std::string report;
  const bool passed = selftest(subject, trials, [&](std::string_view piece) { report += piece; });
  return {passed, report};
}

Outcome outcome_on(const gpu::Platform& platform, std::initializer_list<std::string> names = {}) {
  const auto usual = gpu::make_backend(platform);
  return outcome_of(
      {.device = Device::cuda(), .usual = usual.get(), .platform = &platform, .brief = true},
      names);
}

std::string line(const std::string& name, const char* verdict) {
  return text("  ", name, std::string(26 - name.size(), ' '), verdict);
}

class SelftestOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    for (const gpu::Platform* x : gpu::emulated::platforms()) {
      if (x->name() == std::string("emulated32")) sound_ = x;
    }
    if (sound_ == nullptr) GTEST_SKIP() << "no GPU of 32 lanes is emulated";
  }
  static const gpu::Platform& sound() { return *sound_; }

  /// `fault` stands in for the kernels that take `Arguments`.
  template <class Arguments, class Fault>
  static BrokenGpu::Fault only(Fault fault) {
    return [=](gpu::KernelArguments any, const gpu::Operands& operands, const auto& launch) {
      if (const auto* args = std::get_if<const Arguments*>(&any)) {
        return fault(**args, operands, launch);
      }
      std::visit(launch, any);
    };
  }

 private:
  static inline const gpu::Platform* sound_ = nullptr;
};

TEST_F(SelftestOnGpu, PassesOnEveryRouteAndNamesThoseThatAreLacking) {
  const Outcome outcome = outcome_on(sound());
  EXPECT_TRUE(outcome.passed) << outcome.report;
  for (const char* route :
       {"general", "repacking", "small", "small, engine", "skinny", "skinny, engine", "mma",
        "mma, f64", "mma, tf32", "sparse segments", "sparse bundles", "default", "default, sparse",
        "default, sparse results"}) {
    EXPECT_TRUE(outcome.says({line(route, "ok, ")}));
  }
  EXPECT_FALSE(outcome.says({"not for"}));
  EXPECT_TRUE(outcome.says({sound().describe(), line("hopper", "not on this device"),
                            "f32 32x32x32", " ms, ", "cuda:0 passed"}));
}

TEST_F(SelftestOnGpu, ReportsADroppedTermWithItsInput) {
  const BrokenGpu gpu(sound(), only<gpu::GeneralArguments>([](auto args, auto&, auto& launch) {
                        if (args.sum == f64 && args.tile == 1) --args.problem.k;
                        launch(&args);
                      }));
  const Outcome outcome = outcome_on(gpu, {"general"});
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({line("general", "FAILED"), "    C(", " is ", ", not ",
                            "route general, tile 0 and parts 1, seed 10", "A: f64 (", "B: f64 (",
                            "C: f64 (", ") strides (", "alpha ", "an element a thread"}));
  EXPECT_FALSE(outcome.says({"A: f32"}));
  EXPECT_TRUE(outcome.says({" WRONG of ", "cuda:0 FAILED"}));
}

// A wrong layout of a fragment exchanges elements all over A. This exchanges only its first two.
TEST_F(SelftestOnGpu, ReportsMisplacedElementsInEveryFormatOfTheEngine) {
  const BrokenGpu gpu(sound(), [](auto any, const gpu::Operands& operands, const auto& launch) {
    int bytes = 0;
    if (const auto* x = std::get_if<const gpu::MmaArguments*>(&any)) bytes = size_of((*x)->format);
    if (const auto* x = std::get_if<const gpu::SmallArguments*>(&any)) {
      bytes = (*x)->tile.is_for_subgroup() ? size_of((*x)->a_type) : 0;
    }
    if (const auto* x = std::get_if<const gpu::SkinnyArguments*>(&any)) {
      bytes = (*x)->streams ? size_of((*x)->wide_type) : 0;
    }
    auto* const a = static_cast<std::byte*>(const_cast<void*>(operands.a));
    std::swap_ranges(a, a + bytes, a + bytes);
    std::visit(launch, any);
    std::swap_ranges(a, a + bytes, a + bytes);
  });
  const auto usual = gpu::make_backend(sound());
  const Subject subject{Device::cuda(), usual.get(), &gpu, {}, true, 32};
  int formats = 0;
  for (Trial trial : trials_of(subject)) {
    if (!trial.name.starts_with("mma") && !trial.name.ends_with("engine")) continue;
    trial.cases = 2;  // which is quicker, and asks more of each
    Outcome outcome{};
    const auto print = [&](std::string_view piece) { outcome.report += piece; };
    EXPECT_FALSE(selftest(subject, {&trial, 1}, print)) << trial.name;
    for (const Types types : trial.types) {
      EXPECT_TRUE(outcome.says({"route " + trial.name, text("A: ", types.a), text("B: ", types.b),
                                text("C: ", types.c)}));
      ++formats;
    }
  }
  EXPECT_EQ(formats, 25);
}

TEST_F(SelftestOnGpu, ReportsAWriteOnEitherSideOfC) {
  for (const bool past : {false, true}) {
    const BrokenGpu gpu(
        sound(), only<gpu::GeneralArguments>([&](auto& args, auto& operands, auto& launch) {
          launch(&args);
          const gpu::DeviceProblem& p = args.problem;
          const auto [row, col] = p.c.strides;
          if (p.parts.count > 1 || p.batch.count() > 1 || row < 0 || col < 0) return;
          static_cast<float*>(operands.c)[past ? (p.m - 1) * row + (p.n - 1) * col + 1 : -1] = 0;
        }));
    const Outcome outcome = outcome_on(gpu, {"repacking"});
    EXPECT_FALSE(outcome.passed);
    EXPECT_TRUE(outcome.says({"no part of the result was written, ",
                              past ? "32768 bytes from" : "-4 bytes from", "route repacking"}));
  }
}

TEST_F(SelftestOnGpu, ReportsBitsThatChangeFromRunToRun) {
  int launches = 0;
  const BrokenGpu gpu(sound(),
                      only<gpu::SmallArguments>([&](auto& args, auto& operands, auto& launch) {
                        launch(&args);
                        if (++launches % 2 == 0)
                          *static_cast<std::byte*>(operands.c) ^= std::byte{1};
                      }));
  const Outcome outcome = outcome_on(gpu, {"small"});
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({"a repeat gave other bits, 0 bytes from", "route small, tile"}));
}

TEST_F(SelftestOnGpu, ReportsASparseKernelThatDoesNothing) {
  const BrokenGpu gpu(sound(), only<gpu::JoinArguments>([](auto&...) {}));
  const Outcome outcome = outcome_on(gpu, {"sparse segments", "sparse bundles"});
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({"route sparse segments", "CSR f32 90 x 13, ", " entries"}));
  EXPECT_TRUE(outcome.says({line("sparse bundles", "ok, ")}));
}

TEST_F(SelftestOnGpu, AFailedLaunchIsAFailureButALackingTypeIsNot) {
  for (const Error::Kind kind : {Error::Kind::runtime, Error::Kind::type}) {
    const BrokenGpu gpu(sound(), only<gpu::SmallArguments>([&](auto& args, auto&, auto& launch) {
                          if (args.a_type == f16) fail(kind, "no f16 here");
                          launch(&args);
                        }));
    const Outcome outcome = outcome_on(gpu, {"small"});
    EXPECT_EQ(outcome.passed, kind == Error::Kind::type);
    EXPECT_TRUE(outcome.passed ? outcome.says({line("small", "ok, "), "; not for f16\n"})
                               : outcome.says({"it failed: no f16 here", "A: f16"}));
  }
}

TEST_F(SelftestOnGpu, StopsOnceTheDeviceIsLost) {
  struct Lost : BrokenGpu {
    Lost() : BrokenGpu(sound(), [this](auto&&...) { lost = true; }) {}
    void wait_for_stream(void*) const override {
      if (lost) fail(Error::Kind::runtime, "the GPU has faulted");
    }
    bool lost = false;
  } gpu;
  const Outcome outcome = outcome_on(gpu);
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({"it failed: the GPU has faulted", "seed 1\n"}));
  EXPECT_TRUE(outcome.says({"no longer answers", "1 of 1 products"}));
}

TEST_F(SelftestOnGpu, ChecksTheProductsThatItTimes) {
  const BrokenGpu gpu(sound(), [](auto&&...) {});
  const Outcome outcome = outcome_on(gpu, {"no trial"});
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({line("f32 32x32x32", "FAILED"), "in the slice C[1::3]", "nan"}));
  EXPECT_TRUE(outcome.says({"5 of 5 products"}));
}

/// The CPU's weakest instruction set, with another main kernel for f32.
class SelftestOnCpu : public testing::Test {
 protected:
  static inline const cpu::Isa& sound = *cpu::supported_isas().front();

  static Outcome outcome_with(cpu::Kernel main_tile) {
    cpu::VectorKernels kernels = *sound.vector;
    kernels.f32.main_tile = main_tile;
    const cpu::Isa isa{"broken", &kernels};
    return outcome_of({Device::cpu(), &cpu::backend(), nullptr, {&isa}, true});
  }
};

TEST_F(SelftestOnCpu, ReportsADroppedTerm) {
  EXPECT_TRUE(outcome_with(sound.vector->f32.main_tile).passed);
  const Outcome outcome = outcome_with([](const cpu::Tile& whole) {
    cpu::Tile tile = whole;
    if (tile.k > 1) --tile.k;
    sound.vector->f32.main_tile(tile);
  });
  EXPECT_FALSE(outcome.passed);
  EXPECT_TRUE(outcome.says({"    C(", "route broken packed, 1 threads", "seed ", "A: f32 ("}));
  EXPECT_TRUE(outcome.says({line("broken sparse", "ok, "), "cpu FAILED"}));
}

TEST_F(SelftestOnCpu, ReportsACrashWithItsInputAndExitsWithOne) {
  const auto stray = [](const cpu::Tile&) {
    const Pages pages(1);
    const volatile std::byte past = *(pages.bytes().data() + pages.bytes().size());
    static_cast<void>(past);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(outcome_with(stray), testing::ExitedWithCode(1),
              "the process crashed\n +route broken packed.*seed.*A: f32.*plan: broken f32 tiles");
}

}  // namespace
}  // namespace matloom::test
