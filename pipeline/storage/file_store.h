// A folder and everything under it.

#pragma once

#include <memory>
#include <string_view>

#include "pipeline/storage/store.h"

namespace feedbench {

// kNotFound if `path` is not a folder.
StatusOr<std::unique_ptr<Store>> OpenFileStore(std::string_view path, const StoreOptions& options);

// Makes the folder if there is none.
StatusOr<std::unique_ptr<Writer>> OpenFileWriter(std::string_view path,
                                                 const StoreOptions& options);

}  // namespace feedbench
