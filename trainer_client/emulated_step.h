#pragma once

#include <algorithm>
#include <thread>

#include "common/clock.h"

namespace feedbench {

// Stands in for an accelerator's step by sleeping. It never spins, which would take a core from the
// loader.
class EmulatedStep {
 public:
  explicit EmulatedStep(Duration length) : length_(length) {}

  // Sleeps until the step that `began` then is over. Each sleep is shortened by the last one's
  // overshoot, so that steps take their nominal time on average.
  void Run(Instant began) {
    if (length_ == Duration::zero()) return;
    const Instant deadline = began + length_ - overshoot_;
    std::this_thread::sleep_until(deadline);
    overshoot_ = std::min<Duration>(Now() - deadline, length_);
  }

 private:
  const Duration length_;
  Duration overshoot_{};
};

}  // namespace feedbench
