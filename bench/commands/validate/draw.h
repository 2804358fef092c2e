// A random configuration, from its seed to its settings. Pure functions.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/commands/validate/generated_sets.h"
#include "protos/stage.pb.h"

namespace feedbench::bench::validate {

// What chance decides, which is the same on every machine.
struct Draw {
  static Draw Of(uint64_t seed, uint32_t number);

  const GeneratedSet* set = nullptr;
  // kFolderStore, or a bucket's name.
  std::string_view store;
  bool remote = false;
  uint32_t servers = 1;
  uint32_t batch_size = 1;
  std::string_view payload;
  double store_rtt_seconds = 0;
  double link_rtt_seconds = 0;
  // As a share of each round trip.
  double jitter = 0;
  // Of a step that is not meant to limit, over the expected rate. 0 for no such step.
  double step_speed = 0;
  // Picks among the causes that can be planted, and its share of the rate without it. A share of 1
  // plants none.
  uint32_t cause = 0;
  double cause_share = 1;
};

// What the calibration and the user's options say of the data and the host.
struct DrawFacts {
  // A storage link can be put before it.
  bool bucket = false;
  bool opaque = false;
  bool sharded = false;
  double samples = 1;
  // For a sample. Decoded bytes are those of `uint8`, or of a record.
  double stored_bytes = 1;
  double decoded_bytes = 1;
  double requests = 1;
  double memory_bytes = 0;
  double calibrated_rate = 0;
  double least_seconds = 1;
  // 0 unless the user gave them.
  uint32_t given_batch_size = 0;
  uint32_t given_servers = 0;
};

struct Configuration {
  // Each is KEY=VALUE. A planted sizing option is the last.
  std::vector<std::string> settings;
  // The bottleneck that is arranged, if any.
  Stage::Kind planted = Stage::unknown;
  // The planted limit if it is an emulated one, and otherwise 0.
  double planted_rate = 0;
  // 1 for local loading.
  uint32_t loaders = 1;
  uint32_t batch_size = 1;
  double batch_bytes = 0;
};

// Gives the samples a second that are expected under these settings.
using RateEstimate = std::function<double(const std::vector<std::string>&)>;

// Lowers the batch and the count of servers to what the host has the memory and the time for, and
// sets any planted limit from the rate that is expected without it.
Configuration Configure(const Draw& draw, const DrawFacts& facts, const RateEstimate& estimate);

}  // namespace feedbench::bench::validate
