// The objects under a prefix in an S3 bucket. `location` is BUCKET or BUCKET/PREFIX.

#pragma once

#include <memory>
#include <string_view>

#include "pipeline/storage/store.h"

namespace feedbench {

StatusOr<std::unique_ptr<Store>> OpenS3Store(std::string_view location,
                                             const StoreOptions& options);
StatusOr<std::unique_ptr<Writer>> OpenS3Writer(std::string_view location,
                                               const StoreOptions& options);

struct ListingPage {
  // With whole keys, and without the markers of folders.
  Listing objects;
  // Empty after the last page.
  std::string next_token;
};

// An answer to ListObjectsV2.
StatusOr<ListingPage> ParseListingPage(std::string_view body);

}  // namespace feedbench
