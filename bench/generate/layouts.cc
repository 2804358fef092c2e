#include "bench/generate/layouts.h"

#include "pipeline/formats/crc32c.h"
#include "pipeline/formats/tar.h"

namespace feedbench {
namespace {

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// A length-delimited protobuf field.
std::string Field(uint64_t number, std::string_view contents) {
  return fmt::format("{}{}{}", Varint(number << 3 | 2), Varint(contents.size()), contents);
}

// `list` is 1 for bytes, and 3 for integers.
std::string Feature(std::string_view name, uint64_t list, std::string_view value) {
  return Field(1, Field(1, name) + Field(2, Field(list, Field(1, value))));
}

std::string Framed(std::string_view data) {
  std::string record;
  Append(uint64_t{data.size()}, record);
  Append(MaskedCrc32c(AsBytes(record)), record);
  record += data;
  Append(MaskedCrc32c(AsBytes(data)), record);
  return record;
}

}  // namespace

std::string ImageRecord(std::string_view jpeg, uint32_t label) {
  return Framed(
      Field(1, Feature("image/class/label", 3, Varint(label)) + Feature("image/encoded", 1, jpeg)));
}

GeneratedObject LayOutObject(const GenerateOptions& options, uint64_t object, uint64_t first,
                             uint64_t end, const std::function<std::string(uint64_t)>& make) {
  // The zeros make the order of the names that of the numbers.
  const auto label = [&](uint64_t sample) {
    return static_cast<uint32_t>(sample % options.classes());
  };
  if (options.format() == "image-folder") {
    return {fmt::format("class{:0{}}/{:07}.jpg", label(first),
                        std::to_string(options.classes() - 1).size(), first),
            make(first)};
  }
  GeneratedObject made;
  if (options.format() == "webdataset") {
    made.key = fmt::format("shard-{:06}.tar", object);
    TarWriter tar(made.contents);
    for (uint64_t sample = first; sample < end; ++sample) {
      tar.Add(fmt::format("{:07}.cls", sample), std::to_string(label(sample)));
      tar.Add(fmt::format("{:07}.jpg", sample), make(sample));
    }
  } else {
    const bool bare = options.format() == "records";
    made.key = bare ? fmt::format("records-{:07}.bin", object)
                    : fmt::format("shard-{:06}.tfrecord", object);
    for (uint64_t sample = first; sample < end; ++sample) {
      made.contents += bare                    ? make(sample)
                       : MakesRecords(options) ? Framed(make(sample))
                                               : ImageRecord(make(sample), label(sample));
    }
  }
  return made;
}

}  // namespace feedbench
