// Puts the conformance cases of `EveryRoute` through the vendor back end. CMakeLists.txt includes
// this header ahead of each file of cases.
#pragma once

#include "selftest/compare.hpp"
#include "support/fixture.hpp"
#include "vendor/backend.hpp"

namespace matloom::test {

/// The library that MATLOOM_CBLAS or MATLOOM_CUBLAS names, or else the system's. Null if there is
/// none, or no such device.
const vendor::Library* library_on(Device device);

struct VendorTarget : Target {
  [[nodiscard]] bool takes(Types x) const {
    const auto has = [&](DType type) {
      return is_gpu() ? kind_of(type) >= Kind::real : detail::blas_has(type);
    };
    return has(x.a) && has(x.b) && has(x.c);
  }
  [[nodiscard]] std::vector<Types> kernel_types() const {
    std::vector<Types> types{DType::f32, DType::f64, DType::c64, DType::c128};
    for (const DType half : {DType::f16, DType::bf16}) {
      if (is_gpu()) types.insert(types.end(), {half, {half, half, DType::f32}});
    }
    return types;
  }
};

struct VendorChoice {
  const char* name;
  Device device;
  std::optional<Index> block_side{};

  friend std::ostream& operator<<(std::ostream& out, const VendorChoice& x) {
    return out << x.name;
  }
};

class OnVendor : public testing::TestWithParam<VendorChoice>, public Maker {
 protected:
  void SetUp() override {
    if (library() == nullptr) GTEST_SKIP() << "no BLAS for this device";
    if (target().is_gpu()) favour_aligned_lines();
    backend_ =
        vendor::make_backend(*library(), backend_for(GetParam().device), GetParam().block_side);
  }

  static const vendor::Library* library() { return library_on(GetParam().device); }
  static VendorTarget target() {
    const bool on_cpu = GetParam().device == Device::cpu();
    return {{"vendor",
             on_cpu ? cpu::this_machine().isa : nullptr,
             {},
             {},
             {},
             on_cpu ? nullptr : present_platform(GetParam().device),
             GetParam().device}};
  }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  Types some_types() { return pick(target().kernel_types()); }
  void run(const Call& call) const { target().run(backend(), call); }

  [[nodiscard]] testing::AssertionResult is_right(Call call) {
    call.options.batch_invariant = false;
    call.scalars_on_device = target().is_gpu() && one_in(4);
    const Judge judge(call);
    run(call);
    const std::string fault = judge.find_fault();
    if (fault.empty()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << fault << "\n"
                                       << describe(call) << "\n"
                                       << target().explain(backend(), call).describe();
  }

 private:
  std::unique_ptr<Backend> backend_;
};

class VendorRoute : public OnVendor {};
class VendorCpuRoute : public OnVendor {};

}  // namespace matloom::test

#define EveryRoute VendorRoute
#define EveryCpuRoute VendorCpuRoute
