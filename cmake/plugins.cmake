# The plug-ins: shared libraries beside libmatloom.so, which opens them at first use. Each has a
# compiler that CMake does not know as a language, so it is built by custom commands.

# The library's own folder is where it looks for them.
set_target_properties(matloom PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN")
# Test programs hold a copy of the library, and so look for themselves.
if(MATLOOM_TESTS)
  target_link_options(matloom_internal INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:-rpath,${PROJECT_BINARY_DIR}>)
endif()
add_custom_target(matloom_plugins ALL)

# What every plug-in's compiler is given.
set(matloom_plugin_flags -std=c++20 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -ffp-contract=off
  -fno-strict-aliasing -Wall -Wextra -Wno-sign-compare -Wno-pass-failed -DNDEBUG
  "-DMATLOOM_VERSION=\"${PROJECT_VERSION}\"" -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)
if(MATLOOM_WERROR)
  list(APPEND matloom_plugin_flags -Werror)
endif()

# Stops if `option` is ON. For AUTO it only says what the part `needs`.
function(matloom_missing option title needs)
  string(TOUPPER "${${option}}" wanted)
  if(NOT wanted STREQUAL "AUTO")
    message(FATAL_ERROR "${option}=${${option}} needs ${needs}")
  endif()
  message(STATUS "matloom: building without ${title}, which needs ${needs}")
endfunction()

# matloom_compile(LIST NAME SOURCES ... COMMAND COMPILER FLAGS...) compiles the sources as one file,
# since they share most of their templates, and appends the object to the variable LIST.
function(matloom_compile list name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;COMMAND")
  set(base ${CMAKE_CURRENT_BINARY_DIR}/objects/${name})
  set(lines "")
  foreach(source IN LISTS arg_SOURCES)
    # Relative paths let ccache serve another checkout.
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
    string(APPEND lines "#include \"${source}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${base}.cpp CONTENT "${lines}")
  add_custom_command(OUTPUT ${base}.o
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${arg_COMMAND} -MD -MF ${base}.d -c ${base}.cpp -o ${base}.o
    DEPENDS ${base}.cpp DEPFILE ${base}.d COMMENT "Building ${name}" VERBATIM)
  set(${list} ${${list}} ${base}.o PARENT_SCOPE)
endfunction()

# matloom_add_plugin(NAME OBJECTS ... COMMAND LINKER FLAGS... [LIBRARIES ...] [DEPENDS ...]) links and
# installs libmatloom_NAME.so, as the target matloom_NAME, and tells the registry of devices of it.
function(matloom_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OBJECTS;COMMAND;LIBRARIES;DEPENDS")
  set(file libmatloom_${name}.so)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/${file}
    COMMAND ${arg_COMMAND} -shared ${arg_OBJECTS} -o ${PROJECT_BINARY_DIR}/${file} -Wl,-soname,${file}
      -Wl,-z,nodelete "-Wl,-rpath,$ORIGIN" $<TARGET_FILE:matloom> ${arg_LIBRARIES}
    DEPENDS ${arg_OBJECTS} ${arg_DEPENDS} COMMENT "Linking ${file}" VERBATIM)
  add_custom_target(matloom_${name} DEPENDS ${PROJECT_BINARY_DIR}/${file})
  add_dependencies(matloom_${name} matloom)
  add_dependencies(matloom_plugins matloom_${name})
  install(PROGRAMS ${PROJECT_BINARY_DIR}/${file} TYPE LIB)
  string(TOUPPER ${name} upper)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/runtime/devices.cpp TARGET_DIRECTORY matloom_internal
    APPEND PROPERTY COMPILE_DEFINITIONS MATLOOM_${upper}_FILE="${file}")
endfunction()

if(MATLOOM_SYCL)
  add_subdirectory(src/platforms/sycl)
endif()
if(MATLOOM_HIP)
  add_subdirectory(src/platforms/hip)
endif()
