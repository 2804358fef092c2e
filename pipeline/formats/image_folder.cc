// CLASS/.../IMAGE in torchvision's order, or a flat folder as unlabelled samples.

#include <algorithm>
#include <set>
#include <tuple>

#include "common/text.h"
#include "common/units.h"
#include "pipeline/formats/dataset_format.h"
#include "pipeline/formats/splits.h"

namespace feedbench::pipeline {
namespace {

std::string_view FolderAt(std::string_view key, size_t level) {
  for (; level > 0; --level) key.remove_prefix(key.find('/') + 1);
  return TopFolder(key);
}

// 0, unless the classes are all within one folder such as `images`, or within those that a pattern
// such as `part*/train` matched.
size_t ClassLevel(const Survey& survey, const Index& index) {
  const auto key = [&](const Sample& sample) { return survey.objects[sample.object].key; };
  ptrdiff_t deepest = PTRDIFF_MAX;
  for (const Sample& sample : index.samples)
    deepest = std::min(deepest, std::ranges::count(key(sample), '/') - 1);
  const auto varies = [&](size_t at) {
    return std::ranges::any_of(index.samples, [&](const Sample& sample) {
      return FolderAt(key(sample), at) != FolderAt(key(index.samples.front()), at);
    });
  };
  if (survey.choice.empty()) {
    for (ptrdiff_t level = 0; level <= deepest && !survey.partial; ++level) {
      if (varies(level)) return level;
    }
    return 0;
  }
  const ptrdiff_t level = std::min(
      deepest, std::ranges::count(survey.choice, '/') + (survey.choice.ends_with('/') ? 0 : 1));
  // As in `{cat,dog}`, where each has a folder named `images`.
  return !varies(level) && varies(0) ? 0 : level;
}

// As in `images/train` and `images/val`, where the classes may lie deeper still.
Status RefuseSplitsWithin(const Survey& survey, const Index& index) {
  std::set<std::string> within;
  for (const Sample& sample : index.samples) {
    const std::string_view key = survey.objects[sample.object].key;
    if (TopFolder(key) != TopFolder(survey.objects[index.samples.front().object].key)) return {};
    within.emplace(FolderAt(key, 1));
  }
  return within.size() > 1 ? RefuseSplits({within.begin(), within.end()}) : Status();
}

Status MostlyLoose(size_t loose, std::string_view loose_key, size_t in_folders,
                   std::string_view key) {
  return Error(
      StatusCode::kFailedPrecondition,
      "it holds {} outside any folder, and only {} in folders such as {}\n"
      "Follow the folder in --data with the pattern '*{}' to read the former without labels, "
      "or with '*/' to read the folders as classes.",
      Counted(static_cast<double>(loose), "image"), FormatCount(static_cast<double>(in_folders)),
      Printable(TopFolder(key)), loose_key.substr(loose_key.rfind('.')));
}

StatusOr<Index> IndexImageFolder(Survey& survey) {
  Index index;
  for (const uint32_t id : survey.objects.ids()) {
    if (KindOf(survey.objects[id]) != FileKind::kImage) continue;
    ASSIGN_OR_RETURN(index.samples.emplace_back(), WholeObject(survey.objects, id));
  }
  const auto key = [&](const Sample& sample) { return survey.objects[sample.object].key; };
  const auto loose = [&](const Sample& sample) { return TopFolder(key(sample)).empty(); };
  if (std::ranges::all_of(index.samples, loose)) return index;
  const auto first_loose = std::ranges::find_if(index.samples, loose);
  const std::string_view loose_key = first_loose == index.samples.end() ? "" : key(*first_loose);
  const size_t left_out = std::erase_if(index.samples, loose);
  if (survey.choice.empty()) {
    const std::string_view first = key(index.samples.front());
    if (left_out > index.samples.size() && !survey.partial)
      return MostlyLoose(left_out, loose_key, index.samples.size(), first);
    RETURN_IF_ERROR(Annotate(RefuseSplitsWithin(survey, index), Printable(TopFolder(first))));
  }

  // Class, then folder, then file name: not the order of whole keys, where "a-b/x" precedes "a/x".
  const auto place = [&, level = ClassLevel(survey, index)](const Sample& sample) {
    const std::string_view own = key(sample);
    return std::tuple(FolderAt(own, level), own.substr(0, own.rfind('/')), own);
  };
  if (!std::ranges::is_sorted(index.samples, {}, place))
    std::ranges::sort(index.samples, {}, place);

  std::vector<std::string> classes;
  for (Sample& sample : index.samples) {
    const std::string_view folder = std::get<0>(place(sample));
    if (classes.empty() || classes.back() != folder) {
      index.classes.emplace(classes.size(), folder);
      classes.emplace_back(folder);
    }
    sample.label = static_cast<int32_t>(classes.size()) - 1;
  }
  RETURN_IF_ERROR(RefuseSplits(classes));

  return index;
}

StatusOr<bool> AcceptsImages(const Survey& /*survey*/, Clue clue) {
  return clue == Clue::kImageFiles;
}

}  // namespace

DatasetFormat ImageFolderFormat() {
  return {.name = "image-folder", .index = IndexImageFolder, .accepts = AcceptsImages};
}

}  // namespace feedbench::pipeline
