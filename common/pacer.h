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

  // Sleeps until what was admitted earlier has had its time, then admits so many more.
  void Admit(size_t count);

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
