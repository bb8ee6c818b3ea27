cmake_minimum_required(VERSION 3.25)
project(matloom VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "Matrix multiplication for any strides, batch shape, element type and sparsity")

set(MATLOOM_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for where nvcc is found")
set(MATLOOM_SYCL AUTO CACHE STRING "Build the SYCL plug-in: ON, OFF, or AUTO for where icpx is found")
set(MATLOOM_HIP AUTO CACHE STRING "Build the HIP plug-in: ON, OFF, or AUTO for where Clang and HIP are found")
option(MATLOOM_NATIVE "Build only the kernels for this machine's CPU and GPUs" OFF)
option(MATLOOM_PYTHON "Build the Python extension" OFF)
option(MATLOOM_TESTS "Build the C++ tests and examples" OFF)
option(MATLOOM_BENCH "Build the benchmark's timing loops" OFF)
option(MATLOOM_WERROR "Treat warnings as errors" OFF)
option(MATLOOM_UNITY "Compile the many files of a test program as one" ON)
option(MATLOOM_QUICK_CUDA "Leave GPU code unoptimised, for a machine on which it never runs" OFF)
set(MATLOOM_SANITIZE "" CACHE STRING "What to build with -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
if(MATLOOM_WERROR)
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()
if(MATLOOM_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()

include(cmake/native.cmake)
include(GNUInstallDirs)
find_package(Threads REQUIRED)

# Everything, with its private headers. The shared library is made of this archive, and the tests
# link it directly.
add_library(matloom_internal STATIC
  src/runtime/contract.cpp
  src/runtime/decoding.cpp
  src/runtime/devices.cpp
  src/runtime/dispatch.cpp
  src/runtime/host_device.cpp
  src/runtime/matmul.cpp
  src/runtime/packed.cpp
  src/runtime/plan.cpp
  src/runtime/plan_cache.cpp
  src/runtime/plugins.cpp
  src/runtime/queue.cpp
  src/runtime/queue_gpu.cpp
  src/runtime/queue_host.cpp
  src/runtime/job_queue.cpp
  src/runtime/sparse_matrix.cpp
  src/runtime/sparse_results.cpp
  src/runtime/sycl_calls.cpp
  src/runtime/tile_shapes.cpp
  src/runtime/two_steps.cpp
  src/core/allocator.cpp
  src/core/arrangement.cpp
  src/core/checks.cpp
  src/core/contraction.cpp
  src/core/describe.cpp
  src/core/dtype.cpp
  src/core/encoding.cpp
  src/core/fail.cpp
  src/core/overlap.cpp
  src/core/problem.cpp
  src/core/sparse_results.cpp
  src/core/subscripts.cpp)
target_include_directories(matloom_internal PUBLIC include src)
target_compile_definitions(matloom_internal PUBLIC MATLOOM_VERSION="${PROJECT_VERSION}")
# Whether a multiply and an add are fused changes bits, so it is never left to the compiler.
target_compile_options(matloom_internal PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
target_link_libraries(matloom_internal PUBLIC Threads::Threads)
# Parsing these is most of the time that a short file takes to compile.
foreach(header algorithm array atomic functional memory mutex optional vector core/backend.hpp core/fail.hpp)
  target_precompile_headers(matloom_internal PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
endforeach()
set_source_files_properties(src/runtime/devices.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
include(src/cpu/sources.cmake)
include(src/gpu/sources.cmake)
include(src/platforms/cuda/sources.cmake)
include(src/vendor/sources.cmake)

include(cmake/library.cmake)
include(cmake/blas.cmake)
include(cmake/plugins.cmake)
if(MATLOOM_PYTHON OR MATLOOM_TESTS)
  add_subdirectory(src/selftest)
endif()
if(MATLOOM_PYTHON)
  add_subdirectory(python)
endif()
if(MATLOOM_TESTS)
  enable_testing()
  add_subdirectory(src/platforms/emulated)
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(MATLOOM_BENCH)
  add_subdirectory(bench)
endif()
include(cmake/compile_time.cmake)
