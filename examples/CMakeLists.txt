# Builds as part of matloom, or alone against an installed copy:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(matloom_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(matloom REQUIRED)
endif()

add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE matloom::matloom)

add_executable(queues queues.cpp)
target_link_libraries(queues PRIVATE matloom::matloom)
add_test(NAME example_queues COMMAND queues)
set_tests_properties(example_queues PROPERTIES PASS_REGULAR_EXPRESSION "^trace: 1720\n")

add_executable(layer_cpu tiles/layer_cpu.cpp)
target_link_libraries(layer_cpu PRIVATE matloom::tile)
add_test(NAME example_layer_cpu COMMAND layer_cpu)

if(TARGET CUDA::cudart_static)
  add_executable(layer_gpu tiles/layer_gpu.cu)
  target_link_libraries(layer_gpu PRIVATE matloom::tile)
  set_target_properties(layer_gpu PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES 80)
  add_test(NAME example_layer_gpu COMMAND layer_gpu)
  set_tests_properties(example_layer_gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

include(tiles/compilers.cmake)
if(sycl_command)
  build_with(layer_sycl tiles/layer_sycl.cpp ${sycl_command})
  add_test(NAME example_layer_sycl COMMAND ${CMAKE_CURRENT_BINARY_DIR}/layer_sycl)
  set_tests_properties(example_layer_sycl PROPERTIES SKIP_RETURN_CODE 77)
  build_with(on_sycl sycl.cpp ${sycl_command} $<TARGET_FILE:matloom::matloom>
    -Wl,-rpath,$<TARGET_FILE_DIR:matloom::matloom>)
  add_test(NAME example_sycl COMMAND ${CMAKE_CURRENT_BINARY_DIR}/on_sycl)
endif()
if(hip_command)
  list(TRANSFORM hip_chips PREPEND --offload-arch=)
  cmake_path(GET MATLOOM_HIP_LIBRARY PARENT_PATH runtime)
  build_with(layer_hip tiles/layer_hip.cpp ${hip_command} ${hip_chips}
    -L${runtime} -Wl,-rpath,${runtime} -lamdhip64)
  add_test(NAME example_layer_hip COMMAND ${CMAKE_CURRENT_BINARY_DIR}/layer_hip)
  set_tests_properties(example_layer_hip PROPERTIES SKIP_RETURN_CODE 77)
endif()
