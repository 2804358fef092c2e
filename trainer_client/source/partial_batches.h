#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "pipeline/batch.h"
#include "protos/loader.pb.h"

namespace feedbench::trainer_client {

// The batches of a session whose parts are arriving on several connections. Any number of threads
// may share one.
class PartialBatches {
 public:
  // The pool must outlive it.
  PartialBatches(uint64_t part_bytes, BufferPool& buffers)
      : part_bytes_(part_bytes), buffers_(buffers) {}

  // Where the part's bytes go. `header` comes with the part at offset 0.
  StatusOr<std::span<uint8_t>> Begin(const Part& part, std::optional<BatchHeader> header);

  // They are there. Returns the batch if that makes it whole.
  std::optional<pipeline::Batch> End(const Part& part);

 private:
  struct Partial {
    pipeline::Batch batch;
    std::set<uint64_t> begun;
    uint64_t parts_left = 0;
  };

  const uint64_t part_bytes_;
  BufferPool& buffers_;
  std::mutex mutex_;
  // By step.
  std::map<uint64_t, Partial> partials_;
};

inline Status MalformedReply() { return absl::DataLossError("it sent a malformed reply"); }

}  // namespace feedbench::trainer_client
