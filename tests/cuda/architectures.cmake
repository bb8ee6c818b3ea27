# The default architectures for the lists that three releases of nvcc print.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../src/platforms/cuda/architectures.cmake)

function(expect release known expected)
  list(TRANSFORM known PREPEND compute_)
  list(JOIN known "\n" listed)
  matloom_default_architectures(chosen "${listed}")
  if(NOT chosen STREQUAL expected)
    message(FATAL_ERROR "nvcc ${release} would build ${chosen}, not ${expected}")
  endif()
endfunction()

set(in_12 50 52 53 60 61 62 70 72 75 80 86 87 89 90)
expect(12.4 "${in_12}" "70-real;75-real;80-real;90")
expect(12.8 "${in_12};100;101;120" "70-real;75-real;80-real;90;100-real;120-real")
expect(13.0 "75;80;86;87;88;89;90;100;110;103;120;121" "75-real;80-real;90;100-real;120-real")
