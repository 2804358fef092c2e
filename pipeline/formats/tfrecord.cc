// TFRecord: each record is a 64-bit length, its checksum, a tf.train.Example, and its checksum.
// The Example is walked and not parsed, so that the image's place is learnt without reading it.

#include <algorithm>
#include <array>

#include "common/text.h"
#include "pipeline/formats/crc32c.h"
#include "pipeline/formats/shards.h"

namespace feedbench::pipeline {
namespace {

constexpr std::array<std::string_view, 5> kTfRecordExtensions = {"tfrecord", "tfrecords", "tfrec",
                                                                 "tfr", "record"};
constexpr std::array<std::string_view, 6> kImageFeatures = {
    "image/encoded", "image", "image_raw", "img_raw", "image/data", "jpg"};
constexpr std::array<std::string_view, 5> kLabelFeatures = {"image/class/label", "label", "class",
                                                            "image/label", "target"};
constexpr size_t kRecordHeadBytes = 12;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxDigits = 20;

// Also `train-00000-of-01024` and `train.tfrecord-00000-of-01024`.
bool IsNamedLikeTfRecord(const FileName& file) {
  const std::string_view extension = file.extension;
  return std::ranges::count(kTfRecordExtensions, extension) > 0 ||
         (file.name.find("-of-0") != std::string::npos &&
          (extension.empty() || extension.starts_with("tfrec")));
}

bool IsTfRecord(Bytes head) {
  return head.size() >= kRecordHeadBytes && MaskedCrc32c(head.first(8)) == Load<uint32_t>(head, 8);
}

bool WantsWholeRecords(const DataSettings& settings) { return settings.image_field() == "none"; }

Status NotAnExample() {
  return Error(StatusCode::kDataLoss,
               "it is not a tf.train.Example\nTo load records whole, pass --image-field none.");
}

// Protobuf's wire format.
class Wire {
 public:
  struct Field {
    uint64_t number = 0;
    // Of a varint.
    std::optional<uint64_t> value;
    // Of a length-delimited field, whose contents come next in the stream.
    std::optional<uint64_t> end;
  };

  explicit Wire(ObjectStream& stream) : stream_(stream) {}

  StatusOr<uint64_t> Varint() {
    ASSIGN_OR_RETURN(const Bytes bytes, stream_.Peek(10));
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size(); ++i) {
      value |= uint64_t{bytes[i] & 0x7fU} << (7 * i);
      if (bytes[i] >= 0x80) continue;
      RETURN_IF_ERROR(stream_.Skip(i + 1));
      return value;
    }
    RETURN_IF_ERROR(stream_.Skip(10));
    return NotAnExample();
  }

  // Calls `visit` for each field up to `end`, and skips what it leaves unread.
  template <typename Visit>
  Status ForEach(uint64_t end, const Visit& visit) {
    while (stream_.position() < end) {
      ASSIGN_OR_RETURN(const Field field, NextField(end));
      RETURN_IF_ERROR(visit(field));
      if (field.end && stream_.position() > *field.end) return NotAnExample();
      if (field.end) RETURN_IF_ERROR(stream_.Skip(*field.end - stream_.position()));
    }
    return stream_.position() == end ? Status() : NotAnExample();
  }

 private:
  StatusOr<Field> NextField(uint64_t end) {
    ASSIGN_OR_RETURN(const uint64_t tag, Varint());
    Field field{tag >> 3};
    const uint64_t type = tag & 7;
    if (type == 1 || type == 5) {
      RETURN_IF_ERROR(stream_.Skip(type == 1 ? 8 : 4));
      return field;
    }
    if (type != 0 && type != 2) return NotAnExample();
    ASSIGN_OR_RETURN(const uint64_t value, Varint());
    if (stream_.position() > end || (type == 2 && value > end - stream_.position()))
      return NotAnExample();
    (type == 0 ? field.value : field.end) = type == 0 ? value : stream_.position() + value;
    return field;
  }

  ObjectStream& stream_;
};

// A feature's name and first value.
struct Feature {
  std::string name;
  std::optional<int64_t> number;
  // Of bytes, which are kept if they are few enough to be a label.
  std::optional<uint64_t> offset;
  uint64_t length = 0;
  std::string digits;
};

class ExampleReader {
 public:
  explicit ExampleReader(ObjectStream& stream) : stream_(stream), wire_(stream) {}

  // Example { 1: Features { 1: repeated entry } }
  Status Read(uint64_t end, std::vector<Feature>& features) {
    return wire_.ForEach(end, [&](const Wire::Field& outer) {
      if (outer.number != 1 || !outer.end) return Status();
      return wire_.ForEach(*outer.end, [&](const Wire::Field& entry) {
        return entry.number == 1 && entry.end ? ReadEntry(*entry.end, features.emplace_back())
                                              : Status();
      });
    });
  }

