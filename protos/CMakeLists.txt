set(generated "${CMAKE_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")

# Compiles protos/NAME.proto with `generator` (cpp or grpc) and adds the code to `target`.
function(add_proto target generator suffix name)
  set(outputs "${generated}/protos/${name}.${suffix}.cc" "${generated}/protos/${name}.${suffix}.h")
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc "-I${PROJECT_SOURCE_DIR}" "--${generator}_out=${generated}"
            "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>"
            "${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto"
    DEPENDS "${name}.proto")
  target_sources(${target} PRIVATE ${outputs})
endfunction()

add_library(feedbench_protos)
foreach(name batch index loader)
  add_proto(feedbench_protos cpp pb ${name})
endforeach()
# No timed loop uses these, and optimising them further takes long.
foreach(name decision host inspection job link options peer prediction range result scenario setting
             training trial)
  add_proto(feedbench_protos cpp pb ${name})
  set_source_files_properties("${generated}/protos/${name}.pb.cc" PROPERTIES COMPILE_OPTIONS -O1)
endforeach()
target_include_directories(feedbench_protos SYSTEM PUBLIC "${generated}")
target_link_libraries(feedbench_protos PUBLIC protobuf::libprotobuf)

add_library(feedbench_service)
add_proto(feedbench_service grpc grpc.pb loader)
target_link_libraries(feedbench_service PUBLIC feedbench_protos gRPC::grpc++)
