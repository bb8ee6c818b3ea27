# Builds as part of matloom, or alone against an installed copy:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(matloom_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(matloom REQUIRED)
endif()

add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE matloom::matloom)
