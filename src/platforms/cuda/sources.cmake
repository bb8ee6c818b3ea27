# The CUDA platform. The hopper route's planner is plain C++ and is always built, so that its tests
# run everywhere.
set(here ${CMAKE_CURRENT_LIST_DIR})
file(GLOB hopper_plans CONFIGURE_DEPENDS ${here}/hopper/plan*.cpp)
target_sources(matloom_internal PRIVATE ${hopper_plans})

string(TOUPPER "${MATLOOM_CUDA}" use_cuda)
if(use_cuda)
  # Read before the language is enabled, which fills in a default.
  set(architectures_given "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(architectures_given STREQUAL "")
      include(src/platforms/cuda/architectures.cmake)
      execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE listed)
      matloom_default_architectures(architectures "${listed}")
      if(90 IN_LIST architectures)
        set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures")
      endif()
    endif()
    enable_language(CUDA)
  endif()
  # Before 12.4, wgmma cannot multiply signed by unsigned bytes.
  if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4)
    set(needs "nvcc 12.4 or later, on PATH or in CUDACXX")
    if(NOT use_cuda STREQUAL "AUTO")
      message(FATAL_ERROR "MATLOOM_CUDA=${MATLOOM_CUDA} needs ${needs}")
    endif()
    message(STATUS "matloom: building without CUDA, which needs ${needs}")
    set(use_cuda OFF)
  endif()
endif()

if(NOT use_cuda)
  return()
endif()

find_package(CUDAToolkit REQUIRED)
set_property(SOURCE src/runtime/devices.cpp APPEND PROPERTY COMPILE_DEFINITIONS MATLOOM_HAS_CUDA)
set(cuda_kernel_sources ${matloom_kernel_sources})
list(FILTER cuda_kernel_sources EXCLUDE REGEX sorting_kernel)  # sorting.cu has CUB's
set_source_files_properties(${cuda_kernel_sources} PROPERTIES LANGUAGE CUDA)
file(GLOB cuda_sources CONFIGURE_DEPENDS ${here}/*.cpp ${here}/*.cu)
target_sources(matloom_internal PRIVATE ${cuda_kernel_sources} ${cuda_sources}
  ${here}/hopper/tensor_maps.cpp $<TARGET_OBJECTS:matloom_hopper>)
target_include_directories(matloom_internal PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:${here}>)
# Code with wgmma runs on Hopper alone, so it is built for that chip whatever else is asked for.
file(GLOB hopper_kernels CONFIGURE_DEPENDS ${here}/hopper/*.cu)
add_library(matloom_hopper OBJECT ${hopper_kernels})
target_include_directories(matloom_hopper PRIVATE include src ${here})
# Debian 12's CMake, 3.25.1, does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
# This target is older than the language, so it has missed these defaults.
set_target_properties(matloom_internal PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_COMPILER_LAUNCHER "${CMAKE_CUDA_COMPILER_LAUNCHER}")
set_target_properties(matloom_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(matloom_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a --fmad=false)
set_target_properties(matloom_internal matloom_hopper PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_VISIBILITY_PRESET hidden)
# The kernels give the same bits only if the compiler fuses nothing by itself.
target_compile_options(matloom_internal PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
# The static runtime opens the driver at its first call, so the library loads without one.
target_link_libraries(matloom_internal PRIVATE CUDA::cudart_static)
