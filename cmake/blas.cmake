# The BLAS drop-in, matloom::blas. It calls libmatloom.so, so that a process with both has one thread
# pool, and finds it in its own folder, so that preloading takes one path.
add_library(matloom_blas SHARED
  src/blas/cblas.cpp
  src/blas/fortran.cpp
  src/blas/matrix.cpp
  src/blas/products.cpp
  src/blas/report.cpp)
add_library(matloom::blas ALIAS matloom_blas)
target_include_directories(matloom_blas PRIVATE src)
target_link_libraries(matloom_blas PRIVATE matloom ${CMAKE_DL_LIBS})

set(blas_exports ${PROJECT_SOURCE_DIR}/src/blas/exports.map)
target_link_options(matloom_blas
  PRIVATE LINKER:--version-script=${blas_exports} LINKER:--no-undefined
  # Puts it ahead of every other library, and keeps it where only LAPACK or ScaLAPACK calls it.
  INTERFACE "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:matloom::blas>,--pop-state")
set_target_properties(matloom_blas PROPERTIES
  EXPORT_NAME blas
  BUILD_RPATH_USE_ORIGIN ON
  INSTALL_RPATH "$ORIGIN"
  LINK_DEPENDS ${blas_exports}
  SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT SKBUILD)  # a wheel would get one more copy
  set_target_properties(matloom_blas PROPERTIES VERSION ${PROJECT_VERSION})
endif()
install(TARGETS matloom_blas EXPORT matloom)
