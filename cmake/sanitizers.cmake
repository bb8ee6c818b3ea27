# MATLOOM_SANITIZE, for the `sanitize`, `threads` and `fuzz` presets.
#
# Instrumented, one instruction set's kernels take minutes to compile, so `matloom_isas` is left as it
# is. The portable set is made from the same templates, and is checked for all of them.
set(sanitize -fsanitize=${MATLOOM_SANITIZE} -fno-sanitize-recover=all)
set(instrumented $<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,matloom_isas>>)
add_compile_options("$<${instrumented}:${sanitize};-O1;-g1;-DMATLOOM_UNROLL=>")
add_link_options(${sanitize})
if(MATLOOM_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It ignores fences, and ours only flush stores that bypass the caches.
  add_compile_options("$<${instrumented}:-Wno-tsan>")
endif()
