// Parts that stores build their readers from.

#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "pipeline/storage/reader_pool.h"

namespace feedbench::pipeline {

// For stores whose reads block: each read in flight is a thread that calls `read`.
std::shared_ptr<ReaderPool> NewThreadedPool(size_t size, std::function<Status(const Read&)> read);

// The causes that every store gives for a range past an object's end, and for another version.
Status EndsEarly(const Read& read);
Status DatasetChanged();

// Adds to a failure the object that it concerns. `root` ends with a slash.
Status WhileReading(const Status& status, std::string_view root, const Read& read);

}  // namespace feedbench::pipeline
