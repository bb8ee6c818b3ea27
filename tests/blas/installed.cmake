# Builds examples/blas against the library that is installed in PREFIX, and runs gram as it is,
# preloaded and linked. Given BUILD instead, it first installs that and moves the installed tree.
function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${WORK})
if(BUILD)
  set(PREFIX ${WORK}/moved)
  run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/installed)
  file(RENAME ${WORK}/installed ${PREFIX})
endif()
run(${CMAKE_COMMAND} -S ${EXAMPLES} -B ${WORK}/build -G ${GENERATOR}
  -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_PREFIX_PATH=${PREFIX})
run(${CMAKE_COMMAND} --build ${WORK}/build --target gram gram_linked)

function(expect program preload wanted_log)
  set(ENV{MATLOOM_VERBOSE} 1)
  set(ENV{LD_PRELOAD} "${preload}")
  execute_process(COMMAND ${WORK}/build/${program}
    OUTPUT_VARIABLE output ERROR_VARIABLE log COMMAND_ERROR_IS_FATAL ANY)
  if(NOT output STREQUAL "A @ A.T: 14 32 32 77\nsum of squares: 91\n" OR NOT log MATCHES "${wanted_log}")
    message(FATAL_ERROR "${program}, with LD_PRELOAD='${preload}', printed:\n${output}${log}")
  endif()
endfunction()

set(one_call "^matloom: f64 @ f64 -> f64, M=2 N=2 K=3[^\n]*\n$")
expect(gram "" "^$")
expect(gram ${PREFIX}/${LIBDIR}/libmatloom_blas.so "${one_call}")
expect(gram_linked "" "${one_call}")
