# Tests of the CUDA back end that need no GPU and no nvcc, and with nvcc those of the runtime.
file(GLOB plan_tests CONFIGURE_DEPENDS *_plan_test.cpp)
add_executable(matloom_cuda_tests emulator.cpp kernels_test.cpp planner_test.cpp types_test.cpp
  ${plan_tests})
set_source_files_properties(emulator.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-O1;-Wno-unknown-pragmas;-fno-strict-aliasing;-ffp-contract=off")
target_precompile_headers(matloom_cuda_tests PRIVATE ../support/fixture.hpp)
target_link_libraries(matloom_cuda_tests PRIVATE matloom_test_support GTest::gtest_main)
if(TARGET CUDA::cudart_static)
  target_sources(matloom_cuda_tests PRIVATE runtime_test.cpp memory_test.cpp queue_test.cpp
    sparse_sizes_test.cpp sparse_streams_test.cpp)
  set_source_files_properties(queue_test.cpp sparse_streams_test.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
  target_link_libraries(matloom_cuda_tests PRIVATE CUDA::cudart_static)
endif()
add_test(NAME matloom_cuda_tests COMMAND matloom_cuda_tests --gtest_brief=1)
