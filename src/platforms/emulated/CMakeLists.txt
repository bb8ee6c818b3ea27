# The emulated platform, which only tests link.
include(CheckCXXSourceRuns)

# Each width compiles all kernels again, so there is one by default, and CI asks for 8, 16, 32 and 64.
# ThreadSanitizer knows nothing of our fibers.
if(CMAKE_CROSSCOMPILING OR MATLOOM_SANITIZE MATCHES "thread|fuzzer")
  set(widths "")
else()
  set(widths 32)
endif()
set(MATLOOM_EMULATED_LANES "${widths}" CACHE STRING "The widths of sub-group that tests emulate")

set(machinery amd_model.cpp block.cpp context.cpp engine_model.cpp)
add_library(matloom_emulated STATIC ${machinery} platform.cpp)
target_include_directories(matloom_emulated PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(matloom_emulated PUBLIC matloom_internal)
set_source_files_properties(${machinery} PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# Without the instruction, each multiply-add is a call.
if(MATLOOM_EMULATED_LANES)
  check_cxx_source_runs("int main() { return __builtin_cpu_supports(\"fma\") ? 0 : 1; }" MATLOOM_HAS_FMA)
endif()
set(options -ffp-contract=off $<$<BOOL:${MATLOOM_HAS_FMA}>:-mfma> -ftls-model=initial-exec)
target_compile_options(matloom_emulated PRIVATE ${options})

# Under a sanitizer, optimising the kernels would take minutes more than it saves.
set(level -O1)
if(MATLOOM_SANITIZE)
  set(level -O0)
endif()

# Adds a copy of the kernels. One with a `lender` has only those that use the matrix engine.
set(copies "")
function(add_copy name lanes chip lender)
  set(sources ${matloom_kernel_sources})
  set(borrows false)
  if(lender)
    list(FILTER sources INCLUDE REGEX "routes/(mma/|small/engine_)kernel")
    list(APPEND sources borrowed_entries.cpp)
    set(borrows true)
  endif()
  set(copies "${copies} f(${name}, ${lanes}, \"${chip}\", ${borrows})" PARENT_SCOPE)
  set(target matloom_${name})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE MATLOOM_TARGET=${name} MATLOOM_LANES=${lanes}
    $<$<BOOL:${chip}>:MATLOOM_CHIP="${chip}"> $<$<BOOL:${lender}>:MATLOOM_LENDER=${lender}>)
  target_compile_options(${target} PRIVATE ${options} ${level} -fno-strict-aliasing -Wno-unknown-pragmas
    -Wno-sign-compare $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MATLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_sources(matloom_emulated PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# The width of 64 is AMD's, and brings the rest of its chips with it.
foreach(lanes IN LISTS MATLOOM_EMULATED_LANES)
  if(NOT lanes EQUAL 64)
    add_copy(emulated${lanes} ${lanes} "" "")
    continue()
  endif()
  add_copy(emulated64 64 gfx942 "")
  add_copy(emulated_gfx90a 64 gfx90a emulated64)
  if(32 IN_LIST MATLOOM_EMULATED_LANES)
    add_copy(emulated_gfx1100 32 gfx1100 emulated32)
    add_copy(emulated_gfx1201 32 gfx1201 emulated32)
  endif()
endforeach()
file(CONFIGURE OUTPUT emulated_copies.hpp CONTENT "#define MATLOOM_EACH_COPY(f)${copies}\n")
