# The shared library must load on a machine without a CUDA driver or toolkit, and must export nothing
# of the CUDA runtime within it. Its public symbols are those of the manual, with the two that
# <matloom/sycl.hpp> calls, and its insides have a version of their own.
execute_process(COMMAND ${READELF} --dynamic ${LIBRARY}
  OUTPUT_VARIABLE dynamic COMMAND_ERROR_IS_FATAL ANY)
if(NOT dynamic MATCHES "\\[libc\\.so" OR dynamic MATCHES "\\[lib(cu|nv|gomp)")
  message(FATAL_ERROR "unexpected dependencies:\n${dynamic}")
endif()

execute_process(COMMAND ${NM} --dynamic --demangle --defined-only ${LIBRARY}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
set(functions "(grouped_|sparse_|sampled_)?matmul|contract|plan|tile_shapes|[gs]et_num_threads|describe_machine|detail::(submit_to_sycl|sycl_device_of)")
set(classes "Plan|PackedMatrix|SparseMatrix|Queue|Event")
set(others "${symbols}")
foreach(expected
    "A MATLOOM_[^\n]*"
    "T matloom::((${functions})[[(]|(${classes})::)[^\n]*@@MATLOOM_1"
    "[VDR] [a-z ]+ for matloom::Error@@MATLOOM_1"
    ". [^\n]*matloom::[^\n]*@@MATLOOM_PRIVATE_[0-9.]+")
  string(REGEX REPLACE "[0-9a-f]+ ${expected}\n" "" others "${others}")
endforeach()
if(NOT symbols MATCHES "matloom::matmul[^\n]*@@MATLOOM_1\n" OR NOT others STREQUAL "")
  message(FATAL_ERROR "unexpected exports:\n${others}")
endif()
