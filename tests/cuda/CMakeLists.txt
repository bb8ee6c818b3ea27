# Tests of the CUDA back end that need no GPU and no nvcc, and with nvcc those of the runtime.
file(GLOB plan_tests CONFIGURE_DEPENDS ../gpu/*_plan_test.cpp)
add_executable(matloom_cuda_tests ../gpu/emulator.cpp ../gpu/kernels_test.cpp ../gpu/long_sums_test.cpp
  ../gpu/plan_cache_test.cpp ../gpu/planner_test.cpp ../gpu/types_test.cpp ${plan_tests})
set_source_files_properties(../gpu/emulator.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "-O1;-Wno-unknown-pragmas;-fno-strict-aliasing;-ffp-contract=off")
target_precompile_headers(matloom_cuda_tests PRIVATE ../support/fixture.hpp)
target_link_libraries(matloom_cuda_tests PRIVATE matloom_test_support GTest::gtest_main)
if(TARGET CUDA::cudart_static)
  target_sources(matloom_cuda_tests PRIVATE runtime_test.cpp memory_test.cpp queue_test.cpp
    sparse_sizes_test.cpp sparse_streams_test.cpp)
  set_source_files_properties(queue_test.cpp sparse_streams_test.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
  target_link_libraries(matloom_cuda_tests PRIVATE CUDA::cudart_static)

  add_executable(matloom_stand_in_tests stand_in.cpp stand_in_test.cpp)
  target_compile_options(matloom_stand_in_tests PRIVATE -O0)
  target_link_libraries(matloom_stand_in_tests PRIVATE
    matloom_test_support GTest::gtest_main CUDA::cudart_static)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS stand_in.cpp)
  file(READ stand_in.cpp source)
  string(REGEX MATCHALL "STAND_IN\\(cuda[A-Za-z]+\\)" diverted "${source}")
  list(TRANSFORM diverted REPLACE "STAND_IN\\((.+)\\)" "LINKER:--wrap=\\1")
  target_link_options(matloom_stand_in_tests PRIVATE ${diverted})
  add_test(NAME cuda_stand_in COMMAND matloom_stand_in_tests --gtest_brief=1)
endif()
add_test(NAME cuda_architectures
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures.cmake)
add_test(NAME matloom_cuda_tests COMMAND matloom_cuda_tests --gtest_brief=1)
