#include "bench/cli/command.h"
#include "common/program.h"

int main(int argc, char** argv) {
  return feedbench::RunProgram(argc, argv, feedbench::bench::RunCommand);
}