 private:
  // { 1: name, 2: Feature { 1: BytesList, or 3: Int64List } }
  Status ReadEntry(uint64_t end, Feature& feature) {
    return wire_.ForEach(end, [&](const Wire::Field& part) {
      if (!part.end || part.number > 2) return Status();
      if (part.number == 1) return ReadText(*part.end, kMaxNameBytes, feature.name);
      return wire_.ForEach(*part.end, [&](const Wire::Field& list) {
        if (!list.end || (list.number != 1 && list.number != 3)) return Status();
        return wire_.ForEach(*list.end, [&](const Wire::Field& item) {
          return item.number == 1 ? ReadItem(item, list.number == 1, feature) : Status();
        });
      });
    });
  }

  Status ReadItem(const Wire::Field& item, bool of_bytes, Feature& feature) {
    if (feature.number || feature.offset) return {};
    if (of_bytes && item.end) {
      feature.offset = stream_.position();
      feature.length = *item.end - stream_.position();
      return ReadText(*item.end, kMaxDigits, feature.digits);
    }
    feature.number = item.value;
    if (item.end > stream_.position()) {
      ASSIGN_OR_RETURN(feature.number, wire_.Varint());
    }
    return {};
  }

  Status ReadText(uint64_t end, size_t most, std::string& text) {
    ASSIGN_OR_RETURN(const Bytes bytes, stream_.Take(std::min(most, end - stream_.position())));
    text = AsText(bytes);
    return {};
  }

  ObjectStream& stream_;
  Wire wire_;
};

const Feature* Choose(const std::vector<Feature>& features, const std::string& chosen,
                      std::span<const std::string_view> usual) {
  const Feature* best = nullptr;
  size_t best_rank = SIZE_MAX;
  for (const Feature& feature : features) {
    const size_t rank = FieldRank(feature.name, chosen, usual).value_or(SIZE_MAX);
    if (rank >= best_rank || !(feature.offset || feature.number)) continue;
    best = &feature;
    best_rank = rank;
  }
  return best;
}

Status AddExample(const std::vector<Feature>& features, const DataSettings& settings,
                  ShardScan& scan) {
  const auto lacks = [&](std::string_view what, std::string_view option,
                         const std::string& chosen) {
    std::set<std::string> seen;
    for (const Feature& feature : features) seen.insert(feature.name);
    return LacksField(what, option, chosen, seen);
  };
  const Feature* image = Choose(features, settings.image_field(), kImageFeatures);
  if (image == nullptr || !image->offset)
    return lacks("image", "--image-field", settings.image_field());
  int32_t label = kNoLabel;
  if (const Feature* found = Choose(features, settings.label_field(), kLabelFeatures)) {
    ASSIGN_OR_RETURN(label, found->number ? ToLabel(*found->number) : ToLabel(found->digits));
  } else if (settings.has_label_field() && settings.label_field() != "none") {
    return lacks("label", "--label-field", settings.label_field());
  }
  return scan.Add(*image->offset, image->length, label);
}

Status ScanRecord(ObjectStream& stream, const DataSettings& settings, ShardScan& scan) {
  ASSIGN_OR_RETURN(const Bytes head, stream.Take(kRecordHeadBytes));
  const auto length = Load<uint64_t>(head);
  if (!IsTfRecord(head) || length > 2 * kMaxSampleBytes) {
    return Error(StatusCode::kDataLoss, "it does not start as a TFRecord does");
  }
  if (WantsWholeRecords(settings)) {
    RETURN_IF_ERROR(scan.Add(stream.position(), length, kNoLabel));
    return stream.Skip(length + kChecksumBytes);
  }
  std::vector<Feature> features;
  RETURN_IF_ERROR(ExampleReader(stream).Read(stream.position() + length, features));
  RETURN_IF_ERROR(stream.Skip(kChecksumBytes));
  return AddExample(features, settings, scan);
}

StatusOr<Index> IndexTfRecord(Survey& survey) {
  ASSIGN_OR_RETURN(const std::vector<uint32_t> shards, FindShards(survey, "tfrecord"));
  ASSIGN_OR_RETURN(
      Index index,
      IndexShards(survey, shards, IsTfRecord, [&](ObjectStream& stream, ShardScan& scan) -> Status {
        while (scan.quota.left > 0) {
          ASSIGN_OR_RETURN(const Bytes next, stream.Peek(1));
          if (next.empty()) break;
          const uint64_t start = stream.position();
          if (const Status status = ScanRecord(stream, survey.settings, scan); !status.ok()) {
            return Annotate(status,
                            fmt::format("record {} at byte {}", scan.samples.size(), start));
          }
        }
        return {};
      }));
  if (WantsWholeRecords(survey.settings)) index.encoding = OPAQUE;
  return index;
}

}  // namespace

DatasetFormat TfRecordFormat() {
  return {.name = "tfrecord",
          .index = IndexTfRecord,
          .is_shard_name = IsNamedLikeTfRecord,
          .is_shard_head = IsTfRecord,
          .has_image_field = true,
          .has_label_field = true};
}

}  // namespace feedbench::pipeline
