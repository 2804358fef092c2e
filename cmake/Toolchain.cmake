# Compiler settings, shared by the whole project and by the feed's standalone build.

get_filename_component(FEEDBENCH_ROOT "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(FEEDBENCH_TORCH "" CACHE STRING
    "A libtorch archive's folder, a PyTorch wheel's `torch` folder, or `none`. Empty uses the system's.")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${FEEDBENCH_ROOT}" "${CCACHE}")
endif()

find_package(Threads REQUIRED)
include_directories("${FEEDBENCH_ROOT}")
# Fused multiply-adds round differently, and a batch must not depend on the CPU that made it.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports an overlap in std::string concatenation where there is none.
  add_compile_options(-Wno-restrict)
endif()

# Most of a file's time, in the compiler and in clang-tidy, goes to protobuf's, gRPC's and libtorch's
# headers. So a target's files are compiled together, and their private names must differ.
option(FEEDBENCH_UNITY "Compile each folder's files as one" ON)
option(FEEDBENCH_WHOLE_TARGETS "Compile each target's folders as one too" OFF)
if(FEEDBENCH_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # It would take each of those files for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()

# No timed loop runs in the folders after COLD, so their units get less of the optimiser's time.
function(compile_by_folder target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" COLD)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FEEDBENCH_UNITY} UNITY_BUILD_MODE GROUP)
  if(FEEDBENCH_WHOLE_TARGETS)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0)
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    # A unit for each command would read the same headers twenty times.
    string(REGEX REPLACE "/bench/commands/(storage|stress|validate)/" "/bench/timed_commands/" path "${path}")
    string(REGEX REPLACE "/bench/commands/[^/]*/" "/bench/commands/" path "${path}")
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  foreach(group ${arg_COLD})
    set_source_files_properties(
      "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx"
      PROPERTIES COMPILE_OPTIONS -O1)
  endforeach()
endfunction()
