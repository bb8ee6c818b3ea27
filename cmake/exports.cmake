# Writes OUTPUT, the linker's list of what libmatloom.so exports, from the symbols of ARCHIVE.
#
# A symbol's visibility says whom it is for. MATLOOM_API gives the default visibility, and makes it
# part of the public ABI. The rest of our C++ is compiled as protected: the library calls it as
# directly as hidden code, and the Python extension can call it too. Those symbols get a version that
# names the release, so the loader refuses an extension of another one. The standard library's
# templates and the CUDA runtime stay inside.
execute_process(COMMAND ${READELF} --wide --syms ${ARCHIVE}
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)

# Sets `result` to a line for each symbol of the namespace matloom with this visibility. Inline
# variables and the statics of inline functions are left out, since every binary has its own.
function(symbols result visibility)
  set(defined "${visibility} +[0-9]+")
  set(function "FUNC +(GLOBAL|WEAK) +${defined} _ZNK?[RO]?7matloom")
  set(variable "(OBJECT|TLS) +GLOBAL +${defined} _ZN7matloom")
  set(class "OBJECT +(GLOBAL|WEAK) +${defined} _ZT[ISV]N7matloom")
  string(REGEX MATCHALL "(${function}|${variable}|${class})[^\n]*" rows "${table}")
  list(TRANSFORM rows REPLACE "^.* " "")
  list(REMOVE_DUPLICATES rows)
  if(NOT rows)
    message(FATAL_ERROR "${ARCHIVE} shows no symbols of ${visibility} visibility")
  endif()
  list(JOIN rows ";\n    " lines)
  set(${result} "    ${lines};" PARENT_SCOPE)
endfunction()

symbols(public DEFAULT)
symbols(private PROTECTED)
file(WRITE ${OUTPUT} "MATLOOM_${SOVERSION} {\n  global:\n${public}\n  local: *;\n};\n"
  "MATLOOM_PRIVATE_${VERSION} {\n  global:\n${private}\n};\n")
