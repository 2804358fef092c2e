// CIFAR's binary version: records of a label and three planes of 32 by 32 bytes. CIFAR-100 has a
// coarse label and then a fine one.

#include <algorithm>

#include "common/text.h"
#include "pipeline/formats/shards.h"

namespace feedbench {
namespace {

constexpr size_t kImageBytes = size_t{3} * 32 * 32;
constexpr size_t kMaxNamesBytes = 1 << 20;

bool IsTestSplit(std::string_view key) {
  return key.substr(key.rfind('/') + 1).starts_with("test");
}

// The test batch lies beside the training ones, and is read only if it is alone or was asked for.
std::vector<uint32_t> FindBatches(const Survey& survey) {
  std::vector<uint32_t> batches;
  for (const FileKind kind : {FileKind::kCifar, FileKind::kArray}) {
    for (const uint32_t id : survey.objects.ids()) {
      if (KindOf(survey.objects[id]) == kind) batches.push_back(id);
    }
    if (!batches.empty()) break;
  }
  const auto test = [&](uint32_t id) { return IsTestSplit(survey.objects[id].key); };
  if (survey.choice.empty() && !std::ranges::all_of(batches, test)) std::erase_if(batches, test);
  return batches;
}

Status NameClasses(Survey& survey, const std::string& key, Index& index) {
  const std::optional<uint32_t> id = survey.objects.Find(key);
  if (!id) return {};
  survey.consulted.push_back(*id);
  ASSIGN_OR_RETURN(const std::string names,
                   ReadWhole(*survey.store, survey.objects[*id], kMaxNamesBytes));
  for (const std::string_view line : Split(names, '\n')) {
    if (!Trim(line).empty()) index.classes.emplace(index.classes.size(), Trim(line));
  }
  return {};
}

}  // namespace

StatusOr<Index> IndexCifar(Survey& survey) {
  const std::vector<uint32_t> batches = FindBatches(survey);
  if (batches.empty()) return Index();
  const Object first = survey.objects[batches.front()];
  const bool hundred = first.size % (kImageBytes + 2) == 0 && first.size % (kImageBytes + 1) != 0;
  const std::string field =
      survey.scenario.has_label_field() ? survey.scenario.label_field() : "fine";
  if (field != "fine" && field != "none" && !(field == "coarse" && hundred)) {
    return UsageError("--label-field: CIFAR's are fine, none, and for CIFAR-100 coarse");
  }

  const auto scanner = [&](ObjectStream& stream, ShardScan& scan) -> Status {
    while (scan.quota.left > 0 && stream.position() < survey.objects[scan.object].size) {
      ASSIGN_OR_RETURN(const Bytes labels, stream.Take(hundred ? 2 : 1));
      const int32_t label = field == "coarse" ? labels.front() : labels.back();
      RETURN_IF_ERROR(scan.Add(stream.position(), kImageBytes, field == "none" ? kNoLabel : label));
      RETURN_IF_ERROR(stream.Skip(kImageBytes));
    }
    return {};
  };
  ASSIGN_OR_RETURN(Index index, IndexShards(
                                    survey, batches, [](Bytes) { return true; }, scanner));
  index.encoding = CIFAR_PLANES;
  if (field == "none") return index;
  const std::string folder(first.key.substr(0, first.key.rfind('/') + 1));
  RETURN_IF_ERROR(NameClasses(
      survey, folder + (hundred ? field + "_label_names.txt" : "batches.meta.txt"), index));
  return index;
}

}  // namespace feedbench
