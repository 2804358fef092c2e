#include "trainer_client/learning/libtorch_facts.h"

#include <dlfcn.h>

#include <ATen/Context.h>
#include <torch/version.h>

#include "trainer_client/feed/aten.h"
#include "trainer_client/feed/feed.h"
#include "trainer_client/learning/nccl.h"

namespace feedbench {

LibtorchFacts DescribeLibtorch() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&at::globalContext), &library);
  const std::string file = library.dli_fname;
  LibtorchFacts facts{c10::str(TORCH_VERSION_MAJOR, ".", TORCH_VERSION_MINOR),
                      file.substr(0, file.rfind('/'))};
  if (!c10::impl::hasDeviceGuardImpl(c10::kCUDA)) return facts;
  facts.cuda_version = static_cast<int>(at::detail::getCUDAHooks().versionCUDART());
  facts.gpus = CudaDevices();
  facts.nccl_version = Nccl::Version();
  return facts;
}

}  // namespace feedbench
