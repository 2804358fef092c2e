// How generated samples are laid out in objects.

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "pipeline/image/image.h"
#include "protos/options.pb.h"

namespace feedbench::pipeline {

// Opaque ones, and not images.
inline bool MakesRecords(const GenerateOptions& options) {
  return options.format() == "records" ||
         (options.format() == "tfrecord" && options.has_record_bytes());
}

struct GeneratedObject {
  std::string key;
  std::string contents;
};

// The object numbered `object`, which holds the samples from `first` to before `end`.
GeneratedObject LayOutObject(const GenerateOptions& options, uint64_t object, uint64_t first,
                             uint64_t end, const std::function<std::string(uint64_t sample)>& make);

// What makes a COCO set of its images: some boxes on each.
GeneratedObject CocoAnnotations(const GenerateOptions& options,
                                const std::function<Size(uint64_t sample)>& size_of);

// A tf.train.Example with ImageNet's keys, framed as a TFRecord.
std::string ImageRecord(std::string_view jpeg, uint32_t label);

}  // namespace feedbench::pipeline
