# The vendor back end must never end up in matloom's own drop-in. The reference CBLAS is the hard
# case: it calls whichever dgemm_ the program has first.
cmake_minimum_required(VERSION 3.25)

function(run_example)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env MATLOOM_VERBOSE=1 ${ARGV} ${EXAMPLE}
    OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
  return(PROPAGATE output status)
endfunction()

# Under a system's name for its BLAS, as the alternatives system would link it.
set(link ${CMAKE_CURRENT_BINARY_DIR}/libblas.so.3)
file(CREATE_LINK ${DROP_IN} ${link} SYMBOLIC)
run_example(MATLOOM_CBLAS=${link})
if(NOT output MATCHES "is matloom's own drop-in")
  message(FATAL_ERROR "the drop-in was not refused:\n${output}")
endif()

file(GLOB reference /usr/lib/*/blas/libblas.so.3)
if(NOT reference)
  message("skipped: needs the reference BLAS (libblas3)")
  return()
endif()
list(GET reference 0 reference)
run_example(MATLOOM_CBLAS=${reference} LD_PRELOAD=${DROP_IN})
string(REGEX MATCHALL "matloom: [^\n]*" products "${output}")
if(NOT status EQUAL 0 OR NOT products MATCHES "^[^;]*vendor[^;]*$")
  message(FATAL_ERROR "expected one product, by the vendor:\n${output}")
endif()
