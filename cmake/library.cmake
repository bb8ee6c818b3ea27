# The shared library matloom::matloom and its CMake package. The CUDA runtime is linked into it, so
# its users need no CUDA toolkit.
include(CMakePackageConfigHelpers)

# The headers alone, which are all that tiles need.
add_library(matloom_tile INTERFACE)
add_library(matloom::tile ALIAS matloom_tile)
set_target_properties(matloom_tile PROPERTIES EXPORT_NAME tile)
target_compile_features(matloom_tile INTERFACE cxx_std_20)
target_include_directories(matloom_tile INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

add_library(matloom SHARED src/runtime/matmul.cpp src/runtime/plan.cpp src/runtime/queue.cpp src/runtime/sparse_matrix.cpp src/runtime/tile_shapes.cpp)
add_library(matloom::matloom ALIAS matloom)
target_link_libraries(matloom PRIVATE matloom_internal)
# Worker threads outlive a dlclose, so the library is never unloaded.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(matloom PRIVATE
  LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:--version-script=${exports})
target_link_libraries(matloom PUBLIC matloom_tile)
# Public structs cross the boundary by their layout: a release that changes one raises SOVERSION.
set_target_properties(matloom PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/matloom)
install(TARGETS matloom matloom_tile EXPORT matloom)
install(DIRECTORY include/matloom TYPE INCLUDE)
install(EXPORT matloom NAMESPACE matloom:: FILE matloomConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(matloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/matloomConfigVersion.cmake DESTINATION ${package_dir})
