// Bytes that are never decoded: whole files, or slices of `record_bytes`.

#include <algorithm>

#include "common/units.h"
#include "pipeline/formats/dataset_format.h"

namespace feedbench::pipeline {
namespace {

// Text counts as data only where there is nothing else.
std::vector<uint32_t> DataFiles(const Listing& objects) {
  std::vector<uint32_t> data;
  std::vector<uint32_t> notes;
  for (const uint32_t id : objects.ids()) {
    const FileKind kind = KindOf(objects[id]);
    if (kind != FileKind::kClutter) (kind == FileKind::kNote ? notes : data).push_back(id);
  }
  return data.empty() ? notes : data;
}

Status Slice(Survey& survey, const std::vector<uint32_t>& files, Index& index) {
  const uint32_t length = survey.settings.record_bytes();
  uint64_t wanted = 0;
  for (const uint32_t id : files) wanted += survey.objects[id].size / length;
  if (survey.settings.has_max_samples() && survey.settings.max_samples() < wanted) {
    wanted = survey.settings.max_samples();
    survey.partial = true;
  }
  if (wanted == 0 || wanted > kMaxSamples) {
    return Error(
        StatusCode::kOutOfRange, "it makes {} of {}, and there must be from 1 to {}\n{}",
        Counted(static_cast<double>(wanted), "record"), FormatBytes(length),
        FormatCount(kMaxSamples),
        wanted == 0 ? "Lower --record-bytes." : "Raise --record-bytes, or pass --max-samples.");
  }
  index.sharded = true;
  survey.consulted = files;
  for (const uint32_t id : files) {
    const Object object = survey.objects[id];
    const uint64_t records = std::min(object.size / length, wanted - index.samples.size());
    for (uint32_t record = 0; record < records; ++record) {
      index.samples.push_back({uint64_t{record} * length, length, id, kNoLabel, record});
    }
    if (object.size % length > 0) {
      index.ignored.Add(fmt::format(
          "the last {} of {}", FormatBytes(static_cast<double>(object.size % length)), object.key));
    }
  }
  return {};
}

StatusOr<Index> IndexRecords(Survey& survey) {
  Index index{.encoding = OPAQUE};
  const std::vector<uint32_t> files = DataFiles(survey.objects);
  if (survey.settings.has_record_bytes()) {
    RETURN_IF_ERROR(Slice(survey, files, index));
    return index;
  }
  for (const uint32_t id : files) {
    const StatusOr<Sample> sample = WholeObject(survey.objects, id);
    if (!sample.ok()) {
      return Error(sample.status().code(), "{}\nCut the files up with --record-bytes.",
                   Message(sample.status()));
    }
    index.samples.push_back(*sample);
  }
  return index;
}

StatusOr<bool> AcceptsArrays(const Survey& /*survey*/, Clue clue) {
  return clue == Clue::kArrayFiles;
}

}  // namespace

DatasetFormat RecordsFormat() {
  return {.name = "records", .index = IndexRecords, .accepts = AcceptsArrays};
}

}  // namespace feedbench::pipeline
