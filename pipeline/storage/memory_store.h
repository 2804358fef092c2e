#pragma once

#include <map>
#include <memory>
#include <string>

#include "pipeline/storage/store.h"

namespace feedbench::pipeline {

// A store that costs one copy a read. `objects` maps keys to contents.
std::unique_ptr<Store> NewMemoryStore(std::map<std::string, std::string> objects);

}  // namespace feedbench::pipeline
