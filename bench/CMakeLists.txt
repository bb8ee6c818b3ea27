# The benchmark's native modules, which Python loads through ctypes. BLAS libraries and oneDNN are
# found when it runs; Eigen and libxsmm have no shared library, so each gets a module if found here.
find_package(OpenMP REQUIRED COMPONENTS CXX)

function(bench_module name)
  add_library(bench_${name} MODULE ${ARGN})
  set_target_properties(bench_${name} PROPERTIES PREFIX "" BUILD_RPATH_USE_ORIGIN ON)
  target_include_directories(bench_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  add_dependencies(bench bench_${name})
endfunction()
add_custom_target(bench)

bench_module(loops native/repeat.cpp native/limits.cpp)
target_link_libraries(bench_loops PRIVATE OpenMP::OpenMP_CXX)

bench_module(matloom native/matloom.cpp native/matloom_forced.cpp native/matloom_sparse.cpp)
# Forcing a route takes the library's private functions, which it exports for the Python extension.
target_include_directories(bench_matloom PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_matloom PRIVATE matloom::matloom)
add_dependencies(bench matloom_blas)

bench_module(mkl_sparse native/mkl_sparse.cpp)
target_link_libraries(bench_mkl_sparse PRIVATE ${CMAKE_DL_LIBS})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  bench_module(layer_amx native/layer_amx.cpp)
  target_include_directories(bench_layer_amx PRIVATE ${PROJECT_SOURCE_DIR}/examples/tiles)
  target_compile_options(bench_layer_amx PRIVATE -march=sapphirerapids -mprefer-vector-width=512)
endif()
if(TARGET CUDA::cudart_static)
  bench_module(layer_mma native/layer_mma.cu)
  target_include_directories(bench_layer_mma PRIVATE ${PROJECT_SOURCE_DIR}/examples/tiles)
  set_target_properties(bench_layer_mma PROPERTIES
    CUDA_STANDARD 20 CUDA_ARCHITECTURES "80-virtual;90-real")
endif()

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  if(Eigen3_VERSION VERSION_LESS 5)
    message(WARNING "Eigen ${Eigen3_VERSION} is several times slower on integers than Eigen 5, "
      "which flatters matloom. Point Eigen3_DIR at Eigen 5 for figures that count.")
  endif()
  set(eigen_avx2 -march=haswell)
  set(eigen_avx512 -march=skylake-avx512 -mprefer-vector-width=512)
  foreach(module eigen_avx2 eigen_avx512)
    bench_module(${module} native/eigen.cpp native/eigen_sparse.cpp)
    target_link_libraries(bench_${module} PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)
    target_compile_definitions(bench_${module} PRIVATE BENCH_EIGEN_VERSION="${Eigen3_VERSION}")
    # GCC 12 warns of its own AVX-512 intrinsics once Eigen has inlined them.
    target_compile_options(bench_${module} PRIVATE ${${module}}
      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endforeach()
endif()

find_path(XSMM_INCLUDE_DIR libxsmm.h)
find_library(XSMM_LIBRARY xsmm)
find_library(XSMM_NOBLAS_LIBRARY xsmmnoblas)
if(XSMM_INCLUDE_DIR AND XSMM_LIBRARY AND XSMM_NOBLAS_LIBRARY)
  bench_module(xsmm native/xsmm.cpp)
  target_include_directories(bench_xsmm SYSTEM PRIVATE ${XSMM_INCLUDE_DIR})
  target_link_libraries(bench_xsmm PRIVATE
    ${XSMM_LIBRARY} ${XSMM_NOBLAS_LIBRARY} OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
endif()
