#include "bench/commands.h"
#include "common/program.h"

int main(int argc, char** argv) { return feedbench::RunProgram(argc, argv, feedbench::RunCommand); }
