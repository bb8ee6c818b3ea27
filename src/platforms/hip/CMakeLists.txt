# The HIP plug-in. Clang compiles the kernels for each chip, and their host's side for each width.
# The rest is ordinary C++, which embeds the chips' code and calls HIP's runtime.
include(architectures.cmake)
set(MATLOOM_HIP_ARCHITECTURES "" CACHE STRING "AMD's chips to compile for, such as gfx90a;gfx1100")

set(chips ${MATLOOM_HIP_ARCHITECTURES})
if(NOT chips AND MATLOOM_NATIVE)
  file(GLOB nodes /sys/class/kfd/kfd/topology/nodes/*/properties)
  execute_process(COMMAND cat /dev/null ${nodes} OUTPUT_VARIABLE properties ERROR_QUIET)
  matloom_hip_present(chips "${properties}")
  string(TOUPPER "${MATLOOM_HIP}" wanted)
  if(NOT chips AND wanted STREQUAL "AUTO")
    message(STATUS "matloom: building without HIP, for lack of an AMD GPU")
    return()
  endif()
endif()
if(NOT chips AND MATLOOM_TESTS)
  set(chips ${matloom_hip_tested})
elseif(NOT chips)
  set(chips ${matloom_hip_common})
endif()
list(REMOVE_DUPLICATES chips)
foreach(chip IN LISTS chips)
  if(NOT chip MATCHES "^gfx(9|1[0-9])[0-9][0-9a-f]$")
    message(FATAL_ERROR "MATLOOM_HIP_ARCHITECTURES takes names such as gfx90a, from gfx9 on, and not ${chip}")
  endif()
endforeach()

set(rocm HINTS ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm)
find_path(MATLOOM_HIP_INCLUDE_DIR hip/hip_version.h ${rocm} PATH_SUFFIXES include)
find_library(MATLOOM_HIP_LIBRARY amdhip64 ${rocm} PATH_SUFFIXES lib)
if(CMAKE_CROSSCOMPILING OR NOT MATLOOM_HIP_INCLUDE_DIR OR NOT MATLOOM_HIP_LIBRARY)
  matloom_missing(MATLOOM_HIP HIP "HIP's headers and libamdhip64.so, in the system's folders or in ROCM_PATH")
  return()
endif()

# Later formats of code need later runtimes than Clang's default would allow for.
file(STRINGS ${MATLOOM_HIP_INCLUDE_DIR}/hip/hip_version.h major REGEX "define HIP_VERSION_MAJOR")
set(format 5)
if(major MATCHES " 5$")
  set(format 4)
endif()
cmake_path(GET MATLOOM_HIP_INCLUDE_DIR PARENT_PATH root)
set(language -x hip -nogpulib -mcode-object-version=${format})
if(NOT root STREQUAL "/usr")
  list(APPEND language --hip-path=${root})
endif()
set(for_chip --cuda-device-only --no-gpu-bundle-output)

# A compiler serves if it is new enough, and can compile and link a kernel with these headers.
function(matloom_hip_try_compiler serves compiler)
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe)
  file(WRITE ${probe}.cpp "static_assert(__clang_major__ >= 19);\n__attribute__((global)) void probe() {}\n")
  execute_process(COMMAND ${compiler} ${language} ${for_chip} --offload-arch=gfx90a -c ${probe}.cpp -o ${probe}.o
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${serves} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(MATLOOM_HIP_COMPILER NAMES amdclang++ clang++-19 clang++-20 clang++-21 clang++-22 clang++
  HINTS ${root}/bin VALIDATOR matloom_hip_try_compiler)
if(NOT MATLOOM_HIP_COMPILER)
  matloom_missing(MATLOOM_HIP HIP "Clang 19 or later with its lld, on PATH or in MATLOOM_HIP_COMPILER")
  return()
endif()
message(STATUS "matloom: HIP's kernels for ${chips}, with ${MATLOOM_HIP_COMPILER}")

set(compile ${MATLOOM_HIP_COMPILER} ${language} ${matloom_plugin_flags} -I${CMAKE_CURRENT_SOURCE_DIR})
# A lambda that was left as a call would keep a kernel's sums in memory.
set(optimise -O3 -mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false)
set(images "")
set(objects "")
set(listed "")
foreach(chip IN LISTS chips)
  set(lanes 32)
  if(chip MATCHES "^gfx9")
    set(lanes 64)
  endif()
  set(target --offload-arch=${chip} -DMATLOOM_LANES=${lanes})
  matloom_compile(images ${chip} SOURCES ${matloom_kernel_sources}
    COMMAND ${compile} ${target} ${for_chip} ${optimise})
  list(GET images -1 image)
  string(APPEND listed " f(${chip}, ${lanes}, \"${image}\")")
  # The host's side would embed the chip's code, which images.cpp does instead. Each object also
  # defines a symbol that is named by its cuid.
  if(NOT objects MATCHES "hip${lanes}\\.o")
    matloom_compile(objects hip${lanes} SOURCES ${matloom_kernel_sources}
      COMMAND ${compile} ${target} --cuda-host-only -O1 -Xclang -cuid=${lanes}
        -Xclang -fcuda-include-gpubinary -Xclang /dev/null)
  endif()
endforeach()
file(CONFIGURE OUTPUT image_list.hpp CONTENT "#define MATLOOM_EACH_IMAGE(f)${listed}\n")
set_source_files_properties(images.cpp PROPERTIES OBJECT_DEPENDS "${images}")

# The tests link the first of these with emulated kernels in place of the second.
add_library(matloom_hip_host OBJECT cards.cpp platform.cpp workspace.cpp)
target_include_directories(matloom_hip_host PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(matloom_hip_host SYSTEM PUBLIC ${MATLOOM_HIP_INCLUDE_DIR})
target_compile_definitions(matloom_hip_host PUBLIC __HIP_PLATFORM_AMD__
  PRIVATE MATLOOM_VERSION="${PROJECT_VERSION}")
set_target_properties(matloom_hip_host PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF
  MATLOOM_CHIPS "${chips}" MATLOOM_IMAGES "${images}")

add_library(matloom_hip_images STATIC images.cpp)
target_include_directories(matloom_hip_images PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(matloom_hip_images PRIVATE matloom_hip_host)
set_target_properties(matloom_hip_images PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)

cmake_path(GET MATLOOM_HIP_LIBRARY PARENT_PATH runtime_dir)
if(NOT runtime_dir IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  set(runtime_path -Wl,-rpath,${runtime_dir})
endif()
matloom_add_plugin(hip OBJECTS ${objects} COMMAND ${CMAKE_CXX_COMPILER} -Wl,--no-undefined
  LIBRARIES -Wl,--whole-archive $<TARGET_FILE:matloom_hip_images> -Wl,--no-whole-archive
    ${MATLOOM_HIP_LIBRARY} ${runtime_path}
  DEPENDS matloom_hip_images)
