// The objects under a prefix in an S3 bucket, which OpenStore and OpenWriter reach as s3://.

#pragma once

#include <string>
#include <string_view>

#include "pipeline/storage/store.h"

namespace feedbench::pipeline {

struct ListingPage {
  // With whole keys, and without the markers of folders.
  Listing objects;
  // Empty after the last page.
  std::string next_token;
};

// An answer to ListObjectsV2.
StatusOr<ListingPage> ParseListingPage(std::string_view body);

}  // namespace feedbench::pipeline
