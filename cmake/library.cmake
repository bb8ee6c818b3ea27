# The shared library matloom::matloom and its CMake package. C++ programs, the BLAS drop-in and the
# Python extension all call this one library, so a process has one thread pool. The CUDA runtime is
# linked into it, so its users need no CUDA toolkit.
include(CMakePackageConfigHelpers)

# The headers alone, which are all that tiles need.
add_library(matloom_tile INTERFACE)
add_library(matloom::tile ALIAS matloom_tile)
set_target_properties(matloom_tile PROPERTIES EXPORT_NAME tile)
target_compile_features(matloom_tile INTERFACE cxx_std_20)
target_include_directories(matloom_tile INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# Public structs cross the boundary by their layout: a release that changes one raises this number.
set(soversion 1)

# exports.cmake tells by visibility what is public and what is for the Python extension. It reads
# machine code, which objects lack under link-time optimisation.
set_target_properties(matloom_internal PROPERTIES
  CXX_VISIBILITY_PRESET protected INTERPROCEDURAL_OPTIMIZATION OFF)
if(CMAKE_CXX_FLAGS MATCHES "-flto")
  target_compile_options(matloom_internal PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-lto>)
endif()
set(exports ${PROJECT_BINARY_DIR}/exports.map)
add_custom_command(OUTPUT ${exports}
  COMMAND ${CMAKE_COMMAND} -DARCHIVE=$<TARGET_FILE:matloom_internal> -DOUTPUT=${exports}
    -DREADELF=${CMAKE_READELF} -DVERSION=${PROJECT_VERSION} -DSOVERSION=${soversion}
    -P ${CMAKE_CURRENT_LIST_DIR}/exports.cmake
  DEPENDS matloom_internal ${CMAKE_CURRENT_LIST_DIR}/exports.cmake
  VERBATIM)

add_library(matloom SHARED ${exports})
add_library(matloom::matloom ALIAS matloom)
target_link_libraries(matloom PUBLIC matloom_tile PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,matloom_internal>)
# Worker threads outlive a dlclose, so the library is never unloaded.
target_link_options(matloom PRIVATE
  LINKER:-z,nodelete LINKER:-Bsymbolic-functions LINKER:--no-undefined LINKER:--version-script=${exports})
set_target_properties(matloom PROPERTIES
  LINKER_LANGUAGE CXX SOVERSION ${soversion} LINK_DEPENDS ${exports})

if(SKBUILD)
  # A wheel holds no symbolic links, and would get a copy of the library for each. So there is one
  # file, and for -lmatloom a linker script that names it.
  install(TARGETS matloom EXPORT matloom LIBRARY NAMELINK_SKIP)
  file(GENERATE OUTPUT wheel/libmatloom.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:matloom>)\n")
  install(FILES ${PROJECT_BINARY_DIR}/wheel/libmatloom.so TYPE LIB)
else()
  set_target_properties(matloom PROPERTIES VERSION ${PROJECT_VERSION})
  install(TARGETS matloom EXPORT matloom)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/matloom)
install(TARGETS matloom_tile EXPORT matloom)
install(DIRECTORY include/matloom TYPE INCLUDE)
install(EXPORT matloom NAMESPACE matloom:: FILE matloomConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(matloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/matloomConfigVersion.cmake DESTINATION ${package_dir})
