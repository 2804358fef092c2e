#include "common/link/settings.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr double kGigabit = 125e6;
constexpr double kLatestFaultSeconds = 31'536'000;

struct Profile {
  std::string_view name;
  double rtt_seconds;
  double jitter_seconds;
  double bytes_per_second;
};

constexpr std::array<Profile, 4> kProfiles = {{
    {"same-rack", 0.0001, 0, 25 * kGigabit},
    {"same-region", 0.001, 0.0001, 10 * kGigabit},
    {"cross-region", 0.060, 0.001, 5 * kGigabit},
    {"home-broadband", 0.020, 0.004, 0.1 * kGigabit},
}};

StatusOr<Fault> ParseFault(std::string_view kind, std::string_view text) {
  const std::vector<std::string_view> times = Split(text, '+');
  const bool lasts = kind != "reset";
  if (times.size() != (lasts ? 2 : 1)) {
    return UsageError("'{}' is not {}", text,
                      lasts ? "of the form START+LENGTH, such as 2s+500ms" : "a time, such as 2s");
  }
  Fault fault;
  fault.set_kind(std::string(kind));
  ASSIGN_OR_RETURN(const double at, ParseSeconds(times.front()));
  ASSIGN_OR_RETURN(const double length, lasts ? ParseSeconds(times.back()) : 0.0);
  if (at + length > kLatestFaultSeconds) return UsageError("'{}' is over a year away", text);
  fault.set_at_seconds(at);
  fault.set_length_seconds(length);
  return fault;
}

}  // namespace

Status ResolveLink(Link& link) {
  const auto* profile = std::ranges::find(kProfiles, link.profile(), &Profile::name);
  if (profile != kProfiles.end()) {
    if (!link.has_rtt_seconds()) link.set_rtt_seconds(profile->rtt_seconds);
    if (!link.has_jitter_seconds()) {
      link.set_jitter_seconds(std::min(profile->jitter_seconds, link.rtt_seconds()));
    }
    if (!link.has_rate_bytes_per_second()) {
      link.set_rate_bytes_per_second(profile->bytes_per_second);
    }
  }
  if (!link.has_rtt_seconds()) link.set_rtt_seconds(0);
  if (!link.has_window_bytes()) link.set_window_bytes(kUsualTcpWindowBytes);
  if (link.jitter_seconds() > link.rtt_seconds()) {
    return UsageError("the jitter may be at most the round trip, rtt");
  }
  return FaultSchedule::Parse(link).status();
}

std::string DescribeLink(const Link& link) {
  std::string text =
      link.rtt_seconds() > 0 ? "round trip " + FormatSeconds(link.rtt_seconds()) : "link";
  if (link.jitter_seconds() > 0) text += " ± " + FormatSeconds(link.jitter_seconds());
  if (link.has_rate_bytes_per_second()) {
    text += fmt::format(" at {}/s", FormatBytes(link.rate_bytes_per_second()));
  }
  if (link.has_window_bytes() && link.window_bytes() != kUsualTcpWindowBytes) {
    text += fmt::format(" with a window of {}", FormatBytes(link.window_bytes()));
  }
  return HasFaults(link) ? text + " with faults" : text;
}

StatusOr<FaultSchedule> FaultSchedule::Parse(const Link& link) {
  FaultSchedule schedule;
  std::vector<Fault>& faults = schedule.faults_;
  for (const auto& [kind, times] :
       {std::pair("reset", link.reset()), {"stall", link.stall()}, {"outage", link.outage()}}) {
    if (times.empty()) continue;
    for (const std::string_view text : Split(times, '/')) {
      const StatusOr<Fault> fault = ParseFault(kind, text);
      if (!fault.ok()) return Annotate(fault.status(), kind);
      faults.push_back(*fault);
    }
  }
  std::ranges::stable_sort(faults, {}, &Fault::at_seconds);
  schedule.period_seconds_ = link.every_seconds();
  if (!link.has_every_seconds()) return schedule;
  if (faults.empty()) return UsageError("every needs a reset, a stall or an outage to repeat");
  for (const Fault& fault : faults) {
    if (fault.at_seconds() + fault.length_seconds() >=
        faults.front().at_seconds() + link.every_seconds()) {
      return UsageError("every: the faults must end before they begin again");
    }
  }
  return schedule;
}

std::optional<Fault> FaultSchedule::At(size_t position) const {
  if (position >= faults_.size() && period_seconds_ == 0) return std::nullopt;
  Fault fault = faults_[position % faults_.size()];
  const size_t round = position / faults_.size();
  fault.set_at_seconds(fault.at_seconds() + static_cast<double>(round) * period_seconds_);
  return fault;
}

}  // namespace feedbench
