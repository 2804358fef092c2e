#include "trainer_client/libtorch.h"

#include <dlfcn.h>

#include "common/program.h"

namespace feedbench {

StatusOr<const Libtorch*> LoadLibtorch() {
  const std::filesystem::path path =
      ProgramFolder().parent_path() / "lib/feedbench/libtorch-module.so";
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (const void* table = module != nullptr ? dlsym(module, "kFeedbenchLibtorch") : nullptr)
    return static_cast<const Libtorch*>(table);
  return Error(StatusCode::kFailedPrecondition,
               "cannot load libtorch: {}\nBuild or install feedbench again. One rank with --device "
               "none does without it.",
               dlerror());
}

JobStoreOptions StoreAt(const Rendezvous& at) {
  return {.file = at.file(),
          .ranks = static_cast<int>(at.ranks()),
          .host = at.host(),
          .port = static_cast<uint16_t>(at.port()),
          .patience = FromSeconds(at.join_seconds())};
}

}  // namespace feedbench
