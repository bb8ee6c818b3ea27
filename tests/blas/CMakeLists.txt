# The BLAS drop-in: alone, ahead of another BLAS, under netlib's testers and under ScaLAPACK.
if(CMAKE_CROSSCOMPILING)
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/blas examples)
set(drop_in $<TARGET_FILE:matloom_blas>)

# Adds a test that runs SCRIPT.cmake, or is skipped if the variable `lacking` gives a reason.
function(add_blas_test name script)
  if(lacking)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs ${lacking}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} ${ARGN} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}
      -P ${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake)
  endif()
endfunction()

# Sets `lacking` unless all the named variables are set. A sanitizer's runtime must be loaded first,
# which rules out both preloading and the programs of others.
function(require packages)
  set(lacking "" PARENT_SCOPE)
  foreach(variable IN LISTS ARGN)
    if(NOT ${variable})
      set(lacking "${packages}" PARENT_SCOPE)
      if("$ENV{MATLOOM_TEST_ALL}" AND NOT MATLOOM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
        message(SEND_ERROR "MATLOOM_TEST_ALL is set, but a test needs ${packages}")
      endif()
    endif()
  endforeach()
  if(MATLOOM_SANITIZE)
    set(lacking "a build without sanitizers" PARENT_SCOPE)
  endif()
endfunction()

add_blas_test(blas_exports exports -DLIBRARY=${drop_in} -DNM=${CMAKE_NM})

add_executable(matloom_blas_tests process_test.cpp values_test.cpp)
target_compile_options(matloom_blas_tests PRIVATE -O0)
target_link_libraries(matloom_blas_tests PRIVATE matloom::blas matloom::matloom GTest::gtest_main)
add_test(NAME blas COMMAND matloom_blas_tests --gtest_brief=1)
set_tests_properties(blas PROPERTIES ENVIRONMENT "MATLOOM_NUM_THREADS=2;MATLOOM_VERBOSE=0")

# Where there is another BLAS, its handlers must lose to the program's.
function(add_handler_test name expected)
  add_executable(${name} handlers.cpp)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default)
  target_link_libraries(${name} PRIVATE matloom::blas)
  if(BLAS_LIBRARY)
    target_link_options(${name} PRIVATE LINKER:--no-as-needed)
    target_link_libraries(${name} PRIVATE ${BLAS_LIBRARY})
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "^${expected} C=7\n$")
endfunction()

set(to_cblas "cblas_xerbla.cblas_dgemm,4. cblas_xerbla.cblas_dgemm,9.")
set(to_fortran "xerbla.DGEMM ,13.")
add_handler_test(blas_both_handlers "${to_cblas} ${to_fortran}" OWN_XERBLA OWN_CBLAS_XERBLA)
add_handler_test(blas_cblas_handler "${to_cblas}" OWN_CBLAS_XERBLA)
add_handler_test(blas_fortran_handler "xerbla.DGEMM ,4. xerbla.DGEMM ,10. ${to_fortran}" OWN_XERBLA)

find_library(OPENBLAS_LIBRARY openblas)
require("libopenblas-dev" OPENBLAS_LIBRARY)
if(lacking)
  add_blas_test(blas_like_openblas "")
else()
  add_executable(matloom_openblas_tests openblas_test.cpp)
  target_compile_options(matloom_openblas_tests PRIVATE -O0)
  target_compile_definitions(matloom_openblas_tests PRIVATE OPENBLAS="${OPENBLAS_LIBRARY}")
  target_link_options(matloom_openblas_tests PRIVATE LINKER:--no-as-needed)
  target_link_libraries(matloom_openblas_tests
    PRIVATE matloom::blas ${OPENBLAS_LIBRARY} GTest::gtest_main ${CMAKE_DL_LIBS})
  add_test(NAME blas_like_openblas COMMAND matloom_openblas_tests --gtest_brief=1)
endif()

require("libblas-dev" BLAS_LIBRARY CBLAS_INCLUDE_DIR)
add_blas_test(blas_installed installed
  -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLES=${PROJECT_SOURCE_DIR}/examples/blas
  -DLIBDIR=${CMAKE_INSTALL_LIBDIR} -DGENERATOR=${CMAKE_GENERATOR} -DMAKE=${CMAKE_MAKE_PROGRAM}
  -DCOMPILER=${CMAKE_CXX_COMPILER})

# The tests named *_notices_* show that a check can fail: they pass on its complaint.
add_library(matloom_blas_faulty MODULE faulty.cpp)
target_link_libraries(matloom_blas_faulty PRIVATE matloom::tile ${CMAKE_DL_LIBS})
set(faulty $<TARGET_FILE:matloom_blas_faulty>:${drop_in})
function(add_failing_test name complaint)
  add_blas_test(${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${complaint}")
endfunction()

set(testers /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas)
find_program(NETLIB_TESTER xblat3d PATHS ${testers} NO_DEFAULT_PATH)
find_file(NETLIB_BLAS libblas.so.3 PATHS ${testers} NO_DEFAULT_PATH)
require("libblas-test and libblas3" NETLIB_TESTER NETLIB_BLAS)
set(netlib netlib -DTESTERS=${testers})
set(small -DSIZES=0,1,2,3,5,9)
set(large -DSIZES=7,16,33,65)  # the testers' arrays hold no more
foreach(form fortran cblas)
  foreach(type s d c z)
    foreach(sizes small large)
      add_blas_test(netlib_${form}_${type}_${sizes} ${netlib}
        -DFORM=${form} -DTYPE=${type} ${${sizes}} -DPRELOAD=${drop_in})
    endforeach()
  endforeach()
endforeach()
list(APPEND netlib -DFORM=fortran -DTYPE=d ${small})
add_failing_test(netlib_notices_a_fault "DGEMM[^\n]*(SUSPECT|FAILED)" ${netlib} -DPRELOAD=${faulty})
add_failing_test(netlib_notices_our_absence " 0 calls reached matloom" ${netlib} -DPRELOAD=)

find_program(OPENMPI_RUN mpirun.openmpi)
find_program(IP_COMMAND ip PATHS /usr/sbin /sbin)
require("libscalapack-openmpi-dev, openmpi-bin and iproute2" SCALAPACK_LIBRARY OPENMPI_RUN IP_COMMAND)
if(NOT lacking)
  execute_process(COMMAND unshare --net ${IP_COMMAND} link set lo up
    RESULT_VARIABLE refused ERROR_QUIET)
  if(refused)
    set(lacking "permission for `unshare --net`, to keep mpirun's listener off the network")
  endif()
endif()
set(scalapack scalapack -DMPIRUN=${OPENMPI_RUN} -DIP=${IP_COMMAND})
set(unchanged -DPROGRAM=$<TARGET_FILE:pdgemm>)
add_blas_test(scalapack_linked ${scalapack} -DPROGRAM=$<TARGET_FILE:pdgemm_linked> -DPRELOAD=)
add_blas_test(scalapack_preloaded ${scalapack} ${unchanged} -DPRELOAD=${drop_in})
add_failing_test(scalapack_notices_a_fault "WRONG" ${scalapack} ${unchanged} -DPRELOAD=${faulty})
add_failing_test(scalapack_notices_our_absence "did not reach matloom" ${scalapack} ${unchanged}
  -DPRELOAD=)
