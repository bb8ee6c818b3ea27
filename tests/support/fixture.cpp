#include "support/fixture.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "selftest/compare.hpp"
#include "support/digest.hpp"

#include "support/refusal.hpp"

namespace matloom::test {
namespace {

testing::AssertionResult failure(const std::string& fault, const Target& target,
                                 const Variant& variant, const Call& call) {
  return testing::AssertionFailure() << fault << "\nwith " << variant.name << "\n"
                                     << describe(call) << "\n"
                                     << target.explain(*variant.backend, call).describe() << "\n";
}

/// Whether a GPU without f64 must refuse the call, which it does unless C is empty.
bool needs_f64(const Call& call) {
  const DType a = call.sparse_a ? call.sparse_a->dtype : call.a.dtype;
  const DType b = call.sparse_b ? call.sparse_b->dtype : call.b.dtype;
  const std::array types{a, b, call.c.dtype, call.options.dtype.value_or(a),
                         arithmetic_type(a, b, call.c.dtype, call.options.dtype)};
  return std::ranges::count(call.c.shape, 0) == 0 &&
         std::ranges::any_of(types, [](DType x) { return x == DType::f64 || x == DType::c128; });
}

/// These cases are about sizes that take an emulated GPU minutes, or about the host's threads.
bool is_too_large_to_emulate() {
  if (std::getenv("MATLOOM_TEST_LARGE") != nullptr) return false;
  const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
  const auto is_in_name = [&](const char* part) {
    return name.find(part) != std::string_view::npos;
  };
  return std::ranges::any_of(
      std::array{"Large", "LongSumsOfTenths", "LongSumsOfBytesAreRounded", "LongSumsKeep",
                 "OfARealCache", "GridAxis", "ThreadsKeepTheBits", "WorkForThreads"},
      is_in_name);
}

}  // namespace

testing::AssertionResult all_are(const Array& c, double value) {
  for (const Index offset : offsets_of(c.shape, c.strides)) {
    const std::complex<double> x = load(c.dtype, c.at(offset)).value;
    if (x != value) return testing::AssertionFailure() << x << " at offset " << offset;
  }
  return testing::AssertionSuccess();
}

void OnTarget::SetUp() {
  if (target().is_gpu() && target().platform == nullptr) GTEST_SKIP() << "no GPU";
  if (target().is_emulated() && is_too_large_to_emulate()) GTEST_SKIP() << "too large to emulate";
  if (target().is_gpu()) favour_aligned_lines();
  variants_ = target().variants();
  kernel_types_ = target().kernel_types();
}

void OnTarget::TearDown() { finish_digest(); }

testing::AssertionResult OnTarget::is_right(const Call& call) const {
  return is_right(call, target().is_gpu() ? target().variants(turn_++) : variants_);
}

testing::AssertionResult OnTarget::is_right(const Call& call,
                                            const std::vector<Variant>& variants) {
  if (target().is_gpu() && !target().facts().has_f64 && needs_f64(call)) {
    return is_refused([&] { target().run(*variants[0].backend, call); }, {"double precision"},
                      Error::Kind::type);
  }
  const Judge judge(call);
  for (const Variant& variant : variants) {
    judge.restore();
    target().run(*variant.backend, call);
    const std::string fault = judge.find_fault();
    if (!fault.empty()) return failure(fault, target(), variant, call);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult OnTarget::ignores_thread_count(const Call& call) {
  const std::span<std::byte> memory = call.c.memory;
  const std::vector<std::byte> before(memory.begin(), memory.end());
  for (const Index l2_bytes : {cpu::this_machine().l2_bytes, tiny_l2_bytes, large_l2_bytes}) {
    std::vector<std::byte> first;
    for (const int threads : {1, 2, 3, 8, 32}) {
      const Variant variant = target().variant(threads, l2_bytes);
      std::ranges::copy(before, memory.begin());
      target().run(*variant.backend, call);
      if (threads == 1) first.assign(memory.begin(), memory.end());
      if (std::memcmp(memory.data(), first.data(), first.size()) != 0) {
        return failure("C's bits differ from those of one thread", target(), variant, call);
      }
    }
  }
  return testing::AssertionSuccess();
}

INSTANTIATE_TEST_SUITE_P(, EveryRoute, testing::ValuesIn(every_route()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryCpuRoute, testing::ValuesIn(every_cpu_route()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryGpuRoute, testing::ValuesIn(every_gpu_route()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::ValuesIn(every_gpu()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryIsa, testing::ValuesIn(every_isa()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryCpuIsa, testing::ValuesIn(every_cpu_isa()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EverySparseRoute, testing::ValuesIn(every_sparse_route()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryGpuSparseRoute, testing::ValuesIn(every_gpu_sparse_route()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, EveryPreparedRoute, testing::ValuesIn(every_prepared_route()),
                         testing::PrintToStringParamName());

}  // namespace matloom::test
