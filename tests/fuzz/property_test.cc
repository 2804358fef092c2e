#include <gtest/gtest.h>

#include "common/text.h"
#include "pipeline/random.h"
#include "tests/fuzz/targets.h"

namespace feedbench::pipeline {
namespace {

constexpr int kMutants = 1500;

void Mutate(std::string& input, Random& random) {
  if (input.empty()) return;
  const size_t at = random.Below(static_cast<int>(input.size()));
  const size_t length = 1 + random.Below(16);
  switch (random.Below(6)) {
    case 0:
      input.resize(at);
      break;
    case 1:
      input.erase(at, length);
      break;
    case 2:
      input.insert(at, input.substr(random.Below(static_cast<int>(input.size())), length));
      break;
    case 3:
      input.replace(at, 4, random.Below(2) == 0 ? std::string(4, '\0') : "\xff\xff\xff\x7f");
      break;
    default:
      input[at] = static_cast<char>(random.Next());
  }
}

using ParserTest = testing::TestWithParam<FuzzTarget>;

TEST_P(ParserTest, AcceptsGoodInputAndKeepsItsPromisesOnDamagedInput) {
  const std::vector<std::string> seeds = GetParam().seeds();
  for (const std::string& seed : seeds) EXPECT_TRUE(GetParam().run(seed)) << Printable(seed);
  Random random(1);
  int refused = 0;
  for (int mutant = 0; mutant < kMutants; ++mutant) {
    std::string input = seeds[mutant % seeds.size()];
    for (int changes = 1 + random.Below(3); changes > 0; --changes) Mutate(input, random);
    ASSERT_NO_THROW(refused += GetParam().run(input) ? 0 : 1) << Printable(input);
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kMutants);
}

INSTANTIATE_TEST_SUITE_P(, ParserTest,
                         testing::ValuesIn(FuzzTargets().begin(), FuzzTargets().end()),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace feedbench::pipeline
