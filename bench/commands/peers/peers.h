#pragma once

#include <string_view>

#include "bench/document/document.h"
#include "bench/result/verdict.h"
#include "protos/result.pb.h"

namespace feedbench::bench::peers {

// The adapter of our own Python package, which is measured as the peers are and is no rival.
inline constexpr std::string_view kPythonClient = "remote-loader";

// By its adapter's word, or because its pixels are not torchvision's.
bool DoesOtherWork(const Run& run);

// Whether it lost, repeated, mislabelled or misshaped any sample.
bool DeliversWrongly(const Run& run);

// Ours at the same point of the sweep: the local run, or else the remote one. Null if neither has a
// rate.
const Run* OursBeside(const Run& run, const Result& result);

Sentences PeerSentences(const Result& result);
void Judge(Result& result);

Document Present(const Result& result);

}  // namespace feedbench::bench::peers
