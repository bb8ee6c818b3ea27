# The C++ tests. The Python tests in python/ are run by pytest; scripts/test runs both.

# An installed GoogleTest if there is one, else one built here. FETCHCONTENT_SOURCE_DIR_GOOGLETEST
# names a folder with its source, which a cross build or a machine without a network needs.
include(FetchContent)
set(BUILD_GMOCK OFF)
set(INSTALL_GTEST OFF)
FetchContent_Declare(googletest
  URL https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
  SYSTEM
  FIND_PACKAGE_ARGS NAMES GTest)
block(SCOPE_FOR VARIABLES)
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  FetchContent_MakeAvailable(googletest)
endblock()

add_library(matloom_test_support STATIC
  support/digest.cpp
  support/fixture.cpp
  support/target.cpp)
target_include_directories(matloom_test_support PUBLIC .)
target_link_libraries(matloom_test_support PUBLIC
  matloom_selftest matloom_emulated matloom_emulated_amx matloom_internal GTest::gtest)
target_precompile_headers(matloom_test_support PRIVATE support/fixture.hpp)

set_source_files_properties(support/fixture.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# Needs no file and no shared library of ours, so it can be copied to a machine with a GPU.
add_executable(matloom_tests
  conformance/bf16_test.cpp
  conformance/components_test.cpp
  conformance/contractions_test.cpp
  conformance/encodings_test.cpp
  conformance/gpu_bits_test.cpp
  conformance/gpu_layers_test.cpp
  conformance/gpu_long_sums_test.cpp
  conformance/gpu_precision_test.cpp
  conformance/gpu_routes_test.cpp
  conformance/gpu_sparse_test.cpp
  conformance/layers_test.cpp
  conformance/layouts_test.cpp
  conformance/long_sums_test.cpp
  conformance/pitfalls_test.cpp
  conformance/same_bits_test.cpp
  conformance/scale_test.cpp
  conformance/shapes_test.cpp
  conformance/sparse_bits_test.cpp
  conformance/sparse_matrix_test.cpp
  conformance/sparse_patterns_test.cpp
  conformance/sparse_pitfalls_test.cpp
  conformance/sparse_results_test.cpp
  conformance/sparse_shapes_test.cpp
  conformance/sparse_structure_test.cpp
  conformance/sparse_test.cpp
  conformance/structure_test.cpp
  conformance/values_test.cpp
  conformance/watch_test.cpp
  support/main.cpp
  unit/engine_request_test.cpp
  unit/errors_test.cpp
  unit/half_test.cpp
  unit/overlap_test.cpp
  unit/packed_test.cpp
  unit/plan_test.cpp
  unit/problem_test.cpp
  unit/queue_test.cpp
  unit/sparse_layouts_test.cpp
  unit/system_files_test.cpp
  unit/tile_shapes_test.cpp
  unit/view_test.cpp)
# The time goes to the library and the reference; the cases themselves need only compile quickly.
target_compile_options(matloom_tests PRIVATE -O0)
target_precompile_headers(matloom_tests PRIVATE support/fixture.hpp)
target_link_libraries(matloom_tests PRIVATE matloom_test_support)

function(add_filtered_test name filter)
  add_test(NAME ${name} COMMAND matloom_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# One test for each target, so that CTest names those that this machine lacks.
set(too_slow "")
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(too_slow "*Large*:*Threads*:*ManyBlocks*:")
endif()
set(covered "")
foreach(target portable avx2 avx2_vnni avx512 avx512_vnni avx512_bf16 amx emulated_amx neon
    cuda sycl hip emulated8 emulated16 emulated32 emulated64 emulated_gfx90a emulated_gfx1100 emulated_gfx1201)
  set(elsewhere "")
  if(target STREQUAL "sycl")  # its runtime takes minutes to compile the kernels, on one thread
    set(elsewhere "*Sparse*/sycl_force_*:*Prepared*/sycl_force_*")
    add_filtered_test(conformance_sycl_sparse ${elsewhere})
  endif()
  add_filtered_test(conformance_${target} "*/${target}_force_*-${too_slow}${elsewhere}")
  string(APPEND covered "*/${target}_force_*:")
endforeach()
add_filtered_test(unit "-${covered}${too_slow}")

# The whole suite is too slow on an emulated GPU under a sanitizer. These cases reach every route.
if(MATLOOM_SANITIZE MATCHES "address")
  add_filtered_test(gpu_kernels "*KernelBriefly/emulated*")
endif()
if(MATLOOM_SANITIZE STREQUAL "thread")
  set(filter "Queue*:Watch*:SparseLayouts.Threads*")
  foreach(route nothing split_k small borrowed prepared)
    string(APPEND filter ":*Threads*/portable_force_${route}")
  endforeach()
  # Stores around the caches are ordered by fences, which it ignores, and need large cases.
  add_filtered_test(threaded ${filter}-*ThreadsStream*)
  # ThreadSanitizer has a thread of its own, and allows none in a forked child.
  set(process_filter --gtest_filter=-*Fork*:*Parents*:*Start*)
endif()

# It starts itself again, which a program under an emulator cannot.
if(NOT CMAKE_CROSSCOMPILING)
  add_executable(matloom_process_tests process/allocation_test.cpp process/process_test.cpp
    process/queue_process_test.cpp)
  target_compile_options(matloom_process_tests PRIVATE -O0)
  target_link_libraries(matloom_process_tests PRIVATE matloom_test_support GTest::gtest_main)
  target_link_options(matloom_process_tests PRIVATE LINKER:--wrap=aligned_alloc)
  add_test(NAME process COMMAND matloom_process_tests --gtest_brief=1 ${process_filter})
endif()

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

add_subdirectory(blas)
add_subdirectory(cuda)
add_subdirectory(fuzz)
add_subdirectory(gpu)
add_subdirectory(hip)
add_subdirectory(integration)
add_subdirectory(manual)
add_subdirectory(package)
add_subdirectory(selftest)
add_subdirectory(sycl)
add_subdirectory(tile)
