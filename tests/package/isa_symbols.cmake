# Objects compiled with ISA flags must define no weak function. The linker keeps one copy of such a
# function for the whole program, and it might be the one that this CPU cannot run.
if(NOT OBJECTS)
  message(FATAL_ERROR "found no objects of src/cpu/isa")
endif()
execute_process(COMMAND ${NM} --print-file-name --demangle --defined-only ${OBJECTS}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]*:[0-9a-f]+ W [^\n]*\n" weak "${symbols}")
if(weak)
  message(FATAL_ERROR "weak functions in objects with ISA flags:\n" ${weak})
endif()
