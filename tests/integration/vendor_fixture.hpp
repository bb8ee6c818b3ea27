// Puts the conformance cases of `EveryRoute` through the vendor back end. CMakeLists.txt includes
// this header ahead of each file of cases.
#pragma once

#include "support/compare.hpp"
#include "support/fixture.hpp"
#include "vendor/backend.hpp"

namespace matloom::test {

/// The library that MATLOOM_CBLAS names, or else the system's. Null if there is none.
const vendor::Library* cblas();

struct VendorTarget : Target {
  static bool takes(Types x) {
    return detail::blas_has(x.a) && detail::blas_has(x.b) && detail::blas_has(x.c);
  }
  static std::vector<Types> kernel_types() {
    return {DType::f32, DType::f64, DType::c64, DType::c128};
  }
};

/// Its parameter is the longest side of a packed block.
class VendorRoute : public testing::TestWithParam<Index>, public Maker {
 protected:
  void SetUp() override {
    if (cblas() == nullptr) GTEST_SKIP() << "no CBLAS";
    backend_ = vendor::make_backend(*cblas(), cpu::backend(), GetParam());
  }

  static VendorTarget target() { return {{"vendor", cpu::this_machine().isa, {}}}; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  Types some_types() { return pick(VendorTarget::kernel_types()); }
  void run(const Call& call) const { target().run(backend(), call); }

  [[nodiscard]] testing::AssertionResult is_right(const Call& call) const {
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

}  // namespace matloom::test

#define EveryRoute VendorRoute
#define EveryCpuRoute VendorRoute
