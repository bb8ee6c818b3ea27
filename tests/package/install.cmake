# Installs the library, moves the installed tree, and builds and runs examples/ against it.
function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/installed)
file(RENAME ${WORK}/installed ${WORK}/moved)
run(${CMAKE_COMMAND} -S ${EXAMPLES} -B ${WORK}/build -G ${GENERATOR}
  -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS}
  -DCMAKE_PREFIX_PATH=${WORK}/moved -DMATLOOM_SYCL=OFF -DMATLOOM_HIP=OFF)  # the main build has those
run(${CMAKE_COMMAND} --build ${WORK}/build)

execute_process(COMMAND ${WORK}/build/multiply OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
if(NOT output MATCHES
    "A @ A.T: 14 32 32 77\nhalf of it: 7 16 16 38.5\nS @ A: 8 10 12 0 0 0 -1 -2 -3\nrefused: ")
  message(FATAL_ERROR "the example printed:\n${output}")
endif()
