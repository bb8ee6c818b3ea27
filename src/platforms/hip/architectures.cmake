# The chips for which the plug-in is compiled, unless MATLOOM_HIP_ARCHITECTURES names others. Each
# takes over a minute. Clang's generic targets would cover more, but in Clang 19 they need a format of
# code that it calls unfinished.

# One of each family of matrix instructions. A build with the tests has only these.
set(matloom_hip_tested gfx90a gfx942 gfx1100 gfx1201)
set(matloom_hip_common ${matloom_hip_tested} gfx1101 gfx1102 gfx1151 gfx1200)

# Sets `result` to the chips in the amdgpu driver's descriptions of this machine's processors. Those
# give gfx90a as 90010, and a CPU as 0. Chips before gfx9 are left out.
function(matloom_hip_present result properties)
  string(REGEX MATCHALL "gfx_target_version [0-9]+" versions "${properties}")
  list(TRANSFORM versions REPLACE ".* " "")
  set(chips "")
  foreach(version IN LISTS versions)
    math(EXPR major "${version} / 10000")
    math(EXPR rest "256 + ${version} / 100 % 100 * 16 + ${version} % 100" OUTPUT_FORMAT HEXADECIMAL)
    if(major GREATER_EQUAL 9)
      string(REPLACE 0x1 gfx${major} chip ${rest})
      list(APPEND chips ${chip})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES chips)
  set(${result} "${chips}" PARENT_SCOPE)
endfunction()
