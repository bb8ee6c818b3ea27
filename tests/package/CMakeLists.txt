# Checks on what is built and installed, as opposed to what it computes.
function(add_script_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} "${ARGN}" -P ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cmake
    COMMAND_EXPAND_LISTS)
endfunction()

add_script_test(shared_library
  -DLIBRARY=$<TARGET_FILE:matloom> -DNM=${CMAKE_NM} -DREADELF=${CMAKE_READELF})

if(TARGET matloom_python)
  add_test(NAME extension COMMAND ${CMAKE_COMMAND} -DREADELF=${CMAKE_READELF}
    -DEXTENSION=$<TARGET_FILE:matloom_python> "-DOBJECTS=$<TARGET_OBJECTS:matloom_python>"
    -DARCHIVE=$<TARGET_FILE:matloom_internal> -P ${CMAKE_CURRENT_SOURCE_DIR}/extension.cmake)
endif()

if(NOT CMAKE_CROSSCOMPILING AND NOT MATLOOM_SANITIZE)
  add_script_test(install
    -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLES=${PROJECT_SOURCE_DIR}/examples
    -DWORK=${CMAKE_CURRENT_BINARY_DIR}/install -DGENERATOR=${CMAKE_GENERATOR}
    -DMAKE=${CMAKE_MAKE_PROGRAM} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS})
endif()

function(add_caller name)
  add_executable(${name} caller.cpp)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE matloom::matloom)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_caller(plain_caller)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_caller(avx2_caller -mavx2)
  add_script_test(native -DCOMPILER=${CMAKE_CXX_COMPILER})
  add_test(NAME isa_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
    "-DOBJECTS=$<TARGET_OBJECTS:matloom_isas>" -P ${CMAKE_CURRENT_SOURCE_DIR}/isa_symbols.cmake)
endif()
