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
  support/array.cpp
  support/compare.cpp
  support/maker.cpp
  support/number.cpp
  support/pages.cpp
  support/reference.cpp
  support/sparse_array.cpp)
target_include_directories(matloom_test_support PUBLIC .)
target_link_libraries(matloom_test_support PUBLIC matloom_internal)

add_executable(matloom_tests
  conformance/layouts_test.cpp
  conformance/pitfalls_test.cpp
  conformance/same_bits_test.cpp
  conformance/shapes_test.cpp
  conformance/sparse_pitfalls_test.cpp
  conformance/sparse_test.cpp
  conformance/structure_test.cpp
  conformance/values_test.cpp
  support/fixture.cpp
  support/target.cpp)
# The time goes to the library and the reference; the cases themselves need only compile quickly.
target_compile_options(matloom_tests PRIVATE -O0)
target_link_libraries(matloom_tests PRIVATE matloom_test_support matloom_emulated_amx GTest::gtest_main)
add_test(NAME matloom_tests COMMAND matloom_tests --gtest_brief=1)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
endif()
