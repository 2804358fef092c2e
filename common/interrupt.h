// Ctrl-C and SIGTERM as a request to stop in good order.

#pragma once

#include "common/status.h"

namespace feedbench {

// From now on, the first such signal is only noted. A second ends the process at once.
void CatchInterrupts();

// Fails with kCancelled once a signal has come.
Status CheckInterrupt();

void AwaitInterrupt();

}  // namespace feedbench
