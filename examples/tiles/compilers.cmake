# How to build programs of SYCL and of HIP, which CMake does not know as languages. This sets
# `sycl_command` and `hip_command`, each only where its compiler is there.

if(DEFINED matloom_SOURCE_DIR)
  # Within matloom, the plug-ins have already looked for the compilers and tried them.
  set(tile_headers ${matloom_SOURCE_DIR}/include)
  if(TARGET matloom_sycl)
    set(has_sycl ON)
  endif()
  if(TARGET matloom_hip)
    set(has_hip ON)
  endif()
else()
  get_target_property(tile_headers matloom::tile INTERFACE_INCLUDE_DIRECTORIES)
  option(MATLOOM_SYCL "Build the SYCL example, if icpx is found" ON)
  option(MATLOOM_HIP "Build the HIP example, if Clang and HIP are found" ON)
  if(MATLOOM_SYCL)
    find_program(MATLOOM_SYCL_COMPILER icpx)
    set(has_sycl ${MATLOOM_SYCL_COMPILER})
  endif()
  if(MATLOOM_HIP)
    set(rocm HINTS ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm)
    find_program(MATLOOM_HIP_COMPILER NAMES amdclang++ clang++-19 ${rocm} PATH_SUFFIXES bin)
    find_path(MATLOOM_HIP_INCLUDE_DIR hip/hip_version.h ${rocm} PATH_SUFFIXES include)
    find_library(MATLOOM_HIP_LIBRARY amdhip64 ${rocm} PATH_SUFFIXES lib)
    if(MATLOOM_HIP_COMPILER AND MATLOOM_HIP_INCLUDE_DIR AND MATLOOM_HIP_LIBRARY)
      set(has_hip ON)
    endif()
  endif()
endif()

list(TRANSFORM tile_headers PREPEND -I)
set(flags -std=c++20 -O2 -Xarch_host -O0 -Wall -Wextra ${tile_headers})
if(MATLOOM_WERROR)
  list(APPEND flags -Werror)
endif()

if(has_sycl)
  # icpx defaults to fast math, and records no path to its libraries.
  file(REAL_PATH ${MATLOOM_SYCL_COMPILER} folder)
  cmake_path(GET folder PARENT_PATH folder)
  set(sycl_command ${MATLOOM_SYCL_COMPILER} --no-default-config ${flags} -fsycl -fp-model=precise
    -fsycl-device-code-split=per_kernel -fno-sycl-instrument-device-code -Wl,-rpath,${folder}/../lib)
endif()

if(has_hip)
  set(hip_command ${MATLOOM_HIP_COMPILER} ${flags} -x hip -nogpulib)
  set(hip_chips gfx90a gfx942 gfx1100 gfx1201)
  cmake_path(GET MATLOOM_HIP_INCLUDE_DIR PARENT_PATH folder)
  if(NOT folder STREQUAL "/usr")
    list(APPEND hip_command --hip-path=${folder})
  endif()
  # HIP 5's runtime cannot load Clang's default format of code.
  file(STRINGS ${MATLOOM_HIP_INCLUDE_DIR}/hip/hip_version.h old REGEX "define HIP_VERSION_MAJOR 5$")
  if(old)
    list(APPEND hip_command -mcode-object-version=4)
  endif()
endif()

# build_with(OUTPUT SOURCE COMPILER FLAGS...) makes the file OUTPUT, as the target build_OUTPUT.
function(build_with output source)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  add_custom_command(OUTPUT ${path}
    COMMAND ${ARGN} -MD -MF ${path}.d -MT ${path} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${path}
    DEPENDS ${source} DEPFILE ${path}.d COMMENT "Building ${output}" VERBATIM)
  add_custom_target(build_${output} ALL DEPENDS ${path})
endfunction()
