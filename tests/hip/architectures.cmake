# Which chips a native build finds in what the amdgpu driver says.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../src/platforms/hip/architectures.cmake)

function(expect expected)
  list(TRANSFORM ARGN REPLACE ".+" "simd_count 416\ngfx_target_version \\0\nvendor_id 4098\n")
  matloom_hip_present(chips "${ARGN}")
  if(NOT chips STREQUAL expected)
    message(SEND_ERROR "found '${chips}' instead of '${expected}'")
  endif()
endfunction()

expect("")
expect("" 0 80003)
expect("gfx90a" 0 90010 90010)
expect("gfx942;gfx1100;gfx1151;gfx1201" 90402 110000 110501 120001)
