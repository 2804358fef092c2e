#pragma once

#include "pipeline/formats/survey.h"
#include "pipeline/storage/location.h"

namespace feedbench::pipeline {

// Lists until `max_samples` are sure to be there. A few probes then look at what was
// left out, and if that would change the format or the labels, all is listed after all.
Status ListEnough(const Location& location, Survey& survey);

}  // namespace feedbench::pipeline
