# Tests of the portable GPU code that need no GPU: the planners, and the kernels on the emulated
# platform.
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(matloom_gpu_tests ${tests})
target_precompile_headers(matloom_gpu_tests PRIVATE ../support/fixture.hpp)
target_compile_options(matloom_gpu_tests PRIVATE -O0)
target_link_libraries(matloom_gpu_tests PRIVATE matloom_test_support GTest::gtest_main)
add_test(NAME gpu COMMAND matloom_gpu_tests --gtest_brief=1)
