# `matloom selftest`, on devices that work and on some that are broken for the purpose.
if(CMAKE_CROSSCOMPILING OR MATLOOM_SANITIZE)
  return()
endif()
add_executable(matloom_selftest_tests selftest_test.cpp ../support/main.cpp)
target_compile_options(matloom_selftest_tests PRIVATE -O0)
target_link_libraries(matloom_selftest_tests PRIVATE
  matloom_selftest matloom_emulated matloom_internal GTest::gtest)
add_test(NAME selftest COMMAND matloom_selftest_tests --gtest_brief=1)
