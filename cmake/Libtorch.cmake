# Defines the target `libtorch` from the libraries themselves. PyTorch's own CMake package wants a
# CUDA toolkit, which the feed does not need: it uses only c10's device-generic streams.

set(where)
if(FEEDBENCH_TORCH)
  set(where PATHS "${FEEDBENCH_TORCH}/include" "${FEEDBENCH_TORCH}/lib" NO_DEFAULT_PATH)
endif()

add_library(libtorch INTERFACE)
find_path(torch_headers ATen/core/Tensor.h ${where} NO_CACHE REQUIRED)
target_include_directories(libtorch SYSTEM INTERFACE
  "${torch_headers}" "${torch_headers}/torch/csrc/api/include")

foreach(name torch_cpu c10)
  find_library(${name}_library ${name} ${where} NO_CACHE REQUIRED)
  target_link_libraries(libtorch INTERFACE "${${name}_library}")
endforeach()

# No symbol refers to the CUDA backend, which registers itself as it loads.
find_library(torch_cuda_library torch_cuda ${where} NO_CACHE)
if(torch_cuda_library)
  find_library(c10_cuda_library c10_cuda ${where} NO_CACHE REQUIRED)
  target_link_libraries(libtorch INTERFACE
    -Wl,--push-state,--no-as-needed "${torch_cuda_library}" -Wl,--pop-state "${c10_cuda_library}")
endif()

if(NOT FEEDBENCH_TORCH)
  # Under Clang and C++20, libtorch 1.13 compiles only with this header first.
  target_compile_options(libtorch INTERFACE "SHELL:-include ATen/core/ivalue.h")
  # Debian's build logs through glog, whose calls are inlined into its headers.
  find_library(glog_library glog NO_CACHE)
  if(glog_library)
    target_link_libraries(libtorch INTERFACE "${glog_library}")
  endif()
endif()
