# The SYCL plug-in, and oneMKL's if MKLROOT names that library.
find_program(MATLOOM_SYCL_COMPILER icpx DOC "Intel's SYCL compiler")
if(NOT MATLOOM_SYCL_COMPILER OR CMAKE_CROSSCOMPILING)
  matloom_missing(MATLOOM_SYCL SYCL "icpx 2025.3 or later, on PATH or in MATLOOM_SYCL_COMPILER")
  return()
endif()
execute_process(COMMAND ${MATLOOM_SYCL_COMPILER} --no-default-config --version OUTPUT_VARIABLE banner)
string(REGEX MATCH "20[0-9][0-9]\\.[0-9]+" version "${banner}")
if(NOT version OR version VERSION_LESS 2025.3)
  matloom_missing(MATLOOM_SYCL SYCL "icpx 2025.3 or later, and ${MATLOOM_SYCL_COMPILER} is not")
  return()
endif()

# Each width compiles all kernels again. A GPU takes 16 lanes, or 8 if it has no f64.
set(MATLOOM_SYCL_LANES "8;16" CACHE STRING "The widths of sub-group that the SYCL plug-in has kernels for")

# icpx defaults to fast math, which reorders sums. Together our two flags against that draw a warning.
# Its configuration file may add the paths of a whole conda environment.
set(icpx ${MATLOOM_SYCL_COMPILER} --no-default-config -fsycl -fp-model=precise -Wno-overriding-option)
set(compile ${icpx} ${matloom_plugin_flags} -fno-sycl-id-queries-fit-in-int -fno-sycl-instrument-device-code)
# icpx records no path to its libraries. A libsycl.so that the program has loaded serves in its place.
file(REAL_PATH ${MATLOOM_SYCL_COMPILER} prefix)
cmake_path(GET prefix PARENT_PATH prefix)
cmake_path(GET prefix PARENT_PATH prefix)
set(runtime -Wl,-rpath,${prefix}/lib)
set(link ${icpx} -fPIC -fsycl-device-code-split=per_kernel -fno-sycl-instrument-device-code)

# Appends to `list` the object of a copy of the kernels in `namespace`. Flags follow the sources.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
function(compile_copy list namespace lanes sources)
  matloom_compile(${list} ${namespace} SOURCES ${sources} COMMAND ${compile} -O2 -I${here}
    -Wno-ignored-qualifiers -Wno-unused-function -Wno-unused-const-variable -Wno-unneeded-internal-declaration
    -DMATLOOM_TARGET=${namespace} -DMATLOOM_LANES=${lanes} ${ARGN})
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

set(mma ${PROJECT_SOURCE_DIR}/src/gpu/routes/mma/kernel.cpp ${here}/copy.cpp)
set(objects "")
foreach(lanes IN LISTS MATLOOM_SYCL_LANES)
  compile_copy(objects sycl${lanes} ${lanes} "${matloom_kernel_sources};${here}/copy.cpp" -DMATLOOM_ENGINE=xmx)
  if(lanes LESS_EQUAL 16)
    compile_copy(objects sycl${lanes}_model ${lanes} "${mma}" -DMATLOOM_FOR_CPU -DMATLOOM_ENGINE=model -DMATLOOM_ENGINE_MODEL)
  endif()
  if(lanes EQUAL 16)
    # The CPU's runtime makes code that crashes from a joint_matrix in a function that is not inlined.
    compile_copy(objects sycl16_amx 16 "${mma}" -DMATLOOM_FOR_CPU -DMATLOOM_ENGINE=amx
      -mllvm -inline-threshold=100000)
  endif()
endforeach()
list(JOIN MATLOOM_SYCL_LANES "," listed)
matloom_compile(objects sycl_host
  SOURCES ${here}/devices.cpp ${here}/launch.cpp ${here}/memory.cpp ${here}/queues.cpp
  COMMAND ${compile} -O2 -DMATLOOM_SYCL_LANES=${listed})
matloom_add_plugin(sycl OBJECTS ${objects} COMMAND ${link} LIBRARIES ${runtime})
set_target_properties(matloom_sycl PROPERTIES COMMAND "${icpx}" RUNTIME "${runtime}")  # for the tests

# oneMKL's packages on PyPI have only versioned names for its libraries.
find_path(MATLOOM_MKL_INCLUDE oneapi/mkl/blas.hpp PATHS ENV MKLROOT PATH_SUFFIXES include NO_DEFAULT_PATH)
find_library(MATLOOM_MKL_BLAS libmkl_sycl_blas.so.5 PATHS ENV MKLROOT PATH_SUFFIXES lib NO_DEFAULT_PATH)
if(NOT MATLOOM_MKL_INCLUDE OR NOT MATLOOM_MKL_BLAS)
  message(STATUS "matloom: building SYCL without a vendor's back end, which needs oneMKL 2025 in MKLROOT")
  return()
endif()
cmake_path(GET MATLOOM_MKL_BLAS PARENT_PATH mkl)
set(objects "")
# With a plain -I, the SYCL headers that may lie there would hide the compiler's own.
compile_copy(objects onemkl 16 "${PROJECT_SOURCE_DIR}/src/vendor/device_moves.cpp;${PROJECT_SOURCE_DIR}/src/vendor/onemkl.cpp"
  -DMKL_ILP64 -idirafter ${MATLOOM_MKL_INCLUDE})
# The older kind of search path also serves the libraries that oneMKL's need.
matloom_add_plugin(onemkl OBJECTS ${objects} COMMAND ${link}
  LIBRARIES ${PROJECT_BINARY_DIR}/libmatloom_sycl.so ${runtime} -L${mkl} -Wl,-rpath,${mkl} -Wl,--disable-new-dtags
    -l:libmkl_sycl_blas.so.5 -l:libmkl_intel_ilp64.so.2 -l:libmkl_tbb_thread.so.2 -l:libmkl_core.so.2)
add_dependencies(matloom_onemkl matloom_sycl)
