# Runs one of netlib's level-3 testers with PRELOAD, on the routines that the drop-in has. A tester
# exits with 0 whatever it finds, so its report is read. MATLOOM_VERBOSE must count exactly the calls
# that are no quick return, which shows that all of them came to us.
#
# Takes TESTERS (their folder), TYPE (s, d, c or z), FORM (fortran or cblas), SIZES, PRELOAD and WORK.
set(routines gemm syrk)
if(TYPE MATCHES "[cz]")
  list(APPEND routines herk)
endif()
if(FORM STREQUAL "fortran")
  set(tester xblat3${TYPE})
  set(settings ${TYPE}blat3.in)
  set(prefix ${TYPE})
  set(passes "computational")
else()
  set(tester x${TYPE}cblat3)
  set(settings ${TYPE}in3)
  set(prefix cblas_${TYPE})
  set(passes "column-major computational" "row-major +computational")
endif()

string(REPLACE "," ";" sizes ${SIZES})
list(LENGTH sizes all)
file(READ ${TESTERS}/${settings} input)
string(REGEX REPLACE "[^\n]*NUMBER OF VALUES OF N\n[^\n]*" "${all}\n${SIZES}" input "${input}")
string(REGEX REPLACE "(mm|sm|2k|MM|SM|2K)( +)T " "\\1\\2F " input "${input}")
string(REGEX REPLACE "(gemm|GEMM)( +)F " "\\1\\2T " input "${input}")
file(REMOVE_RECURSE ${WORK})
file(WRITE ${WORK}/input "${input}")

# The testers need the reference BLAS, which lies beside them, whichever one the system prefers.
set(ENV{LD_LIBRARY_PATH} ${TESTERS})
set(ENV{LD_PRELOAD} "${PRELOAD}")
set(ENV{MATLOOM_VERBOSE} 1)
execute_process(COMMAND ${TESTERS}/${tester} WORKING_DIRECTORY ${WORK} INPUT_FILE ${WORK}/input
  OUTPUT_VARIABLE report ERROR_FILE ${WORK}/calls COMMAND_ERROR_IS_FATAL ANY)
if(FORM STREQUAL "fortran")
  file(READ ${WORK}/${TYPE}blat3.out summary)
  string(APPEND report "${summary}")
endif()

string(TOLOWER "${report}" verdicts)
foreach(routine IN LISTS routines)
  foreach(pass "tests of error-exits" ${passes})
    if(NOT verdicts MATCHES "${prefix}${routine} +passed the ${pass}" OR verdicts MATCHES "\\*\\*\\*")
      message(FATAL_ERROR "the tester found a fault:\n${report}")
    endif()
  endforeach()
endforeach()

# Each size is tried as M, N and K, with three alphas and three betas. The quick returns are for an
# empty C, and for beta = 1 where K or alpha is 0.
list(REMOVE_ITEM sizes 0)
list(LENGTH sizes positive)
list(LENGTH passes layouts)
if(TYPE MATCHES "[cz]")
  set(updates "2 * 2 * 2")  # syrk and herk, triangles, transpositions
else()
  set(updates "2 * 3")
endif()
math(EXPR expected
  "${layouts} * (9 * ${positive} + ${updates}) * ${positive} * (6 * ${all} + 2 * ${positive})")
file(STRINGS ${WORK}/calls calls REGEX "^matloom: .* -> ")
list(LENGTH calls count)
if(NOT count EQUAL expected)
  message(FATAL_ERROR "${count} calls reached matloom, not ${expected}")
endif()
file(REMOVE_RECURSE ${WORK})
message(STATUS "passed, with ${count} calls to matloom")
