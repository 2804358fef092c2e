#include "trainer_client/libtorch.h"

#include <dlfcn.h>

#include "common/program.h"
#include "common/text.h"
#include "trainer_client/rendezvous.h"

namespace feedbench::trainer_client {

StatusOr<const Libtorch*> LoadLibtorch() {
  const std::string libraries = Environment(kTorchLibrariesVariable)
                                    .value_or(ProgramFolder().parent_path() / kBuiltTorchModule);
  const std::vector<std::string_view> files = Split(libraries, ':');
  // A PyTorch that brings another release of protobuf would otherwise call ours.
  const int for_torch = RTLD_LAZY | (Environment("FEEDBENCH_TORCH_DEEPBIND") ? RTLD_DEEPBIND : 0);
  void* library = nullptr;
  for (const std::string_view& file : files) {
    // A function that the module lacks is to show now, and not in the middle of a run.
    library = dlopen(std::string(file).c_str(),
                     RTLD_GLOBAL | (&file == &files.back() ? RTLD_NOW : for_torch));
    if (library == nullptr) break;
  }
  if (const void* table = library != nullptr ? dlsym(library, "kFeedbenchLibtorch") : nullptr)
    return static_cast<const Libtorch*>(table);
  return Error(StatusCode::kFailedPrecondition,
               "cannot load libtorch: {}\nCheck that `import torch` works, or build feedbench "
               "again. One rank "
               "with --device none does without it.",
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

}  // namespace feedbench::trainer_client
