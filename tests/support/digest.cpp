#include "support/digest.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string_view>

#include "selftest/target.hpp"

namespace matloom::test {
namespace {

const char* const path = std::getenv("MATLOOM_DIGESTS");

/// A sum, so that the order in which a test's threads finish does not matter.
std::atomic<std::size_t> digest = 0;

void add_to_digest(std::span<const std::byte> result) {
  digest +=
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(result.data()), result.size()});
}

[[maybe_unused]] const bool observes = [] {
  if (path != nullptr) Target::observer = add_to_digest;
  return path != nullptr;
}();

}  // namespace

void finish_digest() {
  if (digest == 0) return;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::ofstream file(path, std::ios::app);
  file << test.test_suite_name() << '.' << test.name() << ' ' << digest.exchange(0) << '\n';
  file.flush();
  EXPECT_TRUE(file.good()) << "cannot write " << path;
}

}  // namespace matloom::test
