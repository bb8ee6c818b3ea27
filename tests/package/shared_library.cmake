# The shared library must load on a machine without a CUDA driver or toolkit, and must export nothing
# of its insides or of the CUDA runtime within it.
execute_process(COMMAND ${READELF} --dynamic ${LIBRARY}
  OUTPUT_VARIABLE dynamic COMMAND_ERROR_IS_FATAL ANY)
if(NOT dynamic MATCHES "\\[libc\\.so" OR dynamic MATCHES "\\[lib(cu|nv|gomp)")
  message(FATAL_ERROR "unexpected dependencies:\n${dynamic}")
endif()

execute_process(COMMAND ${NM} --dynamic --demangle --defined-only ${LIBRARY}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
set(functions "matmul|plan|tile_shapes|[gs]et_num_threads|describe_machine")
set(classes "Plan|SparseMatrix|Queue|Event")
string(REGEX REPLACE "[0-9a-f]+ T matloom::((${functions})[[(]|(${classes})::)[^\n]*\n" "" others "${symbols}")
string(REGEX REPLACE "[0-9a-f]+ [VDR] [a-z ]+ for matloom::Error\n" "" others "${others}")
if(NOT symbols MATCHES "matloom::matmul" OR NOT others STREQUAL "")
  message(FATAL_ERROR "unexpected exports:\n${others}")
endif()
