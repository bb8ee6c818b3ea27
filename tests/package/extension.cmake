# The Python extension must find in libmatloom.so all that it calls, and must hold no second copy of
# a variable of the library. Such a copy comes from a header: an inline variable, or a static in an
# inline function. To cure it, move the variable to a source file.
cmake_minimum_required(VERSION 3.25)

function(symbol_table result)
  execute_process(COMMAND ${READELF} --wide --syms ${ARGN}
    OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${table}" PARENT_SCOPE)
endfunction()

# The linker gives a version to each symbol that it has found in the library.
symbol_table(table ${EXTENSION})
string(REGEX MATCHALL "UND _Z[A-Z]+7matloom[^@\n]*\n" missing "${table}")
if(missing OR NOT table MATCHES "UND [^\n]*@MATLOOM_PRIVATE")
  message(FATAL_ERROR "the extension is not linked to the library's insides:\n" ${missing})
endif()

# Each variable from a header has a section of its own, whose name tells whether it can be written.
function(shared_variables result)
  execute_process(COMMAND ${READELF} --wide --sections ${ARGN}
    OUTPUT_VARIABLE sections COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " \\.t?(bss|data(\\.rel|\\.rel\\.local)?)\\._ZZ?NK?7matloom[^ ]*" found "${sections}")
  set(${result} ${found} PARENT_SCOPE)
endfunction()

shared_variables(in_library ${ARCHIVE})
list(FILTER OBJECTS EXCLUDE REGEX "cmake_pch")
shared_variables(in_extension ${OBJECTS})
foreach(variable IN LISTS in_extension)
  if(variable IN_LIST in_library)
    message(SEND_ERROR "the extension and the library each have their own${variable}")
  endif()
endforeach()
