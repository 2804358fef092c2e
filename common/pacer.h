#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "common/clock.h"

namespace feedbench {

// Emulates a stage that can handle only so many samples a second. Any number of threads may share
// one.
class Pacer {
 public:
  // A rate of 0 means no limit, and costs nothing.
  explicit Pacer(double samples_per_second) : samples_per_second_(samples_per_second) {}

  // Sleeps until the samples admitted earlier have had their time, then admits these.
  void Admit(size_t samples);

  // Ends every sleep, now and later.
  void Cancel();

 private:
  const double samples_per_second_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Instant free_at_;
  bool cancelled_ = false;
};

}  // namespace feedbench
