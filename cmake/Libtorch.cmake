# Defines the target `libtorch` from the libraries themselves. PyTorch's own CMake package wants a
# CUDA toolkit, which the feed does not need: it uses only c10's device-generic streams.

set(FEEDBENCH_TORCH "" CACHE PATH
    "A libtorch archive's folder, or a PyTorch wheel's `torch` folder. Empty uses the system's.")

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

# c10d's NCCL class needs CUDA's and NCCL's headers, from the wheels beside PyTorch's or from a
# toolkit. Without them, gradients go through Gloo.
function(use_nccl_if_possible target)
  if(NOT torch_cuda_library)
    return()
  endif()
  file(GLOB wheels "${FEEDBENCH_TORCH}/../nvidia/*/include")
  set(folders)
  foreach(header cuda_runtime.h crt/host_defines.h cublas_v2.h cusparse.h nv/target nccl.h)
    unset(folder)
    find_path(folder ${header} HINTS ${wheels} PATHS "$ENV{CUDA_HOME}/include" /usr/local/cuda/include
              NO_CACHE)
    if(NOT folder)
      message(WARNING "Building without NCCL, for want of ${header}. Gradients will go through Gloo.")
      return()
    endif()
    list(APPEND folders "${folder}")
  endforeach()

  set(c10d torch/csrc/distributed/c10d)
  if(EXISTS "${torch_headers}/${c10d}/ProcessGroupNCCL.hpp")
    set(names FEEDBENCH_NCCL_HEADER=<${c10d}/ProcessGroupNCCL.hpp>
              FEEDBENCH_NCCL_CLASS=c10d::ProcessGroupNCCL)
  else()
    set(names FEEDBENCH_NCCL_HEADER=<${c10d}/nccl2/ProcessGroupNCCL.hpp>
              FEEDBENCH_NCCL_CLASS=c10d::nccl2::ProcessGroupNCCL)
  endif()
  target_compile_definitions(${target} PRIVATE USE_C10D_NCCL ${names})
  target_include_directories(${target} SYSTEM PRIVATE ${folders})
endfunction()
