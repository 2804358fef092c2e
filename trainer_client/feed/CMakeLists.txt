# Also builds by itself, with nothing but libtorch:
#   cmake -S trainer_client/feed -B build-feed -DFEEDBENCH_TORCH=/path/to/libtorch
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(feedbench_feed LANGUAGES CXX)
  include(../../cmake/Toolchain.cmake)
  add_library(feedbench_buffers ../../common/buffer_pool.cc)
  set(FEEDBENCH_TESTS ON)
endif()

include(../../cmake/Libtorch.cmake)

add_library(feedbench_feed feed.cc)
target_link_libraries(feedbench_feed PUBLIC feedbench_buffers PRIVATE libtorch)

if(FEEDBENCH_TESTS)
  enable_testing()
  foreach(kind test benchmark)
    add_executable(feedbench-feed-${kind} feed_${kind}.cc)
    target_link_libraries(feedbench-feed-${kind} PRIVATE feedbench_feed libtorch)
  endforeach()
  foreach(device cpu cuda)
    add_test(NAME Feed.On_${device} COMMAND feedbench-feed-test ${device})
  endforeach()
  set_tests_properties(Feed.On_cuda PROPERTIES SKIP_RETURN_CODE 77)
endif()
