#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "common/clock.h"

namespace feedbench {

// Emulates something that can handle only so many samples, or bytes, a second. Any number of
// threads may share one.
class Pacer {
 public:
  // A rate of 0 means no limit, and costs nothing.
  explicit Pacer(double per_second) : per_second_(per_second) {}

  // Sleeps until what was admitted earlier, and then so many more, have had their time. That counts
  // from when they `arrived`, so oversleeping does not lower the rate, and idle time is not saved
  // up.
  void Admit(size_t count, Instant arrived);

  // Ends every sleep, now and later.
  void Cancel();

 private:
  const double per_second_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Instant free_at_;
  bool cancelled_ = false;
};

}  // namespace feedbench
