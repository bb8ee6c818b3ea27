# A preloaded library overrides whatever it exports, so the drop-in exports its routines alone.
set(expected cherk_ zherk_ cblas_cherk cblas_zherk)
foreach(x s d c z)
  list(APPEND expected ${x}gemm_ ${x}syrk_ cblas_${x}gemm cblas_${x}syrk cblas_${x}gemm_batch_strided)
endforeach()
execute_process(COMMAND ${NM} --dynamic --defined-only --format=just-symbols ${LIBRARY}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" found "${symbols}")
list(SORT expected)
list(SORT found)
if(NOT found STREQUAL expected)
  message(FATAL_ERROR "unexpected exports:\n${symbols}")
endif()
