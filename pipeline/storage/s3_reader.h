#pragma once

#include <memory>
#include <string>

#include "pipeline/storage/s3_client.h"
#include "pipeline/storage/store.h"

namespace feedbench {

// Ranged GETs of the objects under `prefix`, all driven by one thread. `root_url` is for messages.
std::unique_ptr<Reader> NewS3Reader(S3Client client, std::string prefix, std::string root_url,
                                    size_t reads_in_flight);

}  // namespace feedbench
