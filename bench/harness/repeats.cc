#include "bench/harness/repeats.h"

#include <algorithm>

#include "common/interrupt.h"
#include "common/units.h"

namespace feedbench::bench {

void Repeats::Add(std::string name, std::function<Status()> measure, uint32_t most) {
  subjects_.push_back({std::move(name), std::move(measure), std::min(most, count_)});
  turns_ += subjects_.back().repeats;
}

void Repeats::ExpectSeconds(double seconds) {
  constexpr double kLongWaitSeconds = 10;
  expected_seconds_ = seconds;
  if (display_ == Display::kProgressBarAndTime && seconds >= kLongWaitSeconds)
    Progress::Log(fmt::format("measuring should take about {}", FormatWait(seconds)));
}

Status Repeats::Run() {
  began_ = time_.Now();
  for (; repeat_ < count_; ++repeat_) {
    if (repeat_ == 1 && !expected_seconds_) ExpectSeconds(ToSeconds(time_.Now() - began_) * count_);
    for (size_t i = 0; i < subjects_.size(); ++i) {
      current_ = &subjects_[repeat_ % 2 == 0 ? i : subjects_.size() - 1 - i];
      if (repeat_ >= current_->repeats) continue;
      RETURN_IF_ERROR(CheckInterrupt());
      RETURN_IF_ERROR(current_->measure());
      ++turn_;
    }
  }
  return {};
}

Status Repeats::Run(Result& result) {
  Status status = Run();
  if (expected_seconds_) result.set_expected_seconds(*expected_seconds_);
  result.set_took_seconds(ToSeconds(time_.Now() - began_));
  result.set_partial(!status.ok());
  return status;
}

void Repeats::Show(std::string_view detail, double done) {
  if (display_ != Display::kLogLines) {
    if (!progress_.Due()) return;
    return progress_.Show(fmt::format("repeat {} of {}: {}{}{}", repeat_ + 1, count_, name(),
                                      detail.empty() ? "" : ", ", detail),
                          (static_cast<double>(turn_) + done) / static_cast<double>(turns_));
  }
  // Turns that were not shown took no time.
  const double each =
      turns_logged_ > 0 ? ToSeconds(time_.Now() - began_) / static_cast<double>(turns_logged_) : 0;
  ++turns_logged_;
  Progress::Log(fmt::format(
      "run {} of {}: {}{}", turn_ + 1, turns_, name(),
      each > 0
          ? fmt::format(" (about {} left)", FormatWait(each * static_cast<double>(turns_ - turn_)))
          : ""));
}

}  // namespace feedbench::bench
