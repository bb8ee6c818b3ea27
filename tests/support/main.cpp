// GoogleTest's usual `main`, except that a run in which nothing ran tells CTest that it was
// skipped.
#include <gtest/gtest.h>

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  testing::InitGoogleTest(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return 1;
  const bool ran = testing::UnitTest::GetInstance()->successful_test_count() > 0;
  return ran ? 0 : skipped;
}
