#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/progress.h"
#include "common/status.h"
#include "common/time_source.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// Measures several things a number of times each. A repeat takes them all in turn, and every other
// repeat goes backwards, so that a drift of the machine favours none of them.
class Repeats {
 public:
  enum class Display {
    kProgressBar,
    // Also says first how long it will take, if that is long.
    kProgressBarAndTime,
    // A line for each turn, for turns that show progress bars of their own.
    kLogLines,
  };

  Repeats(uint32_t count, Display display, const TimeSource& time = TimeSource::Real())
      : count_(count), display_(display), time_(time) {}

  // It is left out of the repeats after the first `most`.
  void Add(std::string name, std::function<Status()> measure, uint32_t most = UINT32_MAX);

  // For all the repeats. Otherwise the first one's time stands for each.
  void ExpectSeconds(double seconds);

  // Ends at the first failure, and at Ctrl-C.
  Status Run();
  // Also notes the times in the result, and whether it is partial.
  Status Run(Result& result);

  // These are for `measure`, and are about its turn. The first two count from 0.
  uint32_t repeat() const { return repeat_; }
  size_t turn() const { return turn_; }
  const std::string& name() const { return current_->name; }
  // Tells the user of it. `done` is the share of it that is over.
  void Show(std::string_view detail = "", double done = 0);

 private:
  struct Subject {
    std::string name;
    std::function<Status()> measure;
    uint32_t repeats;
  };

  const uint32_t count_;
  const Display display_;
  const TimeSource& time_;
  const Progress progress_;
  std::vector<Subject> subjects_;
  std::optional<double> expected_seconds_;
  Instant began_;
  const Subject* current_ = nullptr;
  uint32_t repeat_ = 0;
  size_t turn_ = 0;
  size_t turns_ = 0;
  size_t turns_logged_ = 0;
};

}  // namespace feedbench::bench
