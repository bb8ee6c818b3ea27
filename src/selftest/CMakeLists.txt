# What `matloom selftest` and the C++ tests share. It is no part of libmatloom.so, and does not link
# it: the Python extension has the shared library, and the tests have the archive.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(matloom_selftest STATIC ${sources})
target_include_directories(matloom_selftest PRIVATE
  $<TARGET_PROPERTY:matloom_internal,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(matloom_selftest PROPERTIES UNITY_BUILD ${MATLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
