// When a matrix engine is requested from the system, and what follows a refusal. The emulated
// engine and a counter stand in for AMX and Linux.
#include "core/contraction.hpp"
#include "cpu/backend.hpp"
#include "cpu/isa/emulated_amx.hpp"
#include "cpu/isa/tables.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

class EngineRequest : public testing::Test {
 protected:
  EngineRequest() {
    requests = uses = 0;
    answer = &isa_;
    format_.acquire = [] {
      ++uses;
      cpu::emulated_amx().bf16->acquire();
    };
    isa_.bf16 = &format_;
  }

  /// A product of ones, into a new `c_`.
  Problem problem(DType type) {
    a_ = ones(type, {64, 128});
    b_ = ones(type, {128, 64});
    c_ = Array(f32, {64, 64});
    return make_problem(a_, b_, c_, {});
  }

  static const cpu::Isa* request(const cpu::Isa*) {
    ++requests;
    return answer;
  }

  static inline int requests, uses;
  static inline const cpu::Isa* answer;
  cpu::Isa isa_ = cpu::emulated_amx();
  cpu::Format format_ = *isa_.bf16;
  std::unique_ptr<Backend> backend_ =
      cpu::make_backend({&isa_, 1, large_l2_bytes, request}, cpu::Force::nothing);
  Array a_{f32, {}}, b_ = a_, c_ = a_;
};

TEST_F(EngineRequest, ComesOnlyFromAProductThatUsesIt) {
  backend_->multiply(problem(f32));
  backend_->multiply(problem(DType::f16));
  EXPECT_NE(backend_->describe().find("emulated_amx"), std::string::npos);
  const Problem p = problem(DType::bf16);
  const std::unique_ptr<BackendPlan> kept = backend_->prepare(p);
  EXPECT_NE(kept->summary().text.find("emulated_amx bf16"), std::string::npos);
  EXPECT_EQ(requests, 0);
  kept->run(p);
  EXPECT_EQ(requests, 1);
  backend_->multiply(p);
  EXPECT_EQ(requests, 2);
  EXPECT_GT(uses, 0);
}

TEST_F(EngineRequest, ComesFromAContractionWhoseBoxesAloneUseIt) {
  // The whole sum could overflow the engine's 32 bits.
  const Array a = ones(u8, {32, 200, 200}), b = ones(u8, {200, 200, 32}), c(f32, {32, 32});
  dispatch(*backend_, make_contraction("ikl,lkj->ij", a, b, c, {}));
  EXPECT_TRUE(all_are(c, 40000));
  EXPECT_EQ(requests, 1);
}

TEST_F(EngineRequest, ARefusalLeavesTheProductToOtherKernels) {
  answer = &cpu::portable_isa;
  backend_->multiply(problem(DType::bf16));
  EXPECT_TRUE(all_are(c_, 128));
  const Problem p = problem(DType::bf16);
  backend_->prepare(p)->run(p);
  EXPECT_TRUE(all_are(c_, 128));
  EXPECT_EQ(requests, 2);
  EXPECT_EQ(uses, 0);
}

}  // namespace
}  // namespace matloom::test
