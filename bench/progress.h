#pragma once

#include <string_view>

namespace feedbench {

// One line on standard error that is redrawn in place, and only if that is a terminal.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { Show(""); }

  void Show(std::string_view activity) const;
  // With a bar. `done` is from 0 to 1.
  void Show(std::string_view activity, double done) const;

 private:
  bool terminal_;
};

}  // namespace feedbench
