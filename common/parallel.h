#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "common/status.h"

namespace feedbench {

// Calls `work` for 0 to `items` - 1 on up to `threads` threads, the caller's among them. Items are
// begun in order, and none after a failure, so the failure returned is that of the lowest item.
inline Status InParallel(size_t items, size_t threads, const std::function<Status(size_t)>& work) {
  std::vector<std::pair<size_t, Status>> failures(std::max<size_t>(std::min(threads, items), 1),
                                                  {items, {}});
  std::atomic<size_t> next = 0;
  const auto help = [&](size_t thread) {
    for (size_t item = 0; (item = next++) < items;) {
      if (Status status = work(item); !status.ok()) {
        failures[thread] = {item, std::move(status)};
        next = items;
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t thread = 1; thread < failures.size(); ++thread) helpers.emplace_back(help, thread);
    help(0);
  }
  return std::ranges::min(failures, {}, &std::pair<size_t, Status>::first).second;
}

}  // namespace feedbench
