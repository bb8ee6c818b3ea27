# The header-only tiles. No program here needs a shared library of ours, so each can be copied to a
# machine with AMX or a GPU.
add_library(matloom_tile_checks STATIC matrix.cpp verify.cpp)
target_include_directories(matloom_tile_checks PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_options(matloom_tile_checks PRIVATE -O1)
target_link_libraries(matloom_tile_checks PUBLIC GTest::gtest)

add_executable(matloom_tile_tests emulated_test.cpp table_test.cpp)
target_compile_options(matloom_tile_tests PRIVATE -O0)
target_link_libraries(matloom_tile_tests PRIVATE matloom_tile_checks GTest::gtest_main)
add_test(NAME tile_unit COMMAND matloom_tile_tests --gtest_brief=1)

# The optimiser may break inline assembly that does not declare all it touches. Other processors have
# none of that, and under a sanitizer optimising takes minutes.
add_executable(matloom_tile_amx_tests amx_registers_test.cpp amx_rows_test.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MATLOOM_SANITIZE)
  target_compile_options(matloom_tile_amx_tests PRIVATE -O2)
else()
  target_compile_options(matloom_tile_amx_tests PRIVATE -O0)
endif()
target_link_libraries(matloom_tile_amx_tests PRIVATE matloom_tile_checks matloom_internal)
add_test(NAME tile_unit_emulated_amx COMMAND matloom_tile_amx_tests --gtest_brief=1)
set_tests_properties(tile_unit tile_unit_emulated_amx PROPERTIES ENVIRONMENT MATLOOM_ISA=portable)
add_test(NAME tile_amx COMMAND matloom_tile_amx_tests --hardware --gtest_brief=1)
set_tests_properties(tile_amx PROPERTIES SKIP_RETURN_CODE 77)

if(TARGET CUDA::cudart_static)
  add_executable(matloom_tile_gpu_tests gpu.cu gpu_test.cpp ../support/main.cpp)
  set_target_properties(matloom_tile_gpu_tests PROPERTIES
    CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_RUNTIME_LIBRARY Static)
  target_compile_options(matloom_tile_gpu_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(matloom_tile_gpu_tests PRIVATE matloom_tile_checks)
  add_test(NAME tile_cuda_host COMMAND matloom_tile_gpu_tests --gtest_brief=1 --gtest_filter=-Gpu.*)
  add_test(NAME tile_cuda COMMAND matloom_tile_gpu_tests --gtest_brief=1 --gtest_filter=Gpu.*)
  set_tests_properties(tile_cuda PROPERTIES SKIP_RETURN_CODE 77)
endif()

include(${PROJECT_SOURCE_DIR}/examples/tiles/compilers.cmake)
# Lists tests as skipped. With MATLOOM_TEST_ALL=1 they fail instead, if their platform is `wanted`.
function(add_skipped_tests wanted)
  set(status 77)
  if(wanted)
    set(status "$((MATLOOM_TEST_ALL ? 1 : 77))")
  endif()
  foreach(name IN LISTS ARGN)
    add_test(NAME ${name} COMMAND sh -c "exit ${status}")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

if(sycl_command)
  set(kernels libmatloom_tile_sycl.so)
  build_with(${kernels} sycl.cpp ${sycl_command} -fPIC -shared -Wl,-soname,${kernels})
  add_executable(matloom_tile_sycl_tests sycl_test.cpp ../support/main.cpp)
  add_dependencies(matloom_tile_sycl_tests build_${kernels})
  target_compile_options(matloom_tile_sycl_tests PRIVATE -O0)
  target_link_libraries(matloom_tile_sycl_tests PRIVATE matloom_tile_checks ${CMAKE_CURRENT_BINARY_DIR}/${kernels})
  add_test(NAME tile_sycl COMMAND matloom_tile_sycl_tests --gtest_brief=1 --gtest_filter=Sycl.*)
  add_test(NAME tile_joint_matrix COMMAND matloom_tile_sycl_tests --gtest_brief=1 --gtest_filter=JointMatrix.*)
  set_tests_properties(tile_sycl tile_joint_matrix PROPERTIES SKIP_RETURN_CODE 77)
else()
  add_skipped_tests(${MATLOOM_SYCL} tile_sycl tile_joint_matrix)
endif()

# AMD's tiles are compiled for each chip.
foreach(chip gfx90a gfx942 gfx1100 gfx1201)
  if(hip_command)
    build_with(${chip}.s hip.cpp ${hip_command} -O1 --offload-arch=${chip} --cuda-device-only -S
      -Wno-unused-command-line-argument)
    add_test(NAME tile_hip_${chip} COMMAND ${CMAKE_COMMAND} -DCHIP=${chip}
      -DFILE=${CMAKE_CURRENT_BINARY_DIR}/${chip}.s -P ${CMAKE_CURRENT_SOURCE_DIR}/hip_instructions.cmake)
  else()
    add_skipped_tests(${MATLOOM_HIP} tile_hip_${chip})
  endif()
endforeach()

set(compile ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
  ${CMAKE_CURRENT_SOURCE_DIR}/refused.cpp)
add_test(NAME tile_compiles COMMAND ${compile})

# The message must be on the line of the error, since compilers also quote source lines.
function(add_refusal name message)
  string(TOUPPER ${name} macro)
  add_test(NAME tile_refuses_${name} COMMAND ${compile} -D${macro})
  set_tests_properties(tile_refuses_${name} PROPERTIES
    ENVIRONMENT LC_ALL=C PASS_REGULAR_EXPRESSION "error: static.assert[^\n]*matloom: ${message}")
endfunction()

add_refusal(operand_types "this architecture does not multiply these types of A and B")
add_refusal(sum_types "this architecture does not sum these A and B in these types of C and D")
add_refusal(size_m "this architecture has no tile with this M for these types")
add_refusal(size_n "this architecture has no tile with this N for these types and this M")
add_refusal(size_k "this architecture has no tile with this K for these types, M and N")
add_refusal(some_sizes "give all of M, N and K, or none of them")
add_refusal(tile_type "this architecture has no tile of this type for this use")
add_refusal(tile_shape "this architecture has no tile of this shape for this type and use")
add_refusal(negative_slot "a tile's slot may not be negative")
add_refusal(empty_grid "a grid has at least one tile each way")
add_refusal(mad_uses "mad takes an accumulator, an A, a B and an accumulator")
add_refusal(mad_archs "mad takes tiles of one architecture")
add_refusal(mad_shapes "the shapes of mad's tiles do not fit together")
add_refusal(mad_types "this architecture does not multiply these types of A and B")
add_refusal(apply_returns "apply's function assigns to its argument and returns nothing")
add_refusal(copy_archs "copy takes tiles of one architecture and one shape")
add_refusal(copy_shapes "copy takes tiles of one architecture and one shape")
