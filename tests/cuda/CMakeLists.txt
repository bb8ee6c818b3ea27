# Tests of the CUDA platform: on a GPU, and against a stand-in for the runtime.
if(TARGET CUDA::cudart_static)
  add_executable(matloom_cuda_tests runtime_test.cpp memory_test.cpp queue_test.cpp
    sparse_sizes_test.cpp sparse_streams_test.cpp)
  target_compile_options(matloom_cuda_tests PRIVATE -O0)
  target_precompile_headers(matloom_cuda_tests PRIVATE ../support/fixture.hpp)
  target_link_libraries(matloom_cuda_tests PRIVATE
    matloom_test_support GTest::gtest_main CUDA::cudart_static)
  add_test(NAME cuda_runtime COMMAND matloom_cuda_tests --gtest_brief=1)

  add_executable(matloom_stand_in_tests stand_in.cpp stand_in_test.cpp)
  target_compile_options(matloom_stand_in_tests PRIVATE -O0)
  target_link_libraries(matloom_stand_in_tests PRIVATE
    matloom_test_support GTest::gtest_main CUDA::cudart_static)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS stand_in.cpp)
  file(READ stand_in.cpp source)
  string(REGEX MATCHALL "STAND_IN\\(cuda[A-Za-z]+\\)" diverted "${source}")
  list(TRANSFORM diverted REPLACE "STAND_IN\\((.+)\\)" "LINKER:--wrap=\\1")
  target_link_options(matloom_stand_in_tests PRIVATE ${diverted} LINKER:--wrap=dlopen,--wrap=dlsym)
  add_test(NAME cuda_stand_in COMMAND matloom_stand_in_tests --gtest_brief=1)
endif()
add_test(NAME cuda_architectures
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures.cmake)

