# matloom with other libraries' arrays and with a vendor's BLAS. CTest lists a test whose library is
# absent as skipped.
function(add_skipped name needs)
  if("$ENV{MATLOOM_TEST_ALL}" AND NOT MATLOOM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    message(SEND_ERROR "MATLOOM_TEST_ALL is set, but the test ${name} needs ${needs}")
  endif()
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs ${needs}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

function(add_program name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT GTEST_BRIEF=1)
endfunction()

add_program(to_blas to_blas_test.cpp matloom_test_support GTest::gtest_main)
add_program(example_vendor ${PROJECT_SOURCE_DIR}/examples/vendor.cpp matloom::matloom)

add_executable(matloom_vendor_tests vendor_test.cpp ../support/main.cpp)
foreach(cases layers layouts pitfalls shapes structure values)
  target_sources(matloom_vendor_tests PRIVATE ../conformance/${cases}_test.cpp)
endforeach()
target_compile_options(matloom_vendor_tests PRIVATE
  -O0 -include ${CMAKE_CURRENT_SOURCE_DIR}/vendor_fixture.hpp)
target_link_libraries(matloom_vendor_tests PRIVATE matloom_test_support)
add_library(matloom_odd_cblas MODULE odd_cblas.cpp)
target_link_libraries(matloom_odd_cblas PRIVATE matloom::tile)
add_dependencies(matloom_vendor_tests matloom_odd_cblas)
set_source_files_properties(vendor_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ODD_CBLAS="$<TARGET_FILE:matloom_odd_cblas>")
if(TARGET CUDA::cudart_static)
  set_property(SOURCE vendor_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS MATLOOM_HAS_CUDA)
endif()
add_test(NAME vendor_odd_cblas COMMAND matloom_vendor_tests --gtest_filter=OddCblas.*)
add_test(NAME vendor_refusals COMMAND matloom_vendor_tests --gtest_filter=VendorRefusals.*)
# Left out: cases of types that BLAS lacks, and those about our own kernels.
set(left_out "*.MixedTypes/*:*.InputsAreCast/*:*.Integer*:*.NarrowSums*:*ForcedRoute*:*PaddingLanes*")
foreach(device cpu cuda sycl)
  set(cut "*/${device}_small_blocks")
  if(device STREQUAL "sycl")  # each block takes several launches, which are slow on a CPU
    set(cut "*Transpose*/sycl_small_blocks")
  endif()
  add_test(NAME vendor_${device} COMMAND matloom_vendor_tests --gtest_brief=1
    --gtest_filter=*/${device}:${cut}-${left_out})
  set_tests_properties(vendor_${device} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# A sanitizer's runtime must be the first library, so nothing can be preloaded.
if(NOT CMAKE_CROSSCOMPILING AND NOT MATLOOM_SANITIZE)
  add_test(NAME vendor_beside_drop_in COMMAND ${CMAKE_COMMAND}
    -DEXAMPLE=$<TARGET_FILE:example_vendor> -DDROP_IN=$<TARGET_FILE:matloom_blas>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/vendor_beside_drop_in.cmake)
  set_tests_properties(vendor_beside_drop_in PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endif()

if(NOT CMAKE_CROSSCOMPILING)
  # libcu++ comes with the CUDA toolkit, and alone in the wheel nvidia-cuda-cccl.
  file(GLOB wheel "$ENV{VIRTUAL_ENV}/lib/python*/site-packages/nvidia/*/include")
  find_path(MATLOOM_MDSPAN_INCLUDE cuda/std/mdspan
    HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include ${wheel} PATH_SUFFIXES cccl)
  find_path(MATLOOM_EIGEN_INCLUDE Eigen/Core PATH_SUFFIXES eigen3)
  find_path(MATLOOM_KOKKOS_INCLUDE Kokkos_Core.hpp PATH_SUFFIXES trilinos)
  find_library(MATLOOM_KOKKOS_LIBRARY NAMES trilinos_kokkoscore kokkoscore)
endif()

# `ARGN` holds pairs: a macro of arrays_refused.cpp, and the message that it must provoke. That must
# be on the line of the error, since compilers also quote source lines.
function(add_array_tests library needs)
  string(TOUPPER ${library} upper)
  set(include ${MATLOOM_${upper}_INCLUDE})
  if(NOT include)
    add_skipped(arrays_${library} "${needs}")
    return()
  endif()
  add_library(matloom_with_${library} INTERFACE)
  target_include_directories(matloom_with_${library} SYSTEM INTERFACE ${include})
  target_link_libraries(matloom_with_${library} INTERFACE matloom::matloom ${MATLOOM_${upper}_LIBRARY})
  add_program(arrays_${library} arrays_${library}_test.cpp matloom_with_${library} GTest::gtest_main)
  target_include_directories(arrays_${library} PRIVATE ..)
  while(ARGN)
    list(POP_FRONT ARGN macro message)
    string(TOLOWER arrays_${library}_refuses_${macro} name)
    add_test(NAME ${name} COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${upper} -D${macro}
      -I${PROJECT_SOURCE_DIR}/include -isystem ${include} ${CMAKE_CURRENT_SOURCE_DIR}/arrays_refused.cpp)
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT LC_ALL=C PASS_REGULAR_EXPRESSION "error: static.assert[^\n]*matloom: ${message}")
  endwhile()
endfunction()

add_array_tests(mdspan "cuda/std/mdspan, from the CUDA toolkit or `pip install nvidia-cuda-cccl`"
  LAYOUT "an mdspan needs a strided layout"
  ACCESSOR "an mdspan's accessor must address plain memory"
  DEVICE_ACCESSOR "this array may not be in host memory"
  MANAGED_ACCESSOR "this array may not be in host memory"
  UNKNOWN_ACCESSOR "this array may not be in host memory"
  ELEMENT "this element type cannot be multiplied"
  CONST_RESULT "C's elements are const")
add_array_tests(kokkos "Kokkos (libtrilinos-kokkos-dev)"
  SPACE "this array may not be in host memory"
  MANAGED_SPACE "this array may not be in host memory"
  TILED "a Kokkos view needs a left, right or strided layout")
add_array_tests(eigen "Eigen (libeigen3-dev)"
  EXPRESSION "this Eigen expression is not a matrix in memory"
  CONST_RESULT "C's elements are const")

if(TARGET arrays_eigen)
  target_sources(arrays_eigen PRIVATE queue_eigen_test.cpp)
endif()

if(TARGET matloom_with_mdspan AND TARGET matloom_with_kokkos AND TARGET matloom_with_eigen)
  add_program(example_arrays ${PROJECT_SOURCE_DIR}/examples/arrays.cpp
    matloom_with_mdspan matloom_with_kokkos matloom_with_eigen)
else()
  add_skipped(example_arrays "cuda/std/mdspan, Kokkos and Eigen")
endif()
