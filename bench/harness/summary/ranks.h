// Makes one job's figures of its ranks'. Pure functions.

#pragma once

#include <vector>

#include "protos/result.pb.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// Of one trial. Counts, rates and memory add up, histograms merge, and the times that a share is
// taken of are means. There must be at least one rank.
Measurement MergeRanks(const std::vector<Measurement>& ranks);

// Of ranks, or of clients. Their digests add up too, if each has one.
Audit SumAudits(const std::vector<Audit>& audits);

// By repeat, and then by rank.
JobReport ReportJob(const std::vector<std::vector<Measurement>>& repeats);

}  // namespace feedbench::bench
