// What a link's settings mean.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/status.h"
#include "protos/link.pb.h"

namespace feedbench {

// Linux's default limit on a socket's send buffer, and so on what TCP carries in a round trip.
inline constexpr uint32_t kUsualTcpWindowBytes = 4 << 20;

// Fills in what the profile and the defaults supply, and checks the rest.
Status ResolveLink(Link& link);

inline bool HasFaults(const Link& link) {
  return link.has_reset() || link.has_stall() || link.has_outage();
}

// Such as "round trip 17.0 ms ± 2.00 ms at 125 MB/s".
std::string DescribeLink(const Link& link);

// A link's faults, in the order of their starts.
class FaultSchedule {
 public:
  static StatusOr<FaultSchedule> Parse(const Link& link);

  // Nothing past the last. A schedule that repeats has no last.
  std::optional<Fault> At(size_t position) const;

 private:
  std::vector<Fault> faults_;
  double period_seconds_ = 0;
};

}  // namespace feedbench
