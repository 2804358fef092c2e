#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "pipeline/storage/store.h"
#include "protos/trial.pb.h"

namespace feedbench::bench::storage {

// Objects cut into reads of one size, and handed out in a shuffled order that goes on from trial to
// trial, so that none is repeated before all have been made.
class ReadOrder {
 public:
  // The listing must outlive it, and has no empty object. Clients take the reads in turn.
  ReadOrder(const pipeline::Listing& objects, uint32_t read_bytes, uint32_t client,
            uint32_t clients);

  uint64_t longest_bytes() const { return longest_bytes_; }

  // Into the start of `buffer`.
  pipeline::Read Next(std::span<uint8_t> buffer);

 private:
  const pipeline::Listing& objects_;
  const uint32_t read_bytes_;
  uint64_t longest_bytes_ = 0;
  // The number of each object's first read, and then the number of reads.
  std::vector<uint64_t> starts_ = {0};
  const uint32_t clients_;
  uint64_t position_;
};

// Keeps exactly `concurrency` reads in flight, through the loader's own reader, for a warm-up and
// then `duration`. A read that spans an end of the period counts by its share of time inside.
// `meet` waits for the other clients, with the load going on, before the period and after it.
StatusOr<ReadMeasurement> MeasureReads(const pipeline::Store& store, ReadOrder& order,
                                       uint32_t concurrency, Duration duration,
                                       const std::function<Status()>& meet);

}  // namespace feedbench::bench::storage
