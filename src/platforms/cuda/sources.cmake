# The CUDA back end, or what stands in for it. The planner is plain C++ and is always built, so that
# its tests run everywhere.
file(GLOB_RECURSE routes CONFIGURE_DEPENDS src/gpu/routes/plan*.cpp src/platforms/cuda/hopper/plan*.cpp)
list(APPEND routes src/gpu/routes/route.cpp src/gpu/sparse/strips.cpp)
target_sources(matloom_internal PRIVATE src/gpu/planner.cpp ${routes})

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
  target_sources(matloom_internal PRIVATE src/platforms/cuda/absent.cpp)
  return()
endif()

find_package(CUDAToolkit REQUIRED)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS src/gpu/*kernel.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CUDA)
list(APPEND kernels src/platforms/cuda/sorting.cu src/gpu/sparse/prepared.cpp src/gpu/sparse/product.cpp
  src/gpu/routes/segments/steps.cpp)
target_sources(matloom_internal PRIVATE
  src/runtime/queue_gpu.cpp src/gpu/backend.cpp src/platforms/cuda/launch.cpp src/platforms/cuda/memory.cpp
  src/platforms/cuda/devices.cpp src/platforms/cuda/hopper/tensor_maps.cpp ${kernels} $<TARGET_OBJECTS:matloom_hopper>)
# Code with wgmma runs on Hopper alone, so it is built for that chip whatever else is asked for.
add_library(matloom_hopper OBJECT src/platforms/cuda/hopper/general.cu src/platforms/cuda/hopper/plain.cu src/platforms/cuda/hopper/slice.cu)
target_include_directories(matloom_hopper PRIVATE include src)
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake learnt this flag in 3.25.2
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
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
