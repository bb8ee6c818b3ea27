# The CPU back end. Only the files under isa/ get instruction-set flags; the choice among them is
# made at run time.
set(cpu_dir ${CMAKE_CURRENT_LIST_DIR})
foreach(name backend caches convert copy formats machine packed scratch store store_finish watch
    contraction/boxes contraction/driver contraction/slices
    dense/blocked dense/blocking dense/components dense/decoder dense/groups
    dense/pack dense/partition dense/planner dense/small
    dense/small_planner dense/strip dense/summary
    executor/affinity executor/executor executor/pool executor/quota executor/team
    sparse/driver sparse/in_place sparse/pair sparse/plan sparse/prepared sparse/rows sparse/sampled
    sparse/scatter sparse/sliced sparse/sorted_rows sparse/source)
  target_sources(matloom_internal PRIVATE ${cpu_dir}/${name}.cpp)
endforeach()

# -O2 even in debug builds, where register tiles would otherwise be too slow to test. GCC
# regroups and reorders unrolled integer sums until they spill, unless told not to.
set(MATLOOM_ISA_LEVEL -O2 CACHE STRING "How the kernels are optimised; -O0 for a build that only checks them")
function(matloom_isa target name)
  # An instruction set that MATLOOM_NATIVE leaves out gets a table with its name and no kernels.
  string(REPLACE _sparse "" isa ${name})
  if(MATLOOM_NATIVE AND NOT isa IN_LIST native_isas)
    file(CONFIGURE OUTPUT without_${isa}.cpp CONTENT [[
#include "cpu/isa/tables.hpp"
constinit const matloom::cpu::Isa matloom::cpu::${isa}_isa{"${isa}", nullptr};
]])
    target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/without_${isa}.cpp)
    return()
  endif()
  set(level ${MATLOOM_ISA_LEVEL})
  if(MATLOOM_SANITIZE AND NOT target STREQUAL "matloom_isas")
    set(level -O1)  # instrumented, they take twice as long to compile at -O2
  endif()
  target_sources(${target} PRIVATE ${cpu_dir}/isa/${name}.cpp)
  set_source_files_properties(${cpu_dir}/isa/${name}.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "${level};-ffp-contract=off;$<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc;-fno-tree-ter>;${ARGN}")
endfunction()

matloom_isa(matloom_internal portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(matloom_isas OBJECT)
  target_include_directories(matloom_isas PRIVATE include src)
  target_sources(matloom_internal PRIVATE $<TARGET_OBJECTS:matloom_isas>)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  matloom_isa(matloom_isas avx2 ${avx2})
  matloom_isa(matloom_isas avx2_sparse ${avx2})
  matloom_isa(matloom_isas avx2_vnni ${avx2} -mavxvnni)
  matloom_isa(matloom_isas avx512 ${avx512})
  matloom_isa(matloom_isas avx512_sparse ${avx512})
  matloom_isa(matloom_isas avx512_vnni ${avx512} -mavx512vnni)
  matloom_isa(matloom_isas avx512_bf16 ${avx512} -mavx512bf16)
  matloom_isa(matloom_isas amx ${avx512} -mamx-tile -mamx-int8 -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  matloom_isa(matloom_internal neon)
endif()

if(MATLOOM_TESTS)
  add_library(matloom_emulated_amx STATIC)
  matloom_isa(matloom_emulated_amx emulated_amx)
  target_link_libraries(matloom_emulated_amx PUBLIC matloom_internal)
endif()
