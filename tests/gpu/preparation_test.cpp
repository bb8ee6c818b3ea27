// What a `SparseMatrix` and its first product ask of a platform. A small matrix's preparation takes
// about as long as these calls do.
#include <gtest/gtest.h>

#include <numeric>
#include <string>
#include <vector>

#include "gpu/backend.hpp"
#include "platforms/emulated/platform.hpp"
#include "runtime/dispatch.hpp"
#include "selftest/broken_gpu.hpp"

namespace matloom::gpu {
namespace {

/// An emulated GPU with a mailbox, which notes each call that takes a driver some time.
class NotingGpu final : public test::BrokenGpu {
 public:
  explicit NotingGpu(const Platform& sound) : BrokenGpu(sound, {}), sound_(sound) {}

  void launch(const Kernel& kernel, const void* arguments, const Operands& operands,
              const Stream& stream, bool follows) const override {
    note("launch");
    sound_.launch(kernel, arguments, operands, stream, follows);
  }
  using BrokenGpu::launch;
  [[nodiscard]] const Kernels& kernels(Device x) const override { return sound_.kernels(x); }
  [[nodiscard]] Buffer allocate(std::size_t bytes, const Stream& stream) const override {
    return note("scratch"), sound_.allocate(bytes, stream);
  }
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes, const Stream& like) const override {
    return note("allocate"), sound_.allocate_lasting(bytes, like);
  }
  [[nodiscard]] Mailbox borrow_mailbox() const override {
    const Buffer memory = sound_.allocate(Mailbox::bytes, {sound_, {}, nullptr});
    return {memory, memory.get()};
  }
  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    note("copy"), sound_.copy(to, from, bytes, stream);
  }
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override {
    note("fill"), sound_.fill(to, byte, bytes, stream);
  }
  [[nodiscard]] Handle make_stream(const Stream& like) const override {
    return note("stream"), sound_.make_stream(like);
  }
  void wait_for_stream(void* stream) const override {
    note(stream != nullptr ? "wait-own" : "wait");
  }
  void record(void*, void*) const override { note("record"); }
  void order_after(void*, void*) const override { note("order"); }
  void wait_for_event(void*) const override { note("wait-event"); }
  [[nodiscard]] bool is_idle(void*) const override { return idle; }
  [[nodiscard]] bool is_capturing(void* stream) const override {
    return capturing && stream == nullptr;
  }
  [[nodiscard]] bool has_happened(void*, Device) const noexcept override { return happened; }

  /// The calls since the last time.
  std::string calls() { return std::exchange(calls_, {}); }

  bool idle = true;
  bool capturing = false;
  bool happened = false;

 private:
  void note(const std::string& call) const { calls_ += calls_.empty() ? call : " " + call; }

  const Platform& sound_;
  mutable std::string calls_;
};

class Preparation : public testing::Test {
 protected:
  void SetUp() override {
    if (emulated::platforms().empty()) GTEST_SKIP() << "no emulated GPU";
    backend_ = make_backend(gpu_.emplace(*emulated::platforms().back()), {});
  }

  /// Twice the identity, whose values start `skip` elements into an allocation.
  std::string prepare(int side, int skip = 0) {
    indices_.resize(side + 1);
    std::iota(indices_.begin(), indices_.end(), 0);
    const std::vector<float> values(skip + side, 2);
    const CsrView view{side, side,  side, indices_.data(), indices_.data(), values.data() + skip,
                       0,    device};
    matrix_ = backend_->prepare(view, nullptr);
    return gpu_->calls();
  }

  std::string multiply() {
    const SparseOperand s = matrix_->operand();
    const std::vector<float> b(s.cols, 3);
    std::vector<float> c(s.rows);
    backend_->multiply(make_problem(s, View{b.data(), {s.cols}, {1}, device},
                                    View{c.data(), {s.rows}, {1}, device}, {}));
    EXPECT_EQ(c, std::vector<float>(s.rows, 6));
    return gpu_->calls();
  }

  static constexpr Device device = Device::cuda();
  std::optional<NotingGpu> gpu_;
  std::shared_ptr<Backend> backend_;
  std::vector<int> indices_;
  std::shared_ptr<detail::PreparedSparse> matrix_;
};

TEST_F(Preparation, WaitsOnceForTheIndicesAndOnceForALayout) {
  EXPECT_EQ(prepare(301), "allocate launch wait");
  EXPECT_EQ(multiply(), "scratch launch wait allocate launch record launch");
  EXPECT_EQ(prepare(4099, 1), "allocate copy launch wait");
  EXPECT_EQ(multiply(), "scratch launch launch wait allocate launch record launch");
}

TEST_F(Preparation, LeavesABusyOrCapturedStreamAlone) {
  for (const bool captures : {false, true}) {
    prepare(50);
    gpu_->idle = gpu_->capturing = captures;
    EXPECT_EQ(multiply(), "stream scratch launch wait-own allocate launch wait-own launch");
    EXPECT_EQ(multiply(), "launch");
  }
}

TEST_F(Preparation, LaterWorkFollowsALayoutUntilItIsFilled) {
  prepare(50);
  multiply();
  EXPECT_EQ(multiply(), "order launch");
  const std::vector<float> values(50, 2);
  matrix_->set_values(reinterpret_cast<const std::byte*>(values.data()), 1, nullptr);
  EXPECT_EQ(gpu_->calls(), "launch record order launch");
  gpu_->capturing = true;
  EXPECT_EQ(multiply(), "wait-event launch");
  EXPECT_EQ(multiply(), "launch");

  gpu_->capturing = false;
  prepare(50);
  multiply();
  gpu_->happened = true;
  EXPECT_EQ(multiply(), "launch");
}

}  // namespace
}  // namespace matloom::gpu
