#pragma once

#include <string>

namespace feedbench::trainer_client {

// Of the libtorch that this process has loaded.
struct LibtorchFacts {
  // Such as "2.9".
  std::string version;
  std::string folder;
  // Such as 12080 for 12.8. 0 in a build without CUDA.
  int cuda_version = 0;
  int gpus = 0;
  // Why a kernel failed on the first GPU, as when this build has none for so old a one.
  std::string gpu_failure;
  // As Nccl::Version gives it.
  int nccl_version = 0;
};

LibtorchFacts DescribeLibtorch();

}  // namespace feedbench::trainer_client
