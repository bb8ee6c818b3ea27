# The host's side of the portable GPU code is plain C++, and is always built. Each platform compiles
# `matloom_kernel_sources` with its own compiler and headers.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
set(matloom_kernel_sources ${gpu_sources})
set(on_device "(kernel|device/entries)\\.cpp$")
list(FILTER matloom_kernel_sources INCLUDE REGEX ${on_device})
list(FILTER gpu_sources EXCLUDE REGEX ${on_device})
target_sources(matloom_internal PRIVATE ${gpu_sources})
