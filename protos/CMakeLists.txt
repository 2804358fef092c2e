set(generated "${CMAKE_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")

# Compiles the .proto file at `path` with `generator` (cpp or grpc), and adds the code to `target`.
function(add_proto target generator suffix path)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
  cmake_path(REMOVE_EXTENSION name)
  set(stem "${CMAKE_BINARY_DIR}/generated/${name}.${suffix}")
  add_custom_command(
    OUTPUT "${stem}.cc" "${stem}.h"
    COMMAND protobuf::protoc "-I${PROJECT_SOURCE_DIR}"
            "--${generator}_out=${CMAKE_BINARY_DIR}/generated"
            "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>" "${path}"
    DEPENDS "${path}")
  target_sources(${target} PRIVATE "${stem}.cc" "${stem}.h")
  # No timed loop uses the others, and optimising them further takes long.
  if(NOT name MATCHES "^protos/(batch|index|loader)$")
    set_source_files_properties("${stem}.cc" PROPERTIES COMPILE_OPTIONS -O1)
  endif()
endfunction()

add_library(feedbench_protos)
file(GLOB protos CONFIGURE_DEPENDS *.proto)
foreach(path ${protos})
  add_proto(feedbench_protos cpp pb "${path}")
endforeach()
target_include_directories(feedbench_protos SYSTEM PUBLIC "${generated}")
target_link_libraries(feedbench_protos PUBLIC protobuf::libprotobuf)

add_library(feedbench_service)
add_proto(feedbench_service grpc grpc.pb "${CMAKE_CURRENT_SOURCE_DIR}/loader.proto")
target_link_libraries(feedbench_service PUBLIC feedbench_protos gRPC::grpc++)
