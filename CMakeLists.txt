cmake_minimum_required(VERSION 3.22)
project(feedbench VERSION 0.1.0 LANGUAGES C CXX)

option(FEEDBENCH_TESTS "Build the tests" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

if(FEEDBENCH_TESTS)
  enable_testing()
endif()

add_subdirectory(protos)
add_subdirectory(common)
add_subdirectory(pipeline)
add_subdirectory(loader_server)
add_subdirectory(trainer_client)
add_subdirectory(bench)
add_subdirectory(distribution)

if(FEEDBENCH_TESTS)
  add_subdirectory(tests)
endif()
