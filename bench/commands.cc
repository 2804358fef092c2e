#include "bench/cli/command.h"

namespace feedbench::bench {

#define FEEDBENCH_COMMAND(folder) \
  namespace folder {              \
  Command Definition();           \
  }
#include "bench/commands.inc"
#undef FEEDBENCH_COMMAND

const std::vector<Command>& Commands() {
  static const std::vector<Command> kAll = {
#define FEEDBENCH_COMMAND(folder) folder::Definition(),
#include "bench/commands.inc"
#undef FEEDBENCH_COMMAND
  };
  return kAll;
}

}  // namespace feedbench::bench
