# A project that builds matloom as part of itself, from the last commit of REPOSITORY.
cmake_minimum_required(VERSION 3.25)
project(fetches_matloom LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(matloom GIT_REPOSITORY ${REPOSITORY} GIT_TAG HEAD)
FetchContent_MakeAvailable(matloom)

add_executable(caller ../caller.cpp)
target_link_libraries(caller PRIVATE matloom::matloom)
