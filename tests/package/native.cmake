# What MATLOOM_NATIVE chooses for hardware that this machine need not have.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/native.cmake)

function(expect_for_cpu name expected)
  execute_process(COMMAND ${COMPILER} -march=${name} -x c++ -dM -E /dev/null
    OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  matloom_native_isas(chosen "${macros}")
  if(NOT chosen STREQUAL expected)
    message(SEND_ERROR "a ${name} would get ${chosen}, not ${expected}")
  endif()
endfunction()

expect_for_cpu(sandybridge portable)
expect_for_cpu(znver3 avx2)
expect_for_cpu(alderlake "avx2;avx2_vnni")
expect_for_cpu(skylake-avx512 avx512)
expect_for_cpu(icelake-server "avx512;avx512_vnni")
expect_for_cpu(cooperlake "avx512;avx512_vnni;avx512_bf16")
expect_for_cpu(sapphirerapids "avx512;avx512_vnni;avx512_bf16;amx")

function(expect_for_cards cards expected)
  matloom_native_architectures(chosen "${cards}" "compute_61\ncompute_75\ncompute_86\ncompute_90\n")
  if(NOT chosen STREQUAL expected)
    message(SEND_ERROR "the cards ${cards} would get '${chosen}', not '${expected}'")
  endif()
endfunction()

expect_for_cards("" "")
expect_for_cards("9.0\n9.0\n" 90-real)
expect_for_cards("8.6\n7.5\n" "86-real;75-real")
expect_for_cards("12.0\n" 90-virtual)
expect_for_cards("6.1\n7.0\n" "")
