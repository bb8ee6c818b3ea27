# Sets `result` to the default architectures, given what `nvcc --list-gpu-arch` printed.
#
# A card that is served by PTX needs a driver as new as nvcc, so each family of cards from Volta to
# Blackwell gets machine code if this nvcc knows it. Code for x.0 also runs on x.6 and x.9. Hopper's
# PTX, the last that the kernels gain from, serves later cards. Cards before Volta lack
# __grid_constant__.
function(matloom_default_architectures result listed)
  string(REGEX MATCHALL "[0-9]+" known "${listed}")
  set(chosen "")
  foreach(family 70 75 80 90 100 120)
    if(family IN_LIST known)
      list(APPEND chosen ${family}-real)
    endif()
  endforeach()
  list(TRANSFORM chosen REPLACE "^90-real$" 90)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
