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

add_library(matloom_emulated STATIC block.cpp context.cpp engine_model.cpp platform.cpp)
target_link_libraries(matloom_emulated PUBLIC matloom_internal)
list(JOIN MATLOOM_EMULATED_LANES "," listed)
set_source_files_properties(platform.cpp PROPERTIES COMPILE_DEFINITIONS "MATLOOM_EMULATED_LANES=${listed}")
set_source_files_properties(block.cpp context.cpp engine_model.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# Without the instruction, each multiply-add is a call.
if(MATLOOM_EMULATED_LANES)
  check_cxx_source_runs("int main() { return __builtin_cpu_supports(\"fma\") ? 0 : 1; }" MATLOOM_HAS_FMA)
endif()
set(options -ffp-contract=off $<$<BOOL:${MATLOOM_HAS_FMA}>:-mfma> -ftls-model=local-exec)
target_compile_options(matloom_emulated PRIVATE ${options})

# Under a sanitizer, optimising the kernels would take minutes more than it saves.
set(level -O1)
if(MATLOOM_SANITIZE)
  set(level -O0)
endif()
foreach(lanes IN LISTS MATLOOM_EMULATED_LANES)
  set(name matloom_emulated${lanes})
  add_library(${name} OBJECT ${matloom_kernel_sources} width.cpp)
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name} PRIVATE MATLOOM_LANES=${lanes})
  target_compile_options(${name} PRIVATE ${options} ${level} -fno-strict-aliasing -Wno-unknown-pragmas
    -Wno-sign-compare $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${MATLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_sources(matloom_emulated PRIVATE $<TARGET_OBJECTS:${name}>)
endforeach()
