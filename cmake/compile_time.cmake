# What makes the builds quicker. It is included last, and changes targets that others have made.

# Most of the time for a file of test cases goes to GoogleTest's templates, so the files of these
# programs are compiled as one. Two of them therefore cannot define the same name.
if(MATLOOM_TESTS AND MATLOOM_UNITY)
  set_target_properties(matloom_tests matloom_vendor_tests matloom_fuzz PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 DISABLE_PRECOMPILE_HEADERS ON)
  # To it f16 is a type, whereas the other files have made that name a DType.
  set_source_files_properties(tests/unit/half_test.cpp TARGET_DIRECTORY matloom_tests
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

if(NOT TARGET CUDA::cudart_static)
  return()
endif()

# Takes the architectures after Hopper off a target that is also built for Hopper, and sets `result`
# to their numbers. No source of ours differs for them.
function(remove_after_hopper target result)
  get_target_property(all ${target} CUDA_ARCHITECTURES)
  set(later "")
  if(90 IN_LIST all)
    set(later ${all})
    list(FILTER later INCLUDE REGEX "^1[0-9][0-9]-real$")
    list(REMOVE_ITEM all ${later})
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${all}")
  endif()
  list(TRANSFORM later REPLACE "-real" "")
  set(${result} ${later} PARENT_SCOPE)
endfunction()

# Their machine code is assembled from Hopper's PTX, which spares a pass of the compiler for each.
remove_after_hopper(matloom_internal later)
foreach(number IN LISTS later)
  target_compile_options(matloom_internal PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_90,code=sm_${number}>)
endforeach()

if(TARGET matloom_tile_gpu_tests)
  remove_after_hopper(matloom_tile_gpu_tests later)  # those cards run its PTX
endif()

if(NOT MATLOOM_QUICK_CUDA OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  return()
endif()
# Unoptimised code is twenty times as large unless it is compressed, and every test links it.
set(quick --Ofast-compile=max -Xfatbin=-compress-all)
list(TRANSFORM quick REPLACE ".+" "$<$<COMPILE_LANGUAGE:CUDA>:\\0>")
get_target_property(sources matloom_internal SOURCES)
list(FILTER sources INCLUDE REGEX "\\.cu$")
list(APPEND sources ${cuda_kernel_sources} ${PROJECT_SOURCE_DIR}/src/vendor/device_moves.cpp)
# Unoptimised, each of the general route's kernels is charged for the others' shared memory, which
# is more than a block may have.
list(FILTER sources EXCLUDE REGEX "routes/general/")
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${quick})
target_compile_options(matloom_hopper PRIVATE ${quick})
if(TARGET matloom_tile_gpu_tests)
  # Its unoptimised PTX would take a minute to assemble, so that is left to the driver.
  get_target_property(architectures matloom_tile_gpu_tests CUDA_ARCHITECTURES)
  list(TRANSFORM architectures REPLACE "^([0-9]+)(-real)?$" "\\1-virtual")
  set_target_properties(matloom_tile_gpu_tests PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  target_compile_options(matloom_tile_gpu_tests PRIVATE ${quick})
endif()
