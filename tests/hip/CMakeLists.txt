# Tests of the HIP plug-in, none of which needs a GPU. Its kernels run in the conformance suite's
# emulated chips.
add_test(NAME hip_architectures
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures.cmake)

# Lists tests as skipped. With MATLOOM_TEST_ALL=1 they fail instead, unless HIP is turned off.
function(skip_without needs)
  set(status 77)
  if(MATLOOM_HIP)
    set(status "$((MATLOOM_TEST_ALL ? 1 : 77))")
  endif()
  foreach(name IN LISTS ARGN)
    add_test(NAME ${name} COMMAND sh -c "echo \"It needs ${needs}\" && exit ${status}")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

if(NOT TARGET matloom_hip OR MATLOOM_SANITIZE)
  skip_without("the HIP plug-in, and no sanitizer" hip_machine_code hip_runtime hip_images hip_stand_in)
  return()
endif()
get_target_property(chips matloom_hip_host MATLOOM_CHIPS)
get_target_property(images matloom_hip_host MATLOOM_IMAGES)

execute_process(COMMAND ${MATLOOM_HIP_COMPILER} -print-prog-name=llvm-objdump
  OUTPUT_VARIABLE objdump OUTPUT_STRIP_TRAILING_WHITESPACE)
find_program(MATLOOM_TEST_PYTHON python3)
if(EXISTS "${objdump}" AND MATLOOM_TEST_PYTHON)
  add_test(NAME hip_machine_code
    COMMAND ${MATLOOM_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/machine_code.py ${objdump} ${images})
else()
  skip_without("python3, and llvm-objdump beside Clang" hip_machine_code)
endif()

add_library(matloom_hip_stand_in SHARED stand_in.cpp)
set_target_properties(matloom_hip_stand_in PROPERTIES CXX_VISIBILITY_PRESET default)
add_executable(matloom_hip_tests runtime_test.cpp)
target_include_directories(matloom_hip_tests PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(matloom_hip_tests PRIVATE matloom GTest::gtest_main ${MATLOOM_HIP_LIBRARY})
add_dependencies(matloom_hip_tests matloom_hip matloom_hip_stand_in)
foreach(target matloom_hip_stand_in matloom_hip_tests)
  target_include_directories(${target} SYSTEM PRIVATE ${MATLOOM_HIP_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE __HIP_PLATFORM_AMD__)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

function(add_suite name suite preloaded)
  add_test(NAME ${name} COMMAND matloom_hip_tests --gtest_brief=1 --gtest_filter=${suite}.*)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT LD_PRELOAD=${preloaded}
    SKIP_REGULAR_EXPRESSION "SKIPPED")
endfunction()

add_suite(hip_runtime RealRuntime "")
if(MATLOOM_HIP_ARCHITECTURES)
  skip_without("the default chips" hip_images)
else()
  add_suite(hip_images MachineCode $<TARGET_FILE:matloom_hip_stand_in>)
endif()

if(NOT 32 IN_LIST MATLOOM_EMULATED_LANES OR NOT 64 IN_LIST MATLOOM_EMULATED_LANES)
  skip_without("32 and 64 in MATLOOM_EMULATED_LANES" hip_stand_in)
  return()
endif()
# The plug-in again, with emulated kernels. Once a program has preloaded it, the library finds it by
# its name instead of the real one, and it brings the stand-in with it.
add_library(matloom_hip_emulated SHARED emulated_images.cpp)
set_target_properties(matloom_hip_emulated PROPERTIES OUTPUT_NAME matloom_hip)
target_link_libraries(matloom_hip_emulated PRIVATE
  matloom_hip_host $<TARGET_FILE:matloom_emulated> matloom matloom_hip_stand_in)
target_link_options(matloom_hip_emulated PRIVATE LINKER:--no-undefined)
add_dependencies(matloom_hip_emulated matloom_emulated)
add_dependencies(matloom_hip_tests matloom_hip_emulated)
add_suite(hip_stand_in Emulated $<TARGET_FILE:matloom_hip_stand_in>:$<TARGET_FILE:matloom_hip_emulated>)
