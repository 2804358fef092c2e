#include "pipeline/formats/formats.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/text.h"
#include "pipeline/formats/detection.h"
#include "pipeline/formats/file_kind.h"
#include "pipeline/formats/short_listing.h"
#include "pipeline/formats/splits.h"

namespace feedbench::pipeline {
namespace {

bool NamesDescription(const DataSettings& settings) {
  return Lowercase(settings.data()).ends_with(".json") && !WantsRecords(settings) &&
         SplitLastPart(settings.data()).second.find_first_of("*?{") == std::string::npos;
}

// The folder of the dataset that a JSON file describes, and the file's key within it.
std::pair<std::string, std::string> SplitAtRoot(const std::string& url) {
  std::error_code error;
  const bool plain_path = url.find("://") == std::string::npos;
  auto [folder, key] = SplitLastPart(
      plain_path ? std::filesystem::absolute(url, error).lexically_normal().native() : url);
  const auto [above, name] = SplitLastPart(folder.substr(0, folder.size() - 1));
  if (Lowercase(name) != "annotations" || above.ends_with("://")) return {folder, key};
  return {above, name + "/" + key};
}

Status CheckSettings(const DataSettings& settings, const DatasetFormat& format) {
  if (settings.has_record_bytes() && !WantsRecords(settings)) {
    return UsageError("--record-bytes is only for the format records, and this is {}", format.name);
  }
  if ((settings.has_image_field() && !format.has_image_field) ||
      (settings.has_label_field() && !format.has_label_field)) {
    return UsageError("the format {} has no such fields to choose from", format.name);
  }
  return {};
}

// One split's folder may hold all the shards. Two would be mixed, unless one file describes both.
Status RefuseMixedSplits(const Survey& survey, const Index& index) {
  std::set<std::string_view> folders;
  const auto in_split = [&](uint32_t object) {
    return IsSplit(*folders.insert(TopFolder(index.objects[object].key)).first);
  };
  const bool mixed = std::ranges::all_of(survey.consulted, in_split) &&
                     std::ranges::all_of(index.samples, in_split, &Sample::object) &&
                     folders.size() > 1;
  return mixed ? RefuseSplits({folders.begin(), folders.end()}) : Status();
}

// Counts the objects that hold no sample and were not otherwise of use.
void CountIgnored(const Survey& survey, Index& index) {
  std::vector<bool> used(index.objects.size());
  for (const Sample& sample : index.samples) used[sample.object] = true;
  for (const uint32_t id : survey.consulted) used[id] = true;
  for (const uint32_t id : index.objects.ids()) {
    if (!used[id]) index.ignored.Add(index.objects[id].key);
  }
}

}  // namespace

StatusOr<Location> LocateData(const DataSettings& settings, const StoreOptions& options) {
  return Location::Open(
      NamesDescription(settings) ? SplitAtRoot(settings.data()).first : settings.data(), options);
}

StatusOr<Survey> SurveyData(const Location& location, const DataSettings& settings,
                            const Progress& progress) {
  Survey survey{location.store(), settings, progress};
  survey.choice = location.choice();
  if (NamesDescription(settings)) survey.description = SplitAtRoot(settings.data()).second;
  if (settings.has_max_samples()) {
    RETURN_IF_ERROR(ListEnough(location, survey));
  } else {
    ASSIGN_OR_RETURN(survey.objects, location.List(progress));
  }
  return survey;
}

StatusOr<Index> IndexData(Survey survey) {
  if (!survey.description.empty() && !survey.objects.Find(survey.description)) {
    return Error(StatusCode::kNotFound, "there is no such file");
  }
  ASSIGN_OR_RETURN(const DatasetFormat* format, DetectFormat(survey));
  RETURN_IF_ERROR(CheckSettings(survey.settings, *format));
  ASSIGN_OR_RETURN(Index index, format->index(survey));
  if (index.samples.empty()) {
    return Error(StatusCode::kNotFound, "it holds no samples of the format {}", format->name);
  }
  index.format = format->name;
  index.objects = std::move(survey.objects);
  index.partial = survey.partial;
  for (const Sample& sample : index.samples) {
    if (sample.label != kNoLabel && !index.classes.contains(sample.label)) {
      index.classes[sample.label] = std::to_string(sample.label);
    }
  }
  if (survey.choice.empty()) RETURN_IF_ERROR(RefuseMixedSplits(survey, index));
  CountIgnored(survey, index);
  return index;
}

}  // namespace feedbench::pipeline
