// A folder and everything under it, links included. A hidden folder is listed as one empty object.

#pragma once

#include <memory>
#include <string_view>

#include "pipeline/storage/store.h"

namespace feedbench {

StatusOr<std::unique_ptr<Store>> OpenFileStore(std::string_view path);
StatusOr<std::unique_ptr<Writer>> OpenFileWriter(std::string_view path);

}  // namespace feedbench
