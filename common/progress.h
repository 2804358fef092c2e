#pragma once

#include <atomic>
#include <string_view>

#include "common/clock.h"

namespace feedbench {

// One line on standard error that is redrawn in place, and only if that is a terminal. Any number
// of threads may share one.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { Show(""); }

  void Show(std::string_view activity) const;
  // With a bar. `done` is from 0 to 1.
  void Show(std::string_view activity, double done) const;

  // A line that stays, and is written to a file or a pipe too.
  static void Log(std::string_view line);

  // For a fast loop: whether the line has been left alone for long enough to be worth drawing.
  bool Due() const;

 private:
  bool terminal_;
  mutable std::atomic<Instant> shown_{};
};

}  // namespace feedbench
