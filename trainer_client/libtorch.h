// libtorch takes about a second and 150 MB to load, and a lone trainer without a device has no use
// for it. So feed/ and learning/ are a module, which is loaded when a trial first needs it.

#pragma once

#include "common/status.h"
#include "trainer_client/module.h"

namespace feedbench {

// It stays loaded, so calls after the first cost nothing. Any thread may call.
StatusOr<const Libtorch*> LoadLibtorch();

}  // namespace feedbench
