# The extension matloom._core. Outside a wheel the whole package is laid out in the build folder, so
# that PYTHONPATH=BUILD/python imports it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(matloom_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(matloom_python PRIVATE src)
target_precompile_headers(matloom_python PRIVATE <nanobind/nanobind.h> <complex> <memory> <sstream>)
# It sees the library's private headers, and calls them in libmatloom.so.
target_include_directories(matloom_python PRIVATE
  $<TARGET_PROPERTY:matloom_internal,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(matloom_python PRIVATE
  $<TARGET_PROPERTY:matloom_internal,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(matloom_python PRIVATE
  matloom_selftest matloom Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
# The older kind of search path goes before LD_LIBRARY_PATH, which may name another libmatloom.so.
target_link_options(matloom_python PRIVATE LINKER:--version-script=${exports} LINKER:--disable-new-dtags)
set_target_properties(matloom_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY matloom LINK_DEPENDS ${exports}
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

if(SKBUILD)
  install(TARGETS matloom_python LIBRARY DESTINATION .)
else()
  file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
    matloom/*.py matloom/*.pyi matloom/py.typed)
  foreach(file IN LISTS package_files)
    configure_file(${file} ${file} COPYONLY)
  endforeach()
  # All that the Python tests use, so that they can run while the C++ tests are built.
  add_custom_target(for_pytest)
  add_dependencies(for_pytest matloom_python matloom_blas matloom_plugins)
  if(MATLOOM_BENCH)
    add_dependencies(for_pytest bench)
  endif()
endif()
