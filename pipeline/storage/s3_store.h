// The objects under a prefix in an S3 bucket. `location` is BUCKET or BUCKET/PREFIX.

#pragma once

#include <memory>
#include <string_view>

#include "pipeline/storage/store.h"

namespace feedbench {

StatusOr<std::unique_ptr<Store>> OpenS3Store(std::string_view location);
StatusOr<std::unique_ptr<Writer>> OpenS3Writer(std::string_view location);

}  // namespace feedbench
