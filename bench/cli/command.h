#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/document/document.h"
#include "common/command_line.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// What a folder of bench/commands defines, as `Command Definition()`.
struct Command {
  Syntax syntax;
  Status (*run)(const Arguments&) = nullptr;
  // For a command that writes results. `report` uses it too, so it is a pure function.
  Document (*present)(const Result&) = nullptr;
  // The `command` of results that come from elsewhere, and that it presents too.
  std::string_view also_presents;
  // If it is another program, that one's name, in place of `run`.
  std::string_view program;
};

// Those of bench/commands.inc.
const std::vector<Command>& Commands();

// As the command that wrote it does.
Document Present(const Result& result);

// `feedbench WORDS...`
Status RunCommand(const std::vector<std::string>& words);

}  // namespace feedbench::bench
