// Stand-ins for the neighbours of a stage that runs alone.

#pragma once

#include <memory>
#include <vector>

#include "pipeline/stage.h"

namespace feedbench::pipeline {

// Batches of the spec's `blank_bytes`, whose contents are whatever their buffer held.
std::unique_ptr<Producer> StartBlanks(const BatchSpec& spec, Credit& credit, WorkerPool& threads,
                                      BufferPool& buffers, Sink sink);

// The same batches over and over, sharing their memory, as the given steps.
std::unique_ptr<Producer> StartReplay(std::vector<Batch> batches, const Steps& steps,
                                      Credit& credit, WorkerPool& threads, Sink sink);

// Keeps each batch's counts and timeline, and drops its tensors.
Sink WithoutTensors(Sink next);

}  // namespace feedbench::pipeline
