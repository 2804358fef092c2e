#include "trainer_client/libtorch.h"

#include <dlfcn.h>

#include "common/program.h"
#include "trainer_client/rendezvous.h"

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

StatusOr<JobStoreOptions> StoreAt(const Rendezvous& at) {
  JobStoreOptions options{.file = at.file(),
                          .ranks = static_cast<int>(at.ranks()),
                          .patience = FromSeconds(at.join_seconds())};
  if (!at.file().empty()) return options;
  StatusOr<std::shared_ptr<JobStore>> store = JoinJobStore(at);
  if (!store.ok()) return Status(kRankLost, store.status().message());
  options.store = *std::move(store);
  return options;
}

}  // namespace feedbench
