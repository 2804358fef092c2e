#include "pipeline/formats/shards.h"

#include <algorithm>

#include "common/machine.h"
#include "common/parallel.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/formats/detection.h"
#include "pipeline/formats/splits.h"
#include "pipeline/git_lfs.h"

namespace feedbench::pipeline {
namespace {

// Shards scanned by each thread before their samples join the index.
constexpr size_t kShardsPerWave = 4;
constexpr size_t kMostFieldsListed = 24;

// Each mostly waits for its store.
size_t ThreadsFor(const Store& store) {
  return std::max<size_t>(UsableCores(), IsDistant(store.kind()) ? 16 : 4);
}

// A class that is named, and not numbered, is known only once all is scanned.
Quota QuotaOf(const DataSettings& settings) {
  Quota quota;
  for (const std::string& name : settings.classes()) {
    const std::optional<int32_t> label = ParseInteger<int32_t>(name);
    if (!label) return {};
    quota.labels.insert(*label);
  }
  if (settings.has_max_samples()) quota.left = settings.max_samples();
  return quota;
}

Status Scan(const Survey& survey, const std::function<bool(Bytes)>& is_plain,
            const Scanner& scanner, ShardScan& scan) {
  ObjectStream stream(*survey.store, survey.objects[scan.object]);
  ASSIGN_OR_RETURN(const Bytes head, stream.Peek(kLfsPointer.size()));
  if (AsText(head) == kLfsPointer) {
    return Error(StatusCode::kDataLoss,
                 "it is a Git LFS pointer, not a shard\nFetch the data with `git lfs pull`.");
  }
  RETURN_IF_ERROR(stream.Unpack(is_plain));
  scan.compressed = stream.compressed();
  return scanner(stream, scan);
}

Status Merge(const ShardScan& scan, std::string_view key, Quota& quota, Index& index) {
  if (index.samples.size() + scan.samples.size() > kMaxSamples) {
    return Error(StatusCode::kOutOfRange, "it has over {} samples\nPass --max-samples.",
                 FormatCount(kMaxSamples));
  }
  index.compressed[scan.object] = scan.compressed;
  for (size_t i = 0; i < scan.samples.size(); ++i) {
    quota.Count(index.samples.emplace_back(scan.samples[i]).label);
    if (!scan.names.empty()) index.names.Add(scan.names[i]);
  }
  for (const std::string& name : scan.ignored.examples)
    index.ignored.Add(fmt::format("{}/{}", key, name));
  index.ignored.count += scan.ignored.count - scan.ignored.examples.size();
  return {};
}

}  // namespace

Status ShardScan::Add(uint64_t offset, uint64_t length, int32_t label, std::string_view name) {
  if (length > kMaxSampleBytes) {
    return Error(StatusCode::kOutOfRange, "the sample at byte {} is over the limit of 2 GiB",
                 offset);
  }
  if (compressed && offset + length > kMaxUnpackedBytes) {
    return Error(StatusCode::kOutOfRange,
                 "it unpacks to over 16 GiB, and a compressed shard is held whole\nDecompress it.");
  }
  if (samples.size() == kMaxSamples)
    return Error(StatusCode::kOutOfRange, "it has too many samples");
  samples.push_back({offset, static_cast<uint32_t>(length), object, label,
                     static_cast<uint32_t>(samples.size())});
  if (!name.empty()) names.Add(name);
  quota.Count(label);
  return {};
}

StatusOr<Index> IndexShards(Survey& survey, const std::vector<uint32_t>& shards,
                            const std::function<bool(Bytes)>& is_plain, const Scanner& scanner,
                            std::optional<Quota> instead) {
  Index index{.sharded = true, .compressed = std::vector<bool>(survey.objects.size())};
  survey.consulted.insert(survey.consulted.end(), shards.begin(), shards.end());
  Quota quota = std::move(instead).value_or(QuotaOf(survey.settings));
  const size_t threads = ThreadsFor(*survey.store);
  std::atomic<size_t> scanned = 0;
  while (scanned < shards.size() && quota.left > 0) {
    // Under a quota the waves start small, so that little is scanned in vain.
    const size_t first = scanned;
    const size_t most = survey.settings.has_max_samples() ? first + 1 : shards.size();
    std::vector<ShardScan> wave(std::min({most, threads * kShardsPerWave, shards.size() - first}));
    std::vector<Status> outcomes(wave.size());
    InParallel(wave.size(), threads, [&](size_t item) {
      wave[item].object = shards[first + item];
      wave[item].quota = quota;
      survey.progress.Show(fmt::format("indexing {}", survey.objects[shards[first + item]].key),
                           static_cast<double>(scanned) / static_cast<double>(shards.size()));
      outcomes[item] = Scan(survey, is_plain, scanner, wave[item]);
      ++scanned;
      return outcomes[item];
    }).IgnoreError();
    // A shard beyond the quota may be as bad as it likes.
    for (size_t item = 0; item < wave.size() && quota.left > 0; ++item) {
      const std::string_view key = survey.objects[wave[item].object].key;
      RETURN_IF_ERROR(Annotate(outcomes[item], Printable(key)));
      const ShardScan scan = std::move(wave[item]);
      RETURN_IF_ERROR(Merge(scan, key, quota, index));
    }
  }
  survey.partial |= quota.left == 0;
  return index;
}

StatusOr<std::vector<uint32_t>> FindShards(const Survey& survey, std::string_view format_name) {
  ASSIGN_OR_RETURN(const DatasetFormat* format, FindFormat(format_name));
  std::vector<uint32_t> named;
  std::vector<uint32_t> others;
  for (const uint32_t id : survey.objects.ids()) {
    const auto [kind, shard_of] = TypeByName(survey.objects[id]);
    if (shard_of == format) named.push_back(id);
    if (shard_of == nullptr && (kind == FileKind::kUnknown || kind == FileKind::kArray)) {
      others.push_back(id);
    }
  }
  if (!named.empty()) others.clear();
  std::vector<FileType> found(others.size());
  RETURN_IF_ERROR(InParallel(others.size(), ThreadsFor(*survey.store), [&](size_t item) -> Status {
    ASSIGN_OR_RETURN(found[item], TypeByHead(*survey.store, survey.objects[others[item]]));
    return {};
  }));
  for (size_t item = 0; item < others.size(); ++item) {
    if (found[item].shard_of == format) named.push_back(others[item]);
  }
  RETURN_IF_ERROR(RefuseSplitShards(survey, named));
  return named;
}

std::optional<size_t> FieldRank(std::string_view name, const std::string& chosen,
                                std::span<const std::string_view> usual) {
  if (!chosen.empty()) return name == chosen ? std::optional<size_t>(0) : std::nullopt;
  const auto found = std::ranges::find(usual, name);
  return found == usual.end() ? std::nullopt : std::optional<size_t>(found - usual.begin());
}

StatusOr<int32_t> ToLabel(int64_t number) {
  if (std::in_range<int32_t>(number)) return static_cast<int32_t>(number);
  return Error(StatusCode::kOutOfRange,
               "the label {} does not fit in 32 bits\nPass --label-field none.", number);
}

StatusOr<int32_t> ToLabel(std::string_view digits) {
  std::string_view whole = Trim(digits);
  // A column of floats is written as `1.0`.
  if (const size_t point = whole.find('.'); point == whole.find_last_not_of('0'))
    whole = whole.substr(0, point);
  if (const std::optional<int64_t> number = ParseInteger<int64_t>(whole)) return ToLabel(*number);
  return Error(StatusCode::kDataLoss,
               "the label '{}' is not a whole number\nPass another --label-field, or none.",
               Printable(digits.substr(0, 32)));
}

Status LacksField(std::string_view what, std::string_view option, const std::string& chosen,
                  const std::set<std::string>& seen) {
  std::vector<std::string> fields;
  for (const std::string& field : seen) {
    if (fields.size() < kMostFieldsListed) fields.push_back(Printable(field));
  }
  return Error(
      StatusCode::kNotFound,
      "it has no {}; {}\nName the right one with {}, or pass --format records.",
      chosen.empty() ? what : fmt::format("field '{}'", chosen),
      fields.empty() ? "it has no fields at all" : "its fields are " + JoinWords(fields, "and"),
      option);
}

}  // namespace feedbench::pipeline
