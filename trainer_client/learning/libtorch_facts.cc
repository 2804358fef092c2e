#include "trainer_client/learning/libtorch_facts.h"

#include <dlfcn.h>

#include <ATen/Context.h>
#include <ATen/ops/ones.h>
#include <torch/version.h>

#include "trainer_client/feed/aten.h"
#include "trainer_client/feed/feed.h"
#include "trainer_client/learning/nccl.h"

namespace feedbench::trainer_client {
namespace {

std::string FailureOfAKernel() try {
  at::ones({1}, at::device(c10::kCUDA)).add_(1).item();
  return "";
} catch (const c10::Error& error) {
  const std::string message = error.what_without_backtrace();
  return message.substr(0, message.find('\n'));
}

}  // namespace

LibtorchFacts DescribeLibtorch() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&at::globalContext), &library);
  const std::string file = library.dli_fname;
  LibtorchFacts facts{c10::str(TORCH_VERSION_MAJOR, ".", TORCH_VERSION_MINOR),
                      file.substr(0, file.rfind('/'))};
  if (!c10::impl::hasDeviceGuardImpl(c10::kCUDA)) return facts;
  facts.cuda_version = static_cast<int>(at::detail::getCUDAHooks().versionCUDART());
  facts.gpus = CudaDevices();
  if (facts.gpus > 0) facts.gpu_failure = FailureOfAKernel();
  facts.nccl_version = Nccl::Version();
  return facts;
}

}  // namespace feedbench::trainer_client
