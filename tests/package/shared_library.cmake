# The shared library must load on a machine without a CUDA driver or toolkit, and must export nothing
# of its insides or of the CUDA runtime within it.
execute_process(COMMAND ${READELF} --dynamic ${LIBRARY}
  OUTPUT_VARIABLE dynamic COMMAND_ERROR_IS_FATAL ANY)
if(NOT dynamic MATCHES "\\[libc\\.so" OR dynamic MATCHES "\\[lib(cu|nv|gomp)")
  message(FATAL_ERROR "unexpected dependencies:\n${dynamic}")
endif()

execute_process(COMMAND ${NM} --dynamic --demangle --defined-only ${LIBRARY}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "matloom::matmul" OR symbols MATCHES " (matloom::(cpu|cuda)::|_*cuda)")
  message(FATAL_ERROR "unexpected exports:\n${symbols}")
endif()
