#include "common/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include <fmt/core.h>

#include "common/text.h"

namespace feedbench {

Progress::Progress() : terminal_(isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

void Progress::Show(std::string_view activity) const {
  if (!terminal_) return;
  shown_ = Now();
  // Erases the line, and turns wrapping off while writing so that a long text stays on it.
  std::fputs(fmt::format("\r\x1b[K\x1b[?7l{}\x1b[?7h", Printable(activity)).c_str(), stderr);
}

void Progress::Show(std::string_view activity, double done) const {
  constexpr int kCells = 20;
  done = std::clamp(done, 0.0, 1.0);
  std::string bar;
  for (int cell = 0; cell < kCells; ++cell) bar += cell + 1 <= done * kCells ? "█" : "░";
  Show(fmt::format("{} {:3.0f}%  {}", bar, done * 100, activity));
}

void Progress::Log(std::string_view line) { std::fputs((Printable(line) + "\n").c_str(), stderr); }

bool Progress::Due() const {
  return terminal_ && Now() - shown_.load() > std::chrono::milliseconds(100);
}

}  // namespace feedbench
