# Programs that know nothing of matloom, each built as it is and as NAME_linked, with the drop-in:
#   cmake -S examples/blas -B build/blas -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/blas
cmake_minimum_required(VERSION 3.25)
project(matloom_blas_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(matloom REQUIRED)
endif()

function(add_example name library)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  add_executable(${name}_linked ${name}.cpp)
  target_link_libraries(${name}_linked PRIVATE matloom::blas ${library})
endfunction()

find_library(BLAS_LIBRARY NAMES blas openblas)
find_path(CBLAS_INCLUDE_DIR cblas.h)
if(BLAS_LIBRARY AND CBLAS_INCLUDE_DIR)
  include_directories(SYSTEM ${CBLAS_INCLUDE_DIR})
  add_example(gram ${BLAS_LIBRARY})
endif()

find_library(SCALAPACK_LIBRARY NAMES scalapack-openmpi)
if(SCALAPACK_LIBRARY)
  add_example(pdgemm ${SCALAPACK_LIBRARY})
endif()
