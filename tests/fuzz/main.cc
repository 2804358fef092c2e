// Runs the target that FEEDBENCH_FUZZ_TARGET names under libFuzzer, after writing its seeds to the
// folder given first. Without the variable, lists the targets.

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "common/text.h"
#include "tests/fuzz/targets.h"

namespace {

const feedbench::pipeline::FuzzTarget& Chosen() {
  const auto targets = feedbench::pipeline::FuzzTargets();
  static const auto kChosen =
      std::ranges::find(targets, feedbench::Environment("FEEDBENCH_FUZZ_TARGET").value_or(""),
                        &feedbench::pipeline::FuzzTarget::name);
  if (kChosen != targets.end()) return *kChosen;
  for (const feedbench::pipeline::FuzzTarget& target : targets) fmt::print("{}\n", target.name);
  std::exit(feedbench::Environment("FEEDBENCH_FUZZ_TARGET") ? EXIT_FAILURE : EXIT_SUCCESS);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  int number = 0;
  for (const std::string& seed : Chosen().seeds()) {
    if (*count > 1)
      std::ofstream(fmt::format("{}/seed-{}", (*arguments)[1], number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Chosen().run({data, size});
  return 0;
}
