// Puts a command's conclusions into its result.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench::bench {

using Sentences = std::vector<std::string>;

// Leaves out the empty ones.
std::string JoinSentences(Sentences sentences);

// With what `sentences` returns, unless the result lost samples or has no figures to go by.
void SetVerdict(Sentences (*sentences)(const Result&), Result& result);

// What the run's emulated faults cost. Empty if it had none.
std::string FaultSentence(const Run& run);

// `evidence` is a clause without a full stop, and `remedy` is one or more sentences.
Warning MakeWarning(std::string_view code, std::string_view evidence, std::string_view remedy);

// Adds those whose codes `to` does not have yet.
void MergeWarnings(const Result& from, Result& to);

}  // namespace feedbench::bench
