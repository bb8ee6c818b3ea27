# Tests of the SYCL plug-in's interface. The conformance suite and the vendor's tests cover its kernels.
if(NOT TARGET matloom_sycl)
  add_test(NAME sycl_queues COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs icpx, and MATLOOM_SYCL")
  set_tests_properties(sycl_queues PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

get_target_property(icpx matloom_sycl COMMAND)
set(objects "")
matloom_compile(objects sycl_tests SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/queue_test.cpp ${PROJECT_SOURCE_DIR}/tests/support/main.cpp
  COMMAND ${icpx} ${matloom_plugin_flags} -O0 -I${PROJECT_SOURCE_DIR}/tests -I${PROJECT_BINARY_DIR}/tests/manual
    "$<$<BOOL:$<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>>:-idirafter$<JOIN:$<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>,;-idirafter>>")
get_target_property(runtime matloom_sycl RUNTIME)
add_custom_command(OUTPUT matloom_sycl_tests
  COMMAND ${icpx} ${objects} -o matloom_sycl_tests $<TARGET_FILE:matloom> $<TARGET_FILE:GTest::gtest>
    -Wl,-rpath,${PROJECT_BINARY_DIR} ${runtime}
  DEPENDS ${objects} VERBATIM)
add_custom_target(sycl_tests ALL DEPENDS matloom_sycl_tests)

foreach(name queues queues_on_gpu_kernels)
  add_test(NAME sycl_${name} COMMAND ${CMAKE_CURRENT_BINARY_DIR}/matloom_sycl_tests --gtest_brief=1)
  set_tests_properties(sycl_${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(sycl_queues_on_gpu_kernels PROPERTIES ENVIRONMENT MATLOOM_SYCL_KERNELS=gpu)

if(8 IN_LIST MATLOOM_SYCL_LANES)
  add_test(NAME sycl_without_f64 COMMAND ${CMAKE_CURRENT_BINARY_DIR}/matloom_sycl_tests --gtest_brief=1
    --gtest_filter=*Doubles*:*LongInteger*:*Scalars*:*SparseBytes*)
  set_tests_properties(sycl_without_f64 PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "MATLOOM_SYCL_KERNELS=gpu;MATLOOM_SYCL_LANES=8")
endif()

find_package(Python COMPONENTS Interpreter)
if(Python_FOUND)
  add_test(NAME sycl_kernels COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/inspect_kernels.py
    ${PROJECT_BINARY_DIR}/libmatloom_sycl.so)
endif()
