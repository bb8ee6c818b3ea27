# Runs PROGRAM, a build of examples/blas/pdgemm.cpp, on four local ranks with PRELOAD. Every rank
# must find its share right, and must have called matloom.
set(ENV{HWLOC_COMPONENTS} -gl,-opencl)  # they look for displays and devices
execute_process(
  # mpirun listens on every interface, whatever it is told, so it gets a network with only loopback.
  COMMAND unshare --net sh -c [["$0" link set lo up && exec "$@"]] ${IP}
    ${MPIRUN} -n 4 --host localhost:4 --oversubscribe --bind-to none --allow-run-as-root
    --timeout 120 --tag-output
    # The ranks reach mpirun over loopback.
    --mca plm isolated --mca oob_tcp_if_include lo
    # They reach each other through shared memory, in the way that needs no container permission.
    --mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism none
    --mca mpi_yield_when_idle 1
    -x LD_PRELOAD=${PRELOAD} -x MATLOOM_VERBOSE=1 -x MATLOOM_NUM_THREADS=1 -x OPENBLAS_NUM_THREADS=1
    ${PROGRAM}
  OUTPUT_VARIABLE output ERROR_VARIABLE log RESULT_VARIABLE status TIMEOUT 150)

foreach(rank RANGE 3)
  if(NOT status EQUAL 0 OR NOT output MATCHES "rank ${rank}: [1-9][0-9]* elements, all right")
    message(FATAL_ERROR "mpirun ended with ${status}:\n${output}${log}")
  endif()
  if(NOT log MATCHES ",${rank}\\]<stderr>:matloom: f64 @ f64")
    message(FATAL_ERROR "rank ${rank} did not reach matloom:\n${log}")
  endif()
endforeach()
message(STATUS "${output}")
